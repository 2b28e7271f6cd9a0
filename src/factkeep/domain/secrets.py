"""Masks secrets: keys in a known format, valid card numbers, and what is plainly called a password.

There is no guessing from entropy, so a UUID or a commit hash stays.
"""

import re
from collections.abc import Mapping
from typing import Any

MASK = "[secret]"

_KEYS = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)"
    r"|(?<![\w-])(?:"
    r"sk-(?=[\w-]{0,200}?[A-Z0-9])[\w-]{20,}"  # OpenAI, Anthropic and their imitators
    r"|[sr]k_(?:live|test)_\w{16,}|whsec_\w{24,}"  # Stripe
    r"|gh[pousr]_\w{30,}|github_pat_\w{40,}|glpat-[\w-]{20,}"  # GitHub, GitLab
    r"|xox[abeprs]-[\w-]{10,}|xapp-[\w-]{10,}|https://hooks\.slack\.com/services/[\w/]+"  # Slack
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|ya29\.[\w-]{20,}"  # AWS, Google
    r"|(?:hf|npm|gsk|r8|lsv2_[a-z]{2}|dop_v1)_[A-Za-z0-9]{30,}\w*|(?:xai|pplx|tvly|pypi)-[A-Za-z0-9][\w-]{29,}"
    r"|SG\.[\w-]{20,}\.[\w-]{20,}"  # SendGrid
    r"|eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}"  # JSON Web Tokens
    r")",
    re.DOTALL,
)
_IN_URL = re.compile(r"(://[^\s:/@]{0,100}:)[^\s@/]{1,200}(?=@)")
_BEARER = re.compile(r"(\bBearer )(?=[\w.~+/-]{0,200}?\d)[\w.~+/-]{20,}=*")
_NAMES = (
    r"pass(?:word|phrase|code|wd)|pw|pin(?: code| number)?|cv[vc]"
    r"|(?:api|secret|access|private)[ _-]?key|client[ _-]secret"
    r"|(?:access|auth|api)[ _-]token|mot de passe|passwort|contraseña|senha|wachtwoord|пароль|密码|パスワード"
)
_STATED = re.compile(
    rf"(?P<lead>(?<![a-z])(?:{_NAMES})\b[\"']?(?: (?:for|to|on|of|at)(?: [\w.@'’-]{{1,40}}){{1,4}}?)?"
    r"(?P<verb>(?: (?:is|was|to|est|ist|es)(?: now| still)?\b|['’]s\b):? | ?[:=] ?)|(?:密码|パスワード)[是为は:：] ?)"
    r"(?P<value>\"[^\"\n]{1,200}\"|'[^'\n]{1,200}'|`[^`\n]{1,200}`|“[^”\n]{1,200}”|[^\s。，]{3,200}?)"
    r"(?=(?P<end>[.,;]?[ \t]*(?:\n|$)|[.,;]\s|[。，]"
    r"| (?:and|but|so|btw|by the way|if|in case|please)\b)|\s|(?<=[\"'`”]))",
    re.IGNORECASE,
)
# What follows "my password is" without being one.
_DESCRIBES = re.compile(
    r"(?:\w+(?:ed|ing)|wrong|incorrect|invalid|correct|weak|strong|safe|secure|insecure|long|short|old|new|lost|gone"
    r"|fine|good|bad|easy|hard|simple|empty|blank|private|secret|different|forgotten|stolen|broken|there|here|what"
    r"|str|string|none|null|true|false)[?!]*",
    re.IGNORECASE,
)
_CARD = re.compile(
    r"(?<![\w.-])(?:4|5[1-5]|2[2-7]|3[47]|35|6[025])(?:\d{11,18}|\d{2,3}([ -])\d{4,6}\1\d{4,5}(?:\1\d{3,4})?)(?![\w-])"
)
# Looked for first, since nearly every text has none of them and the patterns are slow to rule that out.
_HINTS = re.compile(r"[\d_-]|://|eyj|aiza|akia|asia|sg\.|pass|pw|pin|cv[vc]|key|token|secret|se[nñ]|wacht|[^\x00-\xff]")


def masked(text: str) -> str:
    if not _HINTS.search(text.lower()):
        return text
    text = _KEYS.sub(MASK, text)
    text = _BEARER.sub(rf"\1{MASK}", _IN_URL.sub(rf"\1{MASK}", text))
    text = _CARD.sub(lambda found: MASK if _is_card(found[0]) else found[0], text)
    return _STATED.sub(lambda found: found["lead"] + MASK if _is_password(found) else found[0], text)


def masked_data(value: Any) -> Any:
    """JSON data with every string in it masked, and the whole of a value whose key names a secret."""
    if isinstance(value, Mapping):
        named = re.compile(_NAMES.replace("pin(?: code| number)?|", ""), re.IGNORECASE).fullmatch
        return {k: MASK if isinstance(v, str) and named(k) else masked_data(v) for k, v in value.items()}
    if isinstance(value, list):
        return [masked_data(inner) for inner in value]
    return masked(value) if isinstance(value, str) else value


def _is_password(found: re.Match[str]) -> bool:
    value = found["value"]
    if found["lead"].lower().startswith(("pin", "cv")):
        return value.strip("\"'`“”").isdigit()
    if _DESCRIBES.fullmatch(value):
        return False
    # A plain word counts only where it ends the clause: "is swordfish." but not "is too short".
    return found["end"] is not None or not value.rstrip("?!").replace("'", "").isalpha() or value[0] == "'"


def _is_card(number: str) -> bool:
    """The Luhn check, which nine in ten other numbers fail."""
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    total = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    # Only American Express has 15 digits. A phone's IMEI has as many, and passes the same check.
    lengths = (15,) if number.startswith(("34", "37")) else (16, 19)
    return len(digits) in lengths and total % 10 == 0
