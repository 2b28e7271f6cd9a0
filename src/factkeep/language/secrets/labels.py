"""Finds labels: words such as "password", and names such as `JWT_SECRET`, that say a secret may be near."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from factkeep.language.secrets import vocabulary
from factkeep.language.secrets.values import MASK, NAME_PART, is_random
from factkeep.language.secrets.vocabulary import LabelKind, any_of

_LABEL = re.compile(any_of(vocabulary.LABEL_KINDS))
_REST_OF_NAME = re.compile(r"(?:[A-Za-z\d_]|-(?=[a-z]{2,20}\b)){0,40}")


class Label(NamedTuple):
    kind: LabelKind
    word: str
    start: int
    end: int  # Of the whole name, if the label is part of one.
    in_name: bool  # `DB_PASSWORD` or `apiKey`, rather than a word of a sentence.


def find_labels(text: str, lower: str) -> Iterator[Label]:
    position = 0
    while found := _LABEL.search(lower, position):
        word, (start, end) = found[0], found.span()
        # German and Dutch join "code" to what it opens.
        starts_word = word in vocabulary.CODE_WORDS or _is_boundary(text, start)
        if not (word in vocabulary.SUBSTRING_LABEL_WORDS or (starts_word and _is_boundary(text, end))):
            position = start + 1  # A false match may overlap a true one, as "otp" does in "rootPassword".
            continue
        position = end
        if text[start - 1 : end + 1] == MASK or lower[start - 1 : end] in vocabulary.PRODUCTS:
            continue
        rest = _REST_OF_NAME.match(text, end) if word.isascii() else None
        suffix = rest[0] if rest else ""
        if len(suffix) > 15 and is_random(suffix):
            continue  # Any long run of base 64 spells a short label somewhere.
        if kind := _label_kind(text, lower, found, suffix):
            previous = text[start - 1 : start]
            joined = previous == "_" or (previous.isalpha() and text[start].isupper())
            yield Label(kind, word, start, end + len(suffix), in_name=joined or "_" in suffix)


def _is_boundary(text: str, position: int) -> bool:
    """Whether a word, or a part of a name in camel case, begins or ends here."""
    left, right = text[position - 1 : position], text[position : position + 1]
    both_letters = left.lower() != left.upper() and right.lower() != right.upper()
    return not both_letters or (right.isupper() and (left.islower() or text[position + 1 : position + 2].islower()))


def _label_kind(text: str, lower: str, found: re.Match[str], suffix: str) -> LabelKind | None:
    """The kind of secret that a label refers to, given the words around it. None if it is about something else."""
    word, (start, end) = found[0], found.span()
    kind, qualifier = vocabulary.LABEL_KINDS[word], _word_before(text, start)
    parts = [part.lower() for part in NAME_PART.findall(suffix)]
    if word == vocabulary.ANSWER:
        return kind if vocabulary.SECURITY_QUESTION.search(lower, max(0, start - 120), start) else None
    if word != "session" and not vocabulary.NON_SECRET_NOUNS.isdisjoint(parts):  # A session's id is itself the secret.
        return None
    if qualifier in vocabulary.SETTING_PREFIXES and text[start - 1] != " ":
        return None
    if kind is LabelKind.PASSWORD:
        # A further part may be a variant (`PASSWORD_PROD`) or a setting (`PASSWORD_STYLE`): the value has to decide.
        return kind if re.fullmatch(r"[a-z]*|_?\d+", suffix) else LabelKind.TOKEN
    if qualifier in vocabulary.HARMLESS_QUALIFIERS:
        return None
    if word in vocabulary.CODE_WORDS:
        return kind if vocabulary.LOCKED_THINGS.search(lower[max(0, start - 25) : end + 30].replace("_", " ")) else None
    if kind not in (LabelKind.TOKEN, LabelKind.VAGUE):
        return kind
    if suffix:
        return LabelKind.TOKEN if qualifier in vocabulary.SECRET_QUALIFIERS else kind if word != "key" else None
    if word in vocabulary.PASSWORD_QUALIFIERS and qualifier in vocabulary.PASSWORD_QUALIFIERS[word]:
        return LabelKind.PASSWORD
    ends_variable = kind is LabelKind.TOKEN and text[start - 1 : start] == "_" and text[start:end].isupper()
    return LabelKind.KEY if ends_variable or qualifier in vocabulary.SECRET_QUALIFIERS else kind


def _word_before(text: str, position: int) -> str:
    """The word, or the part of a name, that comes just before the position, in lower case."""
    found = re.search(r"([A-Za-z\d]+)[ _.-]?$", text[max(0, position - 20) : position], re.ASCII)
    return NAME_PART.findall(found[1])[-1].lower() if found else ""
