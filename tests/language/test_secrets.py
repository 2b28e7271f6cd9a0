import gzip
import json
import re
import string
import time
import uuid
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from factkeep.language.secrets import MASK, masked, masked_data
from tests.scan import files_holding

# Put together here, so that no scanner takes the repository for one that leaks keys.
TAIL = "Ab3dEfGh1jKlMn0pQrStUvWx" * 2
KEYS = [f"{prefix}{TAIL}" for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "ghp_", "xoxb-", "hf_", "sk_live_")]

# Model-labelled texts whose secrets are all invented, compressed so that no scanner takes them for real ones. The rules
# are tuned on every set but "fourth", which was written without sight of them and so measures them.
LABELLED = json.loads(gzip.decompress(Path(__file__).with_name("secrets_labelled.json.gz").read_bytes()))
TEXTS = [case["text"] for labelled in LABELLED.values() for cases in labelled.values() for case in cases]
seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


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
        ("Password:\nswordfish", "Password:\n[secret]"),
        ("**Password**: swordfish", "**Password**: [secret]"),
        ("Swordfish is my password", "[secret] is my password"),
        ("hunter2 is my password", "[secret] is my password"),
        ("PGPASSWORD=swordfish psql", "PGPASSWORD=[secret] psql"),
        ("JWT_SECRET=swordfish", "JWT_SECRET=[secret]"),
        ("deploy --password swordfish --force", "deploy --password [secret] --force"),
        ("rootPassword=swordfish", "rootPassword=[secret]"),
        ("https://me:s3cret@example.com/app", "https://me:[secret]@example.com/app"),
        ('{"password": "open sesame", "port": 1}', '{"password": "[secret]", "port": 1}'),
        (f"API_KEY={TAIL * 10} DEBUG=1", "API_KEY=[secret] DEBUG=1"),
        ("İİİ, my password is hunter2", "İİİ, my password is [secret]"),
        ("My UPI PIN is 560001", "My UPI PIN is [secret]"),
        ("Signing in with Harbour_91 fails on Pixel8", "Signing in with [secret] fails on Pixel8"),
        ("Ich kann mich mit Sonne#2028 nicht anmelden", "Ich kann mich mit [secret] nicht anmelden"),
        ("psasword: lemondrop", "psasword: [secret]"),
        ("8041 opens the garage", "[secret] opens the garage"),
        ("the PIN is actually 4821 thanks", "the PIN is actually [secret] thanks"),
        ("the login is bob / hunter22", "the login is bob / [secret]"),
        (f"https://chat.example/hooks/{TAIL}", "https://chat.example/hooks/[secret]"),
        ("Pay for my order with 4532015112830366", "Pay for my order with [secret]"),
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
        "The password is validated server-side in auth.py",
        "12 MG Road, PIN: 560001",
        "IBAN GB29 4532 0151 1283 0366 19",
        "order number 4532015112830366",
        "My username is jsmith1987 and I forgot my password",
        "sudo apt install libssl3-dev python3venv",
        "The phone was unlocked in 2019",
        "The answer is Paris",
        "The webhook failed for https://git.example/app/commit/9fceb02d0ae598e95dc970b74767f19372d61af8",
    ],
)
def test_what_only_looks_like_a_secret_stays(text):
    assert masked(text) == text


@given(st.integers(0, 2**128 - 1))
def test_a_uuid_stays(number):
    text = f"The id is {uuid.UUID(int=number)}."
    assert masked(text) == text


def survives(secret, text):
    """Whether a telling part of the secret is left: any four characters in a row, or eight of a long one."""
    size = min(len(secret), 4 if len(secret) < 16 else 8)
    parts = {secret[start : start + size] for start in range(len(secret) - size + 1)}
    left, elsewhere = masked(text).replace(MASK, "\0"), text.replace(secret, "\0")
    return any(part in left and part not in elsewhere for part in parts)


@pytest.mark.parametrize("name", LABELLED)
def test_at_least_95_in_100_labelled_secrets_are_masked(name):
    cases = LABELLED[name]["secrets"]
    assert len([case for case in cases if survives(case["secret"], case["text"])]) <= 0.05 * len(cases)


@pytest.mark.parametrize("name", LABELLED)
def test_at_most_2_in_100_labelled_look_alikes_are_changed(name):
    texts = [case["text"] for case in LABELLED[name]["look_alikes"]]
    assert len([text for text in texts if masked(text) != text]) <= 0.02 * len(texts)


@seeded
@given(
    st.sampled_from(
        ["DB_PASSWORD={}", "Password:\n{}", "My password is {}.", "{} is my password", "run --token {} -v"]
    ),
    st.randoms(use_true_random=True),
)
def test_a_generated_password_is_masked_wherever_it_appears(template, random):
    characters = random.choices(string.ascii_letters, k=random.randint(6, 30)) + random.choices(string.digits, k=3)
    random.shuffle(characters)
    assert masked(template.format("".join(characters))) == template.format(MASK)


@seeded
@given(st.lists(st.sampled_from(TEXTS), min_size=1, max_size=4), st.sampled_from(["", " ", ", ", "\n"]), st.data())
def test_masking_twice_changes_nothing_more(texts, separator, data):
    pieces = re.findall(r"\w+|\W", separator.join(texts))
    start = data.draw(st.integers(0, len(pieces)))
    once = masked("".join(pieces[start:] + pieces[:start]))
    assert masked(once) == once


@pytest.mark.parametrize(
    "unit",
    [
        *("a", "4111 ", "pw=", 'pw="', "token=aB3", "pw is abc ", "key a1 ", "eyJ-", "://a:", "mysql ", "pw,\n"),
        *("login Abcd1 ", "unlock 1234 ", "https://a/hook/"),
    ],
)
def test_time_is_linear_in_the_length_of_a_hostile_text(unit):
    def seconds(length):
        start = time.thread_time()
        masked(unit * (length // len(unit)))
        return time.thread_time() - start

    # Ten times the text would take a hundred times as long if the time were quadratic.
    assert seconds(100_000) < 50 * seconds(10_000) + 0.3


def test_a_text_stuffed_with_labels_still_loses_its_password():
    assert masked("key " * 5000 + "\nMy password is swordfish.").endswith("My password is [secret].")


@pytest.mark.parametrize(
    ("key", "value"),
    [("password", "open sesame"), ("dbPassword", "x1"), ("JWT_SECRET", "abc"), ("X-Api-Key", "abc"), ("pin", 4821)],
)
def test_a_value_whose_key_names_a_secret_is_masked_whole(key, value):
    assert masked_data({"outer": [{key: value}, {key: [value]}]}) == {"outer": [{key: MASK}, {key: [MASK]}]}


def test_data_whose_keys_only_mention_a_secret_stays():
    data = {"max_tokens": 4096, "password_file": "a.txt", "key": "color", "pin": True, "password": "${PW}", 7: None}
    assert masked_data(data) == data


def test_no_call_stores_a_secret(memory):
    memory.add(f"My API key is {KEYS[0]}", metadata={"password": "hunter2"}, user_id="ana")
    fact = memory.remember(f"Deploys with {KEYS[0]}", metadata={"note": [KEYS[3]]}, user_id="ana")
    memory.update(fact.id, f"Deploys with {KEYS[1]} now", metadata={"token": KEYS[4]}, user_id="ana")
    memory.flush(user_id="ana")
    assert files_holding(memory, TAIL, "hunter2") == []


def test_masking_can_be_turned_off(make_memory):
    assert make_memory(mask_secrets=False).remember("my PIN is 4821", user_id="ana").text == "my PIN is 4821"
