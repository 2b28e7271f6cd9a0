"""The one ranker: shortlist, score at a glance, read the best closely, score again."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from factkeep.domain.items import Owner, Version
from factkeep.domain.results import Hit
from factkeep.language import LANGUAGE
from factkeep.language.text import term_hash
from factkeep.recall import signals
from factkeep.recall.arrays import Keys, Mask
from factkeep.recall.matching import AnalyzedItem, Keywords, Match, Subject, shown
from factkeep.recall.query import Query
from factkeep.recall.signals import MEANING_WEIGHT, WEIGHTS, Similarity, score_of, shortlist, total_of
from factkeep.recall.user_index import UserIndex
from factkeep.recall.vectors import VectorSearch
from factkeep.recall.view import View

# Twice as many of either adds under 0.002 to recall@10 on LoCoMo and LongMemEval.
SHORTLIST = 96
READ_CLOSELY = 32
# A second fact from one message adds less than a first from another. Spreading results over threads gained nothing.
_SAME_MESSAGE = 1.5

LINKED = "linked"

_HOPS = 2
_STARTS = 2
_EACH_HOP = 3
_MOST_SUBJECTS = 12
# Only a result that holds this share of the query's words is sure enough to start from.
_SURE = 0.5
# What each hop takes off the total. At this cost links move recall@10 on LoCoMo by under 0.002.
_COST = 3.5
# Of a thing that more statements name, only those that also hold a word of the query are followed.
_FEW = 4
# Past this it is no particular thing.
_MANY = 200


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
    """Ranks the allowed items of a index for one query. There must be some, and the index's lock must be held."""

    def __init__(
        self, index: UserIndex, view: View, allowed: Mask, query: Query, meanings: VectorSearch | None, limit: int
    ) -> None:
        catalog = index.catalog
        self._shelf, self._query, self._limit = index, query, limit
        self._keywords = Keywords(catalog, query, allowed)
        self._source = Source(index.owner, view.space, index.version, allowed, self._keywords)
        priors = signals.priors(catalog, query, view, allowed)
        promise = total_of(priors | {"keywords": self._keywords.coverage}, len(catalog))
        self._candidates = shortlist(catalog, allowed, promise, meanings, max(SHORTLIST, 2 * limit))
        keys = self._candidates.keys
        self._similarity = Similarity(self._candidates, self._keywords, meanings)
        self._signals = {name: signal[keys] for name, signal in priors.items()}
        self._signals |= signals.at_a_glance(catalog, self._candidates, self._similarity, self._keywords)
        self._order = np.lexsort((keys, total_of(self._signals, len(keys))))[::-1]
        if query.terms and not meanings:
            # With no vectors, an item that holds none of the words has nothing to speak for it.
            self._order = self._order[self._similarity.meaning[self._order] > 0]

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
        leads = [self._similarity.match(readings[key]) for key in keys[positions].tolist()]
        found = {name: signal[positions] for name, signal in self._signals.items()}
        found |= signals.on_reading(self._shelf.catalog, self._query, leads, self._keywords.among)
        parts = np.array(list(found.values()), np.float64).T * [WEIGHTS[name] for name in found]
        totals, drawn = parts.sum(axis=1), _facts_by_source(readings)
        results: dict[int, Ranked] = {}
        earned = set()
        for i in np.lexsort((self._shelf.catalog.at[keys[positions]], totals))[::-1].tolist():
            facts = [self._similarity.match(fact) for fact in drawn[leads[i].reading.item.key]]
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
        if not (self._query.cues.asks_reason and LANGUAGE.queries.gives_reason(message.reading.text)):
            return False
        return not any(LANGUAGE.queries.gives_reason(fact.reading.text) for fact in facts)


def _facts_by_source(readings: Mapping[int, AnalyzedItem]) -> dict[int, list[AnalyzedItem]]:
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


def linked(index: UserIndex, query: Query, ranked: Sequence[Ranked], least: float) -> list[Ranked]:
    """What lies one and two hops from the best results and totals over `least`. The index's lock must be held."""
    frontier = [r for r in ranked[:_STARTS] if r.match.keywords >= _SURE and r.total >= ranked[0].total - _COST]
    if query.cues.asks_advice or not frontier:
        return []
    asked = {form for term in query.terms for form in term.forms}
    visited = {key for result in frontier for key in _with_sources(result.match)}
    found: list[Ranked] = []
    for _ in range(_HOPS):
        reached: list[Ranked] = []
        steps = (
            (start, step)
            for start in frontier
            if start.total - _COST > least
            for step in _steps(index, start, asked)
            if visited.isdisjoint(_with_sources(step))
        )
        for start, step in islice(steps, _EACH_HOP):
            visited.update(_with_sources(step))
            total = start.total - _COST
            reached.append(start._replace(match=step, total=total, reasons={LINKED: total}))
        found += reached
        frontier = reached
    return found


def _steps(index: UserIndex, start: Ranked, asked: set[int]) -> Iterator[Match]:
    catalog, coverage = index.catalog, start.source.keywords.coverage
    for subject in start.match.reading.subjects(start.match.passage)[:_MOST_SUBJECTS]:
        hashes = list(map(term_hash, subject.terms))
        if asked.issuperset(hashes):
            continue
        # A link is followed once: the next hop must not come back along it.
        asked.update(hashes[-1:])
        keys: Keys = reduce(partial(np.intersect1d, assume_unique=True), catalog.postings.holders(hashes))
        if not 1 < len(keys) <= _MANY:
            continue
        keys = keys[start.source.allowed[keys] & catalog.is_statement(keys)]
        keys = keys[(keys != start.match.reading.item.key) & ~np.isin(keys, catalog.source[keys])]
        if len(keys) > _FEW:
            keys = keys[coverage[keys] > 0] if subject.named else keys[:0]
        best = keys[np.lexsort((catalog.at[keys], coverage[keys]))[::-1]][:_FEW].tolist()
        for reading in index.readings(best).values():
            fits = [float(_tells_of(subject, reading.text[slice(*p.span)])) for p in reading.passages]
            if any(fits):
                yield Match(reading, 0.0, coverage.item(reading.item.key), fits)


def _tells_of(subject: Subject, passage: str) -> bool:
    return not passage.rstrip().endswith("?") and subject.is_in(passage)


def _with_sources(match: Match) -> list[int]:
    item = match.reading.item
    return [item.key, *(citation.message for citation in item.citations)] if isinstance(item, Version) else [item.key]
