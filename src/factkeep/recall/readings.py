"""An item read closely: its passages, and what kind of thing each says. Only the best candidates get this."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.names import entities_in
from factkeep.domain.spans import Span
from factkeep.domain.text import hashed_terms, sentences, term_hash
from factkeep.entities.graph import mentions as mentions_of
from factkeep.models.passages import passages
from factkeep.recall import english
from factkeep.recall.aliases import Names
from factkeep.recall.dates import Days, mentions
from factkeep.recall.subjects import Subject, subjects

# A passage's traits, and the dates that a text tells of, are judged by this much of it.
_READ = 2000
# Measured on chat messages: the item, and its text as sets of hashes.
_BYTES_AN_ITEM = 2000
_BYTES_A_CHARACTER = 17
_LONGEST_TOLD_DAYS = 40
_TIME_WORDS = frozenset(map(term_hash, english.TIME_WORDS))
_TASTE_WORDS = frozenset(map(term_hash, english.TASTE_WORDS))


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
        self._subjects: dict[Span, list[Subject]] = {}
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

    @cached_property
    def aliases(self) -> list[Names]:
        """Each "X (Y)" in it."""
        start = self.text[:_READ]
        bracketed = (
            (start[low:high] for low, high in sentences(start) if " (" in start[low:high]) if " (" in start else ()
        )
        return [(e.name, *e.aliases) for sentence in bracketed for e in entities_in(sentence) if e.aliases]

    def subjects(self, passage: Passage) -> list[Subject]:
        """What a passage of it is about, if it is a statement."""
        if passage.span not in self._subjects:
            item, text = self.item, self.text[slice(*passage.span)][:_READ]
            entities = mentions_of(item) if isinstance(item, Version) else entities_in(text)
            names = [name for entity in entities for name in (entity.name, *entity.aliases)]
            states = isinstance(item, Version) or (item.origin != "assistant" and not passage.question)
            self._subjects[passage.span] = subjects(names, text) if states else []
        return self._subjects[passage.span]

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
        hashes, start = frozenset(hashed_terms(text)), text[:_READ]
        # Facts and documents were kept on purpose, however they are worded.
        speech = self._in_english and isinstance(self.item, Message) and self.item.origin != "document"
        return Passage(
            span,
            hashes,
            question=any(map(start.__contains__, english.QUESTION_MARKS)),
            impersonal=speech and not english.FIRST_PERSON.search(start),
            names=frozenset(english.NAME.findall(start)) if self._in_english else None,
            tasteless=self._in_english and _TASTE_WORDS.isdisjoint(hashes),
        )
