"""The particular things that a statement is about."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from factkeep.domain.text import terms
from factkeep.recall import english

_LONGEST_PHRASE = 3


class Subject(NamedTuple):
    words: str
    terms: tuple[str, ...]
    named: bool
    """It is an entity. Otherwise it is a noun phrase, which means the same thing only as "the" or "my" one."""

    def is_in(self, text: str) -> bool:
        if self.named:
            return f" {' '.join(self.terms)} " in f" {' '.join(terms(text))} "
        return any(found[1].lower().startswith(self.words) for found in english.KNOWN_THING.finditer(text))


def subjects(names: Iterable[str], text: str) -> list[Subject]:
    """The names, then the noun phrases of `text`."""
    found = {tuple(terms(name)): Subject(name, tuple(terms(name)), named=True) for name in names}
    for phrase in _phrases(text):
        found.setdefault(tuple(terms(phrase)), Subject(phrase, tuple(terms(phrase)), named=False))
    return [subject for key, subject in found.items() if key not in ((), ("user",))]


def _phrases(text: str) -> Iterator[str]:
    for opening in english.THING.finditer(text):
        words = list(takewhile(_is_content, re.split(r"\s", opening[1].lower())))[:_LONGEST_PHRASE]
        # "A red ball" may be "the ball" next time, and "the ball sits" has run on into its verb.
        yield from (" ".join(part) for part in (words, words[:-1], words[-1:]) if part and not _is_vague(part))


def _is_content(word: str) -> bool:
    return bool(terms(word)) and word not in english.PREPOSITIONS


def _is_vague(words: list[str]) -> bool:
    return (english.SMALL_TALK | english.TIME_WORDS).issuperset(terms(" ".join(words)))
