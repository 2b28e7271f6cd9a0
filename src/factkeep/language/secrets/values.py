"""Reads a candidate value out of a text, and judges how much it looks like a secret by itself."""

import re
from enum import IntEnum, auto
from typing import NamedTuple

from factkeep.language.secrets.vocabulary import LABEL_KINDS, NAMES_OF_SECRETS, PLACEHOLDER_WORDS, SECRET

MASK = "[secret]"


class Shape(IntEnum):
    """How much a value looks like a secret when it is seen alone."""

    NONE = auto()  # A placeholder, a reference, code, a path or an address.
    WORD = auto()  # sunshine
    NUMBER = auto()  # 829471
    MIXED = auto()  # hunter2
    STRONG = auto()  # Tr0ub4dor&3
    RANDOM = auto()  # 9fceb02d0ae598e95dc970b7


NAME_PART = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+[a-z]*")
_QUOTED = re.compile(
    r"""\\"[^"\n]+?\\"|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'|`[^`\n]++`|[“„«「‘][^“„«「‘”»」’\n]++[”“»」’]"""
)
# Unquoted, a value ends at a space, a script that uses no spaces, a tag, or the next field of a URL or a DSN.
_UNQUOTED = re.compile(r"(?:(?!</|\)[.\]][a-z(]|\\n|[&;,][A-Za-z][\w ]{0,30}=)[!#-_a-~¡-ԯ€]){1,200}")
DIGITS = re.compile(r"[#*]?\d(?:(?:[ -]|, (?=\d\d?\b))?\d){2,60}[#*]?(?![A-Za-z\d]|[.,:/]\d)")
PLAIN_WORD = re.compile(r"(?:[A-Za-zÀ-ɏ]|(?<=\w)['’/_.-](?=\w))+[!?]*")
_PLACEHOLDER = re.compile(
    r"^[\W_]*$|^<.*>$|^\[.*\]$|^\{.*\}$|^%.*%$|^__.*__$|\*{3}|[xX]{4}|_xxx$|^x+$|•|\.{3}|…|\[secret\]"
    r"|\$[{(]|\{\{|^[{<]|#\{|^%[s(]|^\$(?:[A-Z_][A-Z\d_]*|[a-z_][A-Za-z_]*|\d|env:\w+)$|^[:@!][A-Za-z_]+$"
    r"|^\*\w+\*$"
)
_ADDRESS = re.compile(
    r"^[a-z][a-z\d+]*://|^arn:|\]\([\w./#-]+\)|^(?:~|\.\.?)?/[\w.-]{1,20}(?:/[\w.-]*)*$|^[A-Z]:\\|^#!|^pbkdf2:|^[\w.+-]+@[\w-]+(?:\.[a-z]+)+$"
    r"|^[\w./-]+\.(?:com|org|net|io|dev|local|example|internal|py|[jt]sx?|json|ya?ml|txt|md|pem|key|env|conf|pdf|kdbx)$"
    r"|^(?:pk_(?:live|test)_|ssh-|AAAA[BC]3Nza|(?i:sha\d+|md5)[:-]|0x[\da-fA-F]{40}$|\$(?:2[aby]|argon2\w*|[156y])\$)"
)
# Letters with digits that are still ordinary text: an algorithm, a version, a ticket, "12-character", "3rd".
TECHNICAL_TERM = re.compile(
    r"(?i:(?:argon|bcrypt|sha|md|aes|rsa|pbkdf|base|utf|oauth|wpa|ed|ecdsa|[hre]s|x|tls|ipv|fido|pkcs|chacha|hmac-sha|scram-sha"
    r"|windows|win|office|iso|rfc|gpt|auth|log|cve|ec|esp|gpio|int|uint|issue|pr)[#-]?\d+[a-z]{0,2}(?:[-_/.:][a-z\d]+){0,3})"
    r"|v?\d+(?:[.:/,-]\d+)+(?:T[\d:.]+Z?)?|[A-Z]{2,6}-\d+|\d{1,3}(?:[a-z]{1,2}|\+?(?:-[a-z]+)+|[+%])|[$€£#][\d.,$-]+(?:/[a-z]+)?"
    r"|0x[\dA-Fa-f]{1,8}|1[Pp]assword.*|[23]FA|(?:[a-z_-]+|[A-Z_]+)[>=]?=.*|i(?:Phone|Pad|OS)\d.*"
)
# How far back the words that qualify a label or a number are looked for.
CONTEXT_CHARS = 60

# How much of a value is read to judge it.
MAX_VALUE_CHARS = 200

Span = tuple[int, int]


class Value(NamedTuple):
    text: str
    start: int
    end: int
    quote: int = 0  # The width of the quotation marks, which lie outside `start` and `end`.

    @property
    def span(self) -> Span:
        return self.start, self.end


def lowercase(text: str) -> str:
    """Lower case with every character at the same index. "İ" is the only one that would become two."""
    return text.replace("İ", "i").lower()


def text_before(text: str, position: int) -> str:
    """The last `CONTEXT_CHARS` characters before the position, within its line."""
    return text[max(0, position - CONTEXT_CHARS) : position].rpartition("\n")[2]


def value_at(text: str, position: int) -> Value | None:
    """The quoted string or the unbroken run of characters that starts here, less the sentence's punctuation."""
    position += text.startswith(("b'", 'b"', "r'", 'r"', "f'", 'f"'), position)
    if quoted := _QUOTED.match(text, position):
        width = 2 if text[position] == "\\" else 1
        return Value(quoted[0][width:-width], position + width, quoted.end() - width, width)
    # A quotation mark that is never closed, or Markdown's bold type.
    position += 2 if text.startswith("**", position) and text[position + 2 : position + 3].isalnum() else 0
    position += text.startswith(('"', "'"), position)
    if not (bare := _UNQUOTED.match(text, position)):
        return None
    value = bare[0].rstrip(".,;:?'") if "..." not in bare[0] else bare[0]
    for opening, closing in ("()", "[]", "{}", ("**", "**")):
        if opening not in value.removesuffix(closing) and value.strip("*"):
            value = value.removesuffix(closing).rstrip(".,;'")
    return Value(value, position, position + len(value)) if value else None


def shape_of(value: str) -> Shape:
    value = value[:MAX_VALUE_CHARS]
    if is_placeholder(value) or _ADDRESS.search(value):
        return Shape.NONE
    if DIGITS.fullmatch(value) or value.isdigit():
        return Shape.NUMBER
    if is_random(value):
        return Shape.RANDOM
    digits = len(re.findall(r"\d", value))
    symbol = bool(re.search(r"[@#$%^&*+=~]|[!?].|\d!", value))
    if not digits and (not symbol or " " in value):
        return Shape.WORD
    cases = value != value.lower() and value != value.upper()
    return Shape.STRONG if digits and (symbol or cases or digits > 3 or alternations(value) > 2) else Shape.MIXED


def is_random(value: str) -> bool:
    """Whether the value looks generated. Random hex or base 62 alternates at two characters in five, unlike a name."""
    runs = re.findall(r"[A-Za-z\d]{4,}", value)
    length = sum(map(len, runs))
    in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]{3,}", value)))
    return " " not in value and length >= 16 and sum(map(alternations, runs)) >= max(4, in_words / 3, length / 10)


def alternations(value: str) -> int:
    """How often the characters switch in a way that words and names in camel case do not: "a7", "7a", "aBC", "aBcD"."""
    return len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z][a-z]?[A-Z])|[A-Z]{2}(?=[a-z])", value))


def looks_like_secret(value: str, min_length: int) -> bool:
    """Whether a value is long enough, has digits or symbols among its letters, and is not a technical term."""
    return (
        len(value) >= min_length
        and " " not in value
        and shape_of(value) >= Shape.MIXED
        and not TECHNICAL_TERM.fullmatch(value)
    )


def looks_like_password(value: str) -> bool:
    """Whether a value looks like a password that a person chose, rather than a name, a model number or a hash."""
    if not 8 <= len(value) <= 40 or re.search(
        r"[/\\:=<>(){}\[\]]|\.[a-z\d]|^[@#$]\w+$|^[a-z\d_-]{3,}@[a-z][a-z\d-]+$", value
    ):
        return False
    if re.search(r"[!@#$%&*]", value):
        return True
    is_identifier = (value.islower() and not value.isalnum()) or (mentions_label(value) and value[0].islower())
    return not (value.isupper() or is_identifier or re.fullmatch(r"[\da-f]+", value))


def is_placeholder(value: str) -> bool:
    """Whether a value only stands for a secret: `<key>`, `$TOKEN`, `****`, `your_key_here`, `DB_PASSWORD`."""
    lower = value.lower()
    is_variable = re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value) and mentions_label(value)
    parts = {part.lower() for part in NAME_PART.findall(value)} if PLAIN_WORD.fullmatch(value) else {lower}
    if is_variable or (parts <= NAMES_OF_SECRETS and not parts.isdisjoint(LABEL_KINDS) and value != SECRET):
        return True
    # A generated key can hold any few characters by chance.
    by_chance = len(value) >= 20 and alternations(value) >= 8 and MASK not in value and "..." not in value
    return not by_chance and bool(_PLACEHOLDER.search(value) or PLACEHOLDER_WORDS.search(lower))


def mentions_label(value: str) -> bool:
    return any(part.lower() in LABEL_KINDS for part in NAME_PART.findall(value[:MAX_VALUE_CHARS]))


def looks_like_key(value: str) -> bool:
    """Whether a value is random enough for a weak label to count. A UUID is not, since most are only ids."""
    return shape_of(value) is Shape.RANDOM and not re.fullmatch(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", value)
