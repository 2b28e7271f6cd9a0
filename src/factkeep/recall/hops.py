"""Follows the best results to statements about the things that they name, which the query may share no word with.

"Bruno's favourite toy is a red ball" leads to "The red ball is in the garage". The steps are a fact's entities and
the ends of its links, and with no model names and noun phrases.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import islice

import numpy as np

from factkeep.domain.items import Version
from factkeep.domain.text import term_hash
from factkeep.recall.arrays import Keys
from factkeep.recall.matches import Match
from factkeep.recall.query import Query
from factkeep.recall.ranking import Ranked
from factkeep.recall.shelf import Shelf
from factkeep.recall.subjects import Subject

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


def linked(shelf: Shelf, query: Query, ranked: Sequence[Ranked], least: float) -> list[Ranked]:
    """What lies one and two hops from the best results and totals over `least`. The shelf's lock must be held."""
    frontier = [r for r in ranked[:_STARTS] if r.match.keywords >= _SURE and r.total >= ranked[0].total - _COST]
    if query.asks_advice or not frontier:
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
            for step in _steps(shelf, start, asked)
            if visited.isdisjoint(_with_sources(step))
        )
        for start, step in islice(steps, _EACH_HOP):
            visited.update(_with_sources(step))
            total = start.total - _COST
            reached.append(start._replace(match=step, total=total, reasons={LINKED: total}))
        found += reached
        frontier = reached
    return found


def _steps(shelf: Shelf, start: Ranked, asked: set[int]) -> Iterator[Match]:
    catalog, coverage = shelf.catalog, start.source.keywords.coverage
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
        for reading in shelf.readings(best).values():
            fits = [float(_tells_of(subject, reading.text[slice(*p.span)])) for p in reading.passages]
            if any(fits):
                yield Match(reading, 0.0, coverage.item(reading.item.key), fits)


def _tells_of(subject: Subject, passage: str) -> bool:
    return not passage.rstrip().endswith("?") and subject.is_in(passage)


def _with_sources(match: Match) -> list[int]:
    item = match.reading.item
    return [item.key, *(citation.message for citation in item.citations)] if isinstance(item, Version) else [item.key]
