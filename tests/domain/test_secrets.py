import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from factkeep.domain.secrets import masked
from tests.scan import files_holding

# Put together here, so that no scanner takes the repository for one that leaks keys.
TAIL = "Ab3dEfGh1jKlMn0pQrStUvWx" * 2
KEYS = [f"{prefix}{TAIL}" for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "ghp_", "xoxb-", "hf_", "sk_live_")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((f"My key: {key}, ok?", "My key: [secret], ok?") for key in KEYS),
        (f"AKIA{TAIL[:16].upper()} is the id", "[secret] is the id"),
        ("Card 4111 1111 1111 1111, thanks", "Card [secret], thanks"),
        ("Amex 3782-822463-10005.", "Amex [secret]."),
        ("The wifi password is swordfish.", "The wifi password is [secret]."),
        ("my password is sunshine and I like it", "my password is [secret] and I like it"),
        ("My password for the bank is 'open sesame' today", "My password for the bank is [secret] today"),
        ("I changed my password to Tr0ub4dor&3 yesterday", "I changed my password to [secret] yesterday"),
        ("DB_PASSWORD=abc123\nDEBUG=1", "DB_PASSWORD=[secret]\nDEBUG=1"),
        ("postgresql://me:s3cret@db/app", "postgresql://me:[secret]@db/app"),
        ("my password is correct horse battery staple", "my password is [secret]"),
        ("Passphrase: the cat sat on the mat. Keep it safe.", "Passphrase: [secret]. Keep it safe."),
        ("The wifi password is salt and pepper, ok?", "The wifi password is [secret], ok?"),
        ("I changed my password to purple rain", "I changed my password to [secret]"),
        ("my password is Blue42 horse staple for now", "my password is [secret] for now"),
        ("My password is Alfred.", "My password is [secret]."),
        ("my password is hunter2 to me" + " ha" * 200, "my password is [secret] to me" + " ha" * 200),
        ("password=abc user=bob", "password=[secret] user=bob"),
        ("my PIN is 4821", "my PIN is [secret]"),
        ("my PIN is 4 8 2 1, ok?", "my PIN is [secret], ok?"),
        ("我的密码是abc123。", "我的密码是[secret]。"),
    ],
)
def test_a_secret_is_masked(text, expected):
    assert masked(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Order 4111111111111112 is late",
        "Commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "My password is too short",
        "My password is expired.",
        "My password is the same as before",
        "My password is stored in a vault",
        "My password is 12 characters long",
        "I need a password to log in",
        "1Password: offers a free trial",
        "Get an access token: use the portal",
        "I forgot my password to the site",
        "The pin is bent.",
        "My IMEI is 490154203237518",
        "My locker is number 417",
        "ask-me-anything-about-the-long-thing-2020",
    ],
)
def test_what_only_looks_like_one_stays(text):
    assert masked(text) == text


@given(st.integers(0, 2**128 - 1))
def test_a_uuid_stays(number):
    text = f"The id is {uuid.UUID(int=number)}."
    assert masked(text) == text


def test_no_call_stores_a_secret(memory):
    memory.add(f"My API key is {KEYS[0]}", metadata={"password": "hunter2"}, user_id="ana")
    fact = memory.remember(f"Deploys with {KEYS[0]}", metadata={"note": [KEYS[3]]}, user_id="ana")
    memory.update(fact.id, f"Deploys with {KEYS[1]} now", metadata={"token": KEYS[4]}, user_id="ana")
    memory.flush(user_id="ana")
    assert files_holding(memory, TAIL, "hunter2") == []


def test_masking_can_be_turned_off(make_memory):
    assert make_memory(mask_secrets=False).remember("my PIN is 4821", user_id="ana").text == "my PIN is 4821"
