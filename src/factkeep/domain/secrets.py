"""Masks secrets: keys in a known format, valid card numbers, and what is plainly called a password.

There is no guessing from entropy, so a UUID or a commit hash stays.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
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
_PASSWORDS = r"pass(?:word|phrase|code|wd)|pw|mot de passe|passwort|contraseña|senha|wachtwoord|пароль|密码|パスワード"
_TOKENS = r"(?:api|secret|access|private)[ _-]?key|client[ _-]secret|(?:access|auth|api)[ _-]token"
_NAMED_SECRET = re.compile(rf"{_PASSWORDS}|{_TOKENS}|cv[vc]", re.IGNORECASE)
_LEAD = re.compile(
    r"(?<![a-z])(?<!\b1)(?P<changed>(?:changed?|set|reset|updated?) (?:[\w'’]{1,20} ){0,3})?"
    rf"(?:{_PASSWORDS}|(?P<token>{_TOKENS})|(?P<pin>pin(?: code| number)?|cv[vc]))\b"
    r"(?:['’]s |[\"']?(?: (?:for|to|on|of|at)(?: [\w.@'’-]{1,40}){1,4}?)?"
    r"(?: (?:is|was|(?P<to>to)|est|ist|es)(?: now| still)?:? | ?[:=] ?))|(?:密码|パスワード)[是为は:：] ?",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"\"[^\"\n]{1,200}\"|'[^'\n]{1,200}'|`[^`\n]{1,200}`|“[^”\n]{1,200}”")
_DIGITS = re.compile(r"[\"'`“]?\d(?:[ -]?\d){2,}(?:[\"'`”]|\b)")
# Up to the end of the clause. "And" ends one only if a new subject follows it: "salt and pepper" is one password.
_CLAUSE = re.compile(
    r"[^\s。，][^\n。，]{0,400}?(?=[.,;]?[ \t\r]*(?:\n|$)|[.,;]\s|(?<=[?!])\s|[。，]| [-–—(#]| \w{1,40}="
    r"| (?:(?:and|but|so) (?:i|we|you|it|my|our|the|that|please|do)|btw|by the way|if|in case|please|because)\b)"
    r"|[^\s。，][^\n。，]{0,400}\S*",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"(?:[^\W\d_]|['’])+[?!]*")
# A remark about a password opens with a small word ("not working"), or with these others and then one ("stored in").
_SMALL = re.compile(
    r"an?|not?|too|very|so|quite|pretty|just|only|also|still|already|always|never|now|again|enough|really|probably"
    r"|definitely|usually|currently|at|in|on|of|to|for|from|with|without|by|as|than|like|about|over|under|and|or|but"
    r"|when|what|where|which|how|that|this|it|there|here|something|nothing|must|should|can|will|more|less|most|best"
    r"|today|yesterday|last|since|soon|somewhere|one",
    re.IGNORECASE,
)
_DESCRIBES = re.compile(
    r"the|(?:in)?(?:correct|valid|secure)|wrong|weak|strong|safe|long|short|old|new|lost|gone|fine|good|bad|easy|hard"
    r"|simple|empty|blank|private|secret|different|same|case|sensitive|important|unique|optional|problem|issue|being"
    r"|forgotten|stolen|broken|written|kept|sent|(?:re)?set|missing|working|failing|(?:expir|chang)(?:ed|ing)|used"
    r"|(?:sav|stor|requir|need|compromis|leak|hack|hash|encrypt|b?lock|reject|accept|shar|expos|generat|updat|revok)ed"
    r"|\d\d?|characters|digits|str|string|none|null|true|false",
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
    return MASK.join(_around_passwords(text))


def masked_data(value: Any) -> Any:
    """JSON data with every string in it masked, and the whole of a value whose key names a secret."""
    if isinstance(value, Mapping):
        named = _NAMED_SECRET.fullmatch
        return {k: MASK if isinstance(v, str) and named(k) else masked_data(v) for k, v in value.items()}
    if isinstance(value, list):
        return [masked_data(inner) for inner in value]
    return masked(value) if isinstance(value, str) else value


def _around_passwords(text: str) -> Iterator[str]:
    """The parts of the text before, between and after what it calls passwords."""
    done = 0
    for lead in _LEAD.finditer(text):
        if lead.start() >= done and (length := _secret_length(lead)):
            yield text[done : lead.end()]
            done = lead.end() + length
    yield text[done:]


def _secret_length(lead: re.Match[str]) -> int:
    if exact := (_DIGITS if lead["pin"] else _QUOTED).match(lead.string, lead.end()):
        return len(exact[0])
    if lead["pin"] or not (clause := _CLAUSE.match(lead.string, lead.end())) or len(clause[0]) < 3:
        return 0
    words = clause[0].split(" ")
    opening = list(takewhile(lambda word: not _SMALL.fullmatch(word.rstrip("?!")), words))
    if all(_DESCRIBES.fullmatch(word.rstrip("?!")) for word in opening):
        return 0
    # An odd word shows where the secret is: "Tr0ub4dor&3 yesterday". Plain words do not, so all of them go.
    if not _PLAIN.fullmatch(words[0]):
        return len(words[0] if lead["token"] else " ".join(opening))
    # A token has no spaces, and "I need a password to log in" gives none.
    prose = lead["token"] or (lead["to"] and not lead["changed"])
    return 0 if prose and len(words) > 1 else len(clause[0])


def _is_card(number: str) -> bool:
    """The Luhn check, which nine in ten other numbers fail."""
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    total = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    # Only American Express has 15 digits. A phone's IMEI has as many, and passes the same check.
    lengths = (15,) if number.startswith(("34", "37")) else (16, 19)
    return len(digits) in lengths and total % 10 == 0
