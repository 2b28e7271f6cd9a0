"""How well one item matches a query: by its keywords, and passage by passage."""

import math
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.items import entities_of as mentions_of
from factkeep.domain.spans import Span, overlaps
from factkeep.language import LANGUAGE
from factkeep.language.interface import Days
from factkeep.language.names import entities_in
from factkeep.language.text import QUESTION_MARKS, hashed_terms, sentences, term_hash, terms
from factkeep.models.passages import passages
from factkeep.recall.arrays import Keys, Mask, Scores
from factkeep.recall.catalog import Catalog, Names
from factkeep.recall.query import Query, Term

# One bit a term.
_MOST_TERMS = 64
_MOST_BACKDROP_TERMS = 8
# All of the backdrop's words together count for this much of the question's.
_BACKDROP_SHARE = 0.5
_SOLE = 2

# A passage's traits, and the dates that a text tells of, are judged by this much of it.
_READ = 2000
# Measured on chat messages: the item, and its text as sets of hashes.
_BYTES_AN_ITEM = 2000
_BYTES_A_CHARACTER = 17
_LONGEST_TOLD_DAYS = 40
_TIME_WORDS = frozenset(map(term_hash, LANGUAGE.queries.TIME_WORDS))
_TASTE_WORDS = frozenset(map(term_hash, LANGUAGE.queries.TASTE_WORDS))

# A passage that holds all of the query's words is as good as one this much nearer in meaning.
_KEYWORDS = 0.3
# A statement about the speaker is chosen over a question or a remark that is up to this much nearer.
_STATEMENT = 0.1
# With no keyword to go by, a fact speaks for the words that it was drawn from if it keeps this much of their nearness.
_KEPT = 0.7


class _Weighted(NamedTuple):
    term: Term
    weight: float
    holders: Keys


class Keywords:
    """Each term weighs its inverse document frequency among the items that the read may see."""

    def __init__(self, catalog: Catalog, query: Query, allowed: Mask) -> None:
        self.among = total = int(np.count_nonzero(allowed))
        own = _weighted(catalog, query.terms, allowed, total)
        own = _rarest(own, _MOST_TERMS - _MOST_BACKDROP_TERMS)
        backdrop = _rarest(
            [w for w in _weighted(catalog, query.backdrop, allowed, total) if len(w.holders)], _MOST_BACKDROP_TERMS
        )
        share = _BACKDROP_SHARE / (1 + _BACKDROP_SHARE) if backdrop else 0
        self._terms = [*_summing_to(own, 1 - share), *_summing_to(backdrop, share)]
        self._weights = np.array([term.weight for term in self._terms], np.float32)
        self._by_form = {form: weight for term, weight, _ in self._terms for form in term.forms}
        self._forms = frozenset(self._by_form)
        self._bits = np.zeros(len(catalog), np.min_scalar_type(2 ** len(self._terms) - 1))
        self.coverage = np.zeros(len(catalog), np.float32)
        """By key, the share of the query's weight that the item holds."""
        for bit, (_, weight, holders) in enumerate(self._terms):
            self._bits[holders] |= 1 << bit
            self.coverage[holders] += weight
        self._own = 2 ** len(own) - 1 if query.look_up else 0
        self._exact = sum(1 << bit for bit, weighted in enumerate(own) if weighted.term.exact)

    def lend(self, facts: Keys, sources: Keys) -> None:
        """From here on, `around`, `sole_holders` and `exact` count the words of each fact for its source too."""
        np.bitwise_or.at(self._bits, sources, self._bits[facts])

    def around(self, rings: Keys, worth: Scores) -> Scores:
        """The coverage of each column of items. A term found in row `i` alone counts for `worth[i]` of its weight."""
        bits = self._bits[rings]
        held = bits >> np.arange(len(self._terms), dtype=bits.dtype)[:, None, None] & 1
        coverage: Scores = self._weights @ (held * worth[:, None]).max(axis=1)
        return coverage

    def sole_holders(self, keys: Keys) -> Mask:
        """Which of the items hold every word of a look-up, if only one or two do."""
        holds: Mask = self._bits[keys] & self._own == self._own
        return holds & (self._own > 0 and np.count_nonzero(holds) <= _SOLE)

    def exact(self, keys: Keys) -> Scores:
        """The share of the query's identifiers that each item holds."""
        held: Keys = np.bitwise_count(self._bits[keys] & self._exact)
        return held / np.float32(max(self._exact.bit_count(), 1))

    def in_text(self, hashes: Set[int]) -> float:
        """The coverage of a text with these terms."""
        return sum(map(self._by_form.__getitem__, self._forms & hashes))


def rarity(holders: int, total: int) -> float:
    """BM25's inverse document frequency. A term that nothing holds is as rare as one that one item holds."""
    holders = min(max(holders, 1), total)
    return math.log(1 + (total - holders + 0.5) / (holders + 0.5))


def _weighted(catalog: Catalog, terms: tuple[Term, ...], allowed: Mask, total: int) -> list[_Weighted]:
    if not terms:
        return []
    found = iter(catalog.postings.holders([form for term in terms for form in term.forms]))
    weighted = []
    for term in terms:
        holders = np.concatenate(list(islice(found, len(term.forms))))
        holders = holders[allowed[holders]]
        weighted.append(_Weighted(term, rarity(len(holders), total), holders))
    return weighted


def _rarest(terms: list[_Weighted], count: int) -> list[_Weighted]:
    return sorted(terms, key=lambda term: (not len(term.holders), -term.weight))[:count]


def _summing_to(terms: list[_Weighted], total: float) -> list[_Weighted]:
    scale = total / (sum(term.weight for term in terms) or 1)
    return [term._replace(weight=term.weight * scale) for term in terms]


class Subject(NamedTuple):
    words: str
    terms: tuple[str, ...]
    named: bool
    """It is an entity. Otherwise it is a noun phrase, which means the same thing only as "the" or "my" one."""

    def is_in(self, text: str) -> bool:
        if self.named:
            return f" {' '.join(self.terms)} " in f" {' '.join(terms(text))} "
        return LANGUAGE.queries.refers_back_to(self.words, text)


def subjects(names: Iterable[str], text: str) -> list[Subject]:
    """The names, then the noun phrases of `text`."""
    found = {tuple(terms(name)): Subject(name, tuple(terms(name)), named=True) for name in names}
    for phrase in LANGUAGE.queries.noun_phrases(text):
        found.setdefault(tuple(terms(phrase)), Subject(phrase, tuple(terms(phrase)), named=False))
    return [subject for key, subject in found.items() if key not in ((), ("user",))]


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


class AnalyzedItem:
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
        """It is in English, and has neither a word for a time nor a date."""
        return self._lacks_time_words and not self._told

    @cached_property
    def numberless(self) -> bool:
        return self._in_english and not LANGUAGE.queries.has_number(self.text[:_READ])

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
        return LANGUAGE.recognises(self.text[:_READ])

    @cached_property
    def _lacks_time_words(self) -> bool:
        return self._in_english and all(_TIME_WORDS.isdisjoint(passage.hashes) for passage in self.passages)

    @cached_property
    def _told(self) -> list[Days]:
        if self._lacks_time_words and not any(map(str.isdigit, self.text[:_READ])):
            return []
        told = (mention.days[0] for mention in LANGUAGE.dates.find_dates(self.text[:_READ], self.item.at.date()))
        return [days for days in told if (days.last - days.first).days < _LONGEST_TOLD_DAYS]

    def _passage(self, span: Span) -> Passage:
        text = self.text[span[0] : span[1]]
        hashes, start = frozenset(hashed_terms(text)), text[:_READ]
        # Facts and documents were kept on purpose, however they are worded.
        speech = self._in_english and isinstance(self.item, Message) and self.item.origin != "document"
        return Passage(
            span,
            hashes,
            question=any(map(start.__contains__, QUESTION_MARKS)),
            impersonal=speech and not LANGUAGE.queries.is_first_person(start),
            names=LANGUAGE.queries.names_in(start) if self._in_english else None,
            tasteless=self._in_english and _TASTE_WORDS.isdisjoint(hashes),
        )


class Match(NamedTuple):
    reading: AnalyzedItem
    meaning: float
    """The cosine of its nearest passage."""
    keywords: float
    """The share of the query's words that it holds."""
    fits: list[float]
    """How well each passage fits the query."""

    @property
    def strength(self) -> float:
        return self.meaning + _KEYWORDS * self.keywords

    @property
    def passage(self) -> Passage:
        return self.reading.passages[self.fits.index(max(self.fits))]


def match(
    reading: AnalyzedItem, meaning: float, coverage: float, cosines: Sequence[float], keywords: Keywords
) -> Match:
    """`cosines` is ignored unless it has one for each passage."""
    passages = reading.passages
    if len(passages) == 1:
        return Match(reading, meaning, coverage, [meaning + _KEYWORDS * coverage])
    fits = [
        cosine
        + (coverage and _KEYWORDS * keywords.in_text(passage.hashes))
        - _STATEMENT * (passage.question + passage.impersonal)
        for passage, cosine in zip(
            passages, cosines if len(cosines) == len(passages) else [0.0] * len(passages), strict=True
        )
    ]
    return Match(reading, meaning, coverage, fits)


def shown(message: Match, facts: Sequence[Match]) -> list[Match]:
    """The facts, best first, if the best of them is what matched; else the message alone."""
    ordered = sorted(facts, key=lambda fact: -fact.strength)
    return ordered if any(_speaks_for(fact, message) for fact in ordered) else [message]


def _speaks_for(fact: Match, message: Match) -> bool:
    version, key = fact.reading.item, message.reading.item.key
    if not isinstance(version, Version) or fact.keywords < message.keywords - 1e-6:
        return False
    cited = (c for c in version.citations if c.message == key)
    from_passage = any(overlaps((c.start, c.end), message.passage.span) for c in cited)
    if from_passage:
        return message.keywords > 0 or fact.meaning >= message.meaning * _KEPT
    return fact.meaning >= message.meaning
