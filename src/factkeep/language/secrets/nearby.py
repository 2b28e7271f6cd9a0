"""Finds values by their shape, in a passage that speaks of passwords, of logging in or of unlocking something.

This needs little grammar, so it works in any word order and in every language whose labels are known. The less a value
looks like a secret, the more the words around it have to present it as one.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from enum import IntEnum, auto
from itertools import takewhile

from factkeep.language.secrets import values, vocabulary
from factkeep.language.secrets.labelled import REACH, codes_from, is_reference
from factkeep.language.secrets.labels import Label, find_labels
from factkeep.language.secrets.values import Shape, Span, Value, lowercase, shape_of, text_before
from factkeep.language.secrets.vocabulary import LabelKind


class _Role(IntEnum):
    """What the words next to a value make of it."""

    NAME = auto()  # "on Pixel8", "my username is dana42"
    UNCLEAR = auto()  # "sudo keeps rejecting X"
    PRESENTED = auto()  # "log in with X", "I reset my password. The new one is X"
    LINKED = auto()  # "the password I use at work is X", "X opens it"


_DIGIT_OR_SYMBOL = re.compile(r"[0-9@#$%&*!]")
# The start of a word that has a digit or a symbol, unless it continues a path, an address or a name.
_CANDIDATE = re.compile(r"(?<![!#-&)+-9;-_a-~¡-ɏ])(?<!\w['*])(?=[!-~¡-ɏ]{0,60}?[0-9@#$%&*!])[A-Za-z0-9À-ɏ#$@!%]")
# Where no password is mentioned, these are more often names: "Firefox121", "Report_Q3_2026".
_NAME = re.compile(r"[A-Za-z][a-z]+\d{1,3}|\D+|.*[_-].*[_-].*")
_YEAR_OR_PHONE = re.compile(r"(?:19|20)\d\d|(?:\d{3,5}[ -]){1,2}\d{4,7}")
_BEFORE_NAMES = vocabulary.PREPOSITIONS | vocabulary.DETERMINERS
_REPLY = re.compile(r"[^\n?]*(?:\?\s+(?:\w{1,12}: )?|\n)")  # "What is the PIN? X"
_ASIDE = re.compile(r"[^.?!\n]*,[^.?!\n]*(?::|, \w+) ")  # "The PIN, in case you forget: X"
_SHELL_COMMAND = re.compile(r"(?:^|[`$:;&|]|\brun|\bran) ?(?:sudo|ssh) (?!.*\b(?:with|using|is)\b)")


def find_nearby_values(text: str) -> Iterator[Span]:
    if not _DIGIT_OR_SYMBOL.search(text):
        return
    lower = lowercase(text)
    # A name in code, such as `user_password,`, says nothing about what is around it.
    labels = [label for label in find_labels(text, lower) if not label.in_name or lower.startswith(" ", label.end)]
    for kind, topic in ((LabelKind.LOGIN, vocabulary.LOGGING_IN), (LabelKind.LOCK, vocabulary.UNLOCKING)):
        labels += (Label(kind, found[0], *found.span(), in_name=False) for found in topic.finditer(lower))
    labels = sorted((label for label in labels if label.kind is not LabelKind.SEED), key=lambda label: label.start)
    starts, done = [label.start for label in labels], 0
    for candidate in _CANDIDATE.finditer(text) if labels else ():
        start = candidate.start()
        nearest = bisect_left(starts, start)
        near = [label for label in labels[max(0, nearest - 3) : nearest + 2] if abs(label.start - start) < REACH]
        if start < done or not near or not (value := _candidate_at(text, start)):
            continue
        for label in (label for label in near if label.end <= value.start or value.end <= label.start):
            for span in _secrets_at(text, lower, label, value):
                yield span
                done = max(done, span[1])


def _candidate_at(text: str, start: int) -> Value | None:
    value, digits = values.value_at(text, start), values.DIGITS.match(text, start)
    if value and digits and digits.end() >= value.end:
        return Value(digits[0], *digits.span())
    if not value or text.startswith(":", value.end) or re.search(r"(?:arn:|://|]\()\S*$", text_before(text, start)):
        return None
    return value if values.looks_like_secret(value.text, 5) and not is_reference("", value.text) else None


def _secrets_at(text: str, lower: str, label: Label, value: Value) -> Iterator[Span]:
    """The value's span, if it is the kind of secret that the label speaks of."""
    role, shape = _role(lower, label, value), shape_of(value.text)
    if label.kind in (LabelKind.KEY, LabelKind.TOKEN, LabelKind.VAGUE):
        if _is_key(label, value, role, shape):
            yield value.span
    elif shape is Shape.NUMBER or label.kind is LabelKind.CODE:
        is_other = _YEAR_OR_PHONE.fullmatch(value.text) or vocabulary.COUNTED.match(lower, value.end)
        if label.kind is not LabelKind.LOGIN and role >= (_Role.LINKED if is_other else _Role.PRESENTED):
            yield from codes_from(text, lower, label, value.start)
    elif _is_password(lower, label, value, role):
        yield value.span


def _is_key(label: Label, value: Value, role: _Role, shape: Shape) -> bool:
    is_certain = label.kind is LabelKind.KEY or label.word in vocabulary.SHORT_TOKENS
    if shape is Shape.NUMBER:
        return is_certain and role >= _Role.PRESENTED and len(value.text) >= 16
    if values.looks_like_key(value.text):
        return role >= (_Role.PRESENTED if label.kind is LabelKind.VAGUE else _Role.UNCLEAR)
    if role is _Role.LINKED and label.end < value.start and label.kind is not LabelKind.VAGUE:
        return len(value.text) >= 8 and (is_certain or shape > Shape.MIXED)
    return is_certain and role >= _Role.PRESENTED and values.looks_like_password(value.text)


def _is_password(lower: str, label: Label, value: Value, role: _Role) -> bool:
    if label.kind is LabelKind.PASSWORD and role >= _Role.PRESENTED:
        return len(value.text) >= 6 and (role is _Role.LINKED or not re.fullmatch(r"[a-z\d]+[_.-].*", value.text))
    if re.search(r"[!@#$%&*]", value.text) and re.search(r"\d", value.text):
        return values.looks_like_password(value.text)  # Names have digits, but seldom symbols as well.
    if label.word in vocabulary.WEAK_TOPICS or _SHELL_COMMAND.search(text_before(lower, value.start)):
        return False
    is_name = role is _Role.NAME or (label.kind is not LabelKind.PASSWORD and _NAME.fullmatch(value.text))
    is_key = value.start == label.end + 1 and values.looks_like_key(value.text)  # `tool login X`
    return is_key or (values.looks_like_password(value.text) and (role >= _Role.PRESENTED or not is_name))


def _role(lower: str, label: Label, value: Value) -> _Role:
    before = vocabulary.FILLER.sub("", text_before(lower, value.start).rstrip(" \"'`*“„«「"))
    after = lower[value.end : value.end + 40].lstrip("\"'`*”»」)")
    follows, previous = label.end <= value.start, before.rpartition(" ")[2]
    between = lower[label.end : value.start] if follows else lower[value.end : label.start]
    if "\n" in between and (between.count("\n") > 2 or after.partition("\n")[0].strip(" .\r")):
        return _Role.NAME  # Another line is about something else, unless it is a bare reply.
    is_named, is_secret = vocabulary.NAMES_A_THING.search(before), label.kind not in (LabelKind.LOGIN, LabelKind.LOCK)
    # "The password reset ticket is 48213" is about the ticket.
    following = re.split(r"[ ?.,]", lower[label.end : label.end + 40])[1:3]
    if is_secret and vocabulary.NON_SECRET_NOUNS & {
        *takewhile(lambda w: w not in vocabulary.FUNCTION_WORDS, following)
    }:
        return _Role.UNCLEAR if follows and not is_named and previous not in _BEFORE_NAMES else _Role.NAME
    # A word of a language that is not listed may link the two as well.
    is_link = previous in vocabulary.LINKING_VERBS or previous.endswith((*":-(|>", "'s")) or not previous.isascii()
    is_link |= previous == "to" and label.word not in vocabulary.ENGLISH_LABELS  # Polish for "is"
    if follows and is_secret:
        is_next = not between.strip(" ,\"'`") or (_REPLY.fullmatch(between) and not is_named)
        if is_next or (is_link and not vocabulary.CLAUSE_BREAK.search(between)):
            return _Role.LINKED
        is_changed = previous in vocabulary.FROM_AND_TO and vocabulary.CHANGE_VERB.search(before)
        if is_changed or (is_link and not is_named and _ASIDE.fullmatch(between)):
            return _Role.PRESENTED
    is_name = is_named or previous in _BEFORE_NAMES or (follows and vocabulary.CALLED_AFTER.match(after))
    is_subject = not follows and vocabulary.OPENS.match(after) and not vocabulary.CLAUSE_BREAK.search(between[2:])
    if is_subject and not is_name and label.kind is not LabelKind.LOGIN:
        return _Role.LINKED
    return _Role.PRESENTED if vocabulary.PRESENTS.search(before) else _Role.NAME if is_name else _Role.UNCLEAR
