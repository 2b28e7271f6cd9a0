"""An item read closely: its passages, and what kind of thing each says. Only the best candidates get this."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from factkeep.domain.items import Item, Message
from factkeep.domain.spans import Span
from factkeep.domain.text import term_hash, terms
from factkeep.models.passages import passages
from factkeep.recall import english
from factkeep.recall.dates import Days, mentions

# A passage's traits, and the dates that a text tells of, are judged by this much of it.
_READ = 2000
# Measured on chat messages: the item, and its text as sets of hashes.
_BYTES_AN_ITEM = 1500
_BYTES_A_CHARACTER = 14
_LONGEST_TOLD_DAYS = 40
_TIME_WORDS = frozenset(map(term_hash, english.TIME_WORDS))


class Passage(NamedTuple):
    """Outside English no trait can be judged, so none is found lacking."""

    span: Span
    hashes: frozenset[int]
    question: bool
    impersonal: bool
    """It has no "I", "my" or "we"."""
    names: frozenset[str] | None
    """Its capitalised words, if it is in English."""
    tasteless: bool
    """It states no like or dislike."""


class Reading:
    def __init__(self, item: Item) -> None:
        self.item = item
        self.text = item.visible
        self.nbytes = _BYTES_AN_ITEM + _BYTES_A_CHARACTER * len(self.text)

    @cached_property
    def passages(self) -> list[Passage]:
        return [self._passage(span) for span in passages(self.item)]

    @cached_property
    def timeless(self) -> bool:
        """It is in English, and has no word for a time."""
        return self._in_english and all(_TIME_WORDS.isdisjoint(passage.hashes) for passage in self.passages)

    @cached_property
    def numberless(self) -> bool:
        return self._in_english and not english.NUMBER.search(self.text, 0, _READ)

    def tells_of(self, wanted: Iterable[Days]) -> bool:
        """Whether its own words, such as "last Friday", point to one of these days."""
        return any(told.first <= days.last and days.first <= told.last for days in wanted for told in self._told)

    @cached_property
    def _in_english(self) -> bool:
        return english.is_english(self.text[:_READ])

    @cached_property
    def _told(self) -> list[Days]:
        if self.timeless and not any(map(str.isdigit, self.text[:_READ])):
            return []
        told = (mention.days[0] for mention in mentions(self.text[:_READ], self.item.at.date()))
        return [days for days in told if (days.last - days.first).days < _LONGEST_TOLD_DAYS]

    def _passage(self, span: Span) -> Passage:
        text = self.text[span[0] : span[1]]
        words, start = terms(text), text[:_READ]
        # Facts and documents were kept on purpose, however they are worded.
        speech = self._in_english and isinstance(self.item, Message) and self.item.origin != "document"
        return Passage(
            span,
            frozenset(map(term_hash, words)),
            question=any(mark in start for mark in english.QUESTION_MARKS),
            impersonal=speech and not english.FIRST_PERSON.search(start),
            names=frozenset(english.NAME.findall(start)) if self._in_english else None,
            tasteless=self._in_english and english.TASTE_WORDS.isdisjoint(words),
        )
