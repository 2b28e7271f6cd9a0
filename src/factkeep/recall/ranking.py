"""The one ranker: shortlist, score at a glance, read the best closely, score again."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from factkeep.domain.items import Owner, Version
from factkeep.domain.results import Hit
from factkeep.recall import english, signals
from factkeep.recall.arrays import Keys, Mask
from factkeep.recall.candidates import shortlist
from factkeep.recall.keywords import Keywords
from factkeep.recall.likeness import Likeness
from factkeep.recall.matches import Match, shown
from factkeep.recall.meanings import Meanings
from factkeep.recall.query import Query
from factkeep.recall.readings import Reading
from factkeep.recall.shelf import Shelf
from factkeep.recall.view import View
from factkeep.recall.weights import MEANING_WEIGHT, WEIGHTS, score_of, total_of

# Twice as many of either adds under 0.002 to recall@10 on LoCoMo and LongMemEval.
SHORTLIST = 96
READ_CLOSELY = 32
# A second fact from one message adds less than a first from another. Spreading results over threads gained nothing.
_SAME_MESSAGE = 1.5


class Source(NamedTuple):
    """The ranking that a result came out of."""

    owner: Owner
    space: str | None
    version: int
    allowed: Mask
    keywords: Keywords


class Ranked(NamedTuple):
    source: Source
    match: Match
    total: float
    reasons: Mapping[str, float]
    """What each signal added to `total`."""

    def hit(self, text: str | None = None) -> Hit:
        """As a caller sees it, with `text` in place of the item's whole text."""
        item, source = self.match.reading.item, self.source
        return Hit.of(item, source.owner, score_of(self.total), self.reasons, text=text, space=source.space)


class Ranking:
    """Ranks the allowed items of a shelf for one query. There must be some, and the shelf's lock must be held."""

    def __init__(
        self, shelf: Shelf, view: View, allowed: Mask, query: Query, meanings: Meanings | None, limit: int
    ) -> None:
        catalog = shelf.catalog
        self._shelf, self._query, self._limit = shelf, query, limit
        self._keywords = Keywords(catalog, query, allowed)
        self._source = Source(shelf.owner, view.space, shelf.version, allowed, self._keywords)
        priors = signals.priors(catalog, query, view, allowed)
        promise = total_of(priors | {"keywords": self._keywords.coverage}, len(catalog))
        self._candidates = shortlist(catalog, allowed, promise, meanings, max(SHORTLIST, 2 * limit))
        keys = self._candidates.keys
        self._likeness = Likeness(self._candidates, self._keywords, meanings)
        self._signals = {name: signal[keys] for name, signal in priors.items()}
        self._signals |= signals.at_a_glance(catalog, self._candidates, self._likeness, self._keywords)
        self._order = np.lexsort((keys, total_of(self._signals, len(keys))))[::-1]
        if query.terms and not meanings:
            # With no vectors, an item that holds none of the words has nothing to speak for it.
            self._order = self._order[self._likeness.meaning[self._order] > 0]

    def best(self, *, distinct: bool = False) -> list[Ranked]:
        """Up to `limit` results, best first. With `distinct`, words said more than once give one result."""
        order = self._order
        if distinct:
            wordings = self._shelf.catalog.wording[self._candidates.keys[order]]
            order = order[np.sort(np.unique(wordings, return_index=True)[1])]
        count = max(READ_CLOSELY, self._limit * 3 // 2)
        # One fact may speak for many of the candidates.
        while len(results := self._read(order[:count])) < self._limit and count < len(order):
            count *= 2
        return results

    def _read(self, positions: Keys) -> list[Ranked]:
        keys = self._candidates.keys
        readings = self._shelf.readings([*keys[positions].tolist(), *self._candidates.facts_of(positions).tolist()])
        positions = positions[[key in readings for key in keys[positions].tolist()]]
        if not len(positions):
            return []
        leads = [self._likeness.match(readings[key]) for key in keys[positions].tolist()]
        found = {name: signal[positions] for name, signal in self._signals.items()}
        found |= signals.on_reading(self._shelf.catalog, self._query, leads, self._keywords.among)
        parts = np.array(list(found.values()), np.float64).T * [WEIGHTS[name] for name in found]
        totals, drawn = parts.sum(axis=1), _facts_by_source(readings)
        results: dict[int, Ranked] = {}
        earned = set()
        for i in np.lexsort((self._shelf.catalog.at[keys[positions]], totals))[::-1].tolist():
            facts = [self._likeness.match(fact) for fact in drawn[leads[i].reading.item.key]]
            reasons = {name: part for name, part in zip(found, parts[i].tolist(), strict=True) if part}
            together = [leads[i]] if self._lose_the_reason(facts, leads[i]) else shown(leads[i], facts)
            for result in _results(self._source, together, float(totals[i]), reasons):
                key = result.match.reading.item.key
                if key not in results or results[key].total < result.total:
                    results[key] = result
            earned.add(together[0].reading.item.key)
            if len(earned) == self._limit:
                break
        return sorted(results.values(), key=lambda result: -result.total)[: self._limit]

    def _lose_the_reason(self, facts: list[Match], message: Match) -> bool:
        """Whether the query asks why, and only the message says."""
        if not (self._query.asks_reason and english.REASON.search(message.reading.text)):
            return False
        return not any(english.REASON.search(fact.reading.text) for fact in facts)


def _facts_by_source(readings: Mapping[int, Reading]) -> dict[int, list[Reading]]:
    drawn = defaultdict(list)
    for reading in readings.values():
        if isinstance(reading.item, Version):
            for key in {citation.message for citation in reading.item.citations}:
                drawn[key].append(reading)
    return drawn


def _results(source: Source, together: list[Match], total: float, reasons: Mapping[str, float]) -> Iterator[Ranked]:
    """The first has earned the total. A further fact from the same message also loses what it lacks."""
    first, *others = together
    yield Ranked(source, first, total, reasons)
    for other in others:
        lack = (other.strength - first.strength) * MEANING_WEIGHT - _SAME_MESSAGE
        yield Ranked(source, other, total + lack, {**reasons, "another fact matches better": lack})
