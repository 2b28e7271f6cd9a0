"""Ranks items for a query, and follows links from the best results to related items.

Ranking has three steps: pick a shortlist, score it from the catalog and the vectors, then load the text of the best
candidates and score those again.
"""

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
from factkeep.recall.matching import AnalyzedItem, KeywordScorer, Match, Subject, facts_or_message
from factkeep.recall.query import Query
from factkeep.recall.signals import SIMILARITY_WEIGHT, WEIGHTS, Similarity, shortlist, to_score, weighted_sum
from factkeep.recall.user_index import UserIndex
from factkeep.recall.vectors import VectorSearch
from factkeep.recall.view import View

# Doubling either size adds under 0.002 to recall@10 on LoCoMo and LongMemEval.
SHORTLIST_SIZE = 96
SECOND_PASS_SIZE = 32
# A second fact from the same message is less useful than a first from another. A similar penalty for results from the
# same thread gained nothing.
_SAME_MESSAGE_PENALTY = 1.5

LINKED = "linked"

_MAX_HOPS = 2
_MAX_LINK_STARTS = 2
_MAX_LINKS_PER_HOP = 3
_MAX_SUBJECTS = 12
# Links are followed only from results that contain this share of the query's terms.
_MIN_START_COVERAGE = 0.5
# Each hop subtracts this from the total. At this value, links change recall@10 on LoCoMo by under 0.002.
_HOP_PENALTY = 3.5
# If more statements than this mention a subject, only those that also contain a query term are followed.
_MAX_UNFILTERED_LINKS = 4
# A subject that is in more items than this is too common to be a useful link.
_MAX_SUBJECT_FREQUENCY = 200


class RankingSource(NamedTuple):
    """The ranking that a result came out of."""

    owner: Owner
    space: str | None
    version: int
    allowed: Mask
    keywords: KeywordScorer


class RankedItem(NamedTuple):
    source: RankingSource
    match: Match
    total: float
    reasons: Mapping[str, float]
    """What each signal added to `total`."""
    said_in: Match | None = None
    """For a fact that stands in for a message, that message."""

    def hit(self, text: str | None = None) -> Hit:
        """Converts the result to a public `Hit`. If `text` is given, it replaces the item's whole text."""
        item, source = self.match.analyzed.item, self.source
        return Hit.of(item, source.owner, to_score(self.total), self.reasons, text=text, space=source.space)


class Ranking:
    """Ranks the allowed items of an index for one query. At least one must be allowed. Hold the index's lock."""

    def __init__(
        self, index: UserIndex, view: View, allowed: Mask, query: Query, vector_search: VectorSearch | None, limit: int
    ) -> None:
        catalog = index.catalog
        self._index, self._query, self._limit = index, query, limit
        self._keywords = KeywordScorer(catalog, query, allowed)
        self._source = RankingSource(index.owner, view.space, index.version, allowed, self._keywords)
        priors = signals.prior_signals(catalog, query, view, allowed)
        prior_score = weighted_sum(priors | {"keywords": self._keywords.coverage}, len(catalog))
        self._candidates = shortlist(catalog, allowed, prior_score, vector_search, max(SHORTLIST_SIZE, 2 * limit))
        keys = self._candidates.keys
        self._similarity = Similarity(self._candidates, self._keywords, vector_search)
        self._signals = {name: signal[keys] for name, signal in priors.items()}
        self._signals |= signals.first_pass_signals(catalog, query, self._candidates, self._similarity, self._keywords)
        self._order = np.lexsort((keys, weighted_sum(self._signals, len(keys))))[::-1]
        if query.terms and not vector_search:
            # Without vectors, an item that contains none of the query's terms cannot be relevant.
            self._order = self._order[self._similarity.best_passage[self._order] > 0]

    def best(self, *, distinct: bool = False) -> list[RankedItem]:
        """Up to `limit` results, best first. With `distinct`, words said more than once give one result."""
        order = self._order
        if distinct:
            text_hashes = self._index.catalog.text_hash[self._candidates.keys[order]]
            order = order[np.sort(np.unique(text_hashes, return_index=True)[1])]
        count = max(SECOND_PASS_SIZE, self._limit * 3 // 2)
        # Many candidates may collapse into one fact, so keep widening the pass until there are enough results.
        while len(results := self._second_pass(order[:count])) < self._limit and count < len(order):
            count *= 2
        return results

    def _second_pass(self, positions: Keys) -> list[RankedItem]:
        keys = self._candidates.keys
        analyzed_items = self._index.load_items(
            [*keys[positions].tolist(), *self._candidates.facts_of(positions).tolist()]
        )
        positions = positions[[key in analyzed_items for key in keys[positions].tolist()]]
        if not len(positions):
            return []
        matches = [self._similarity.match(analyzed_items[key]) for key in keys[positions].tolist()]
        found = {name: signal[positions] for name, signal in self._signals.items()}
        found |= signals.text_signals(self._index.catalog, self._query, matches, self._keywords)
        contributions = np.array(list(found.values()), np.float64).T * [WEIGHTS[name] for name in found]
        totals, facts_by_source = contributions.sum(axis=1), _facts_by_source(analyzed_items)
        results: dict[int, RankedItem] = {}
        leading_keys = set()
        for i in np.lexsort((self._index.catalog.at[keys[positions]], totals))[::-1].tolist():
            facts = [self._similarity.match(fact) for fact in facts_by_source[matches[i].analyzed.item.key]]
            reasons = {name: part for name, part in zip(found, contributions[i].tolist(), strict=True) if part}
            to_show = (
                [matches[i]] if self._facts_omit_reason(facts, matches[i]) else facts_or_message(matches[i], facts)
            )
            for result in _results(self._source, matches[i], to_show, float(totals[i]), reasons):
                key = result.match.analyzed.item.key
                if key not in results or results[key].total < result.total:
                    results[key] = result
            leading_keys.add(to_show[0].analyzed.item.key)
            if len(leading_keys) == self._limit:
                break
        return sorted(results.values(), key=lambda result: -result.total)[: self._limit]

    def _facts_omit_reason(self, facts: list[Match], message: Match) -> bool:
        """Whether the query asks why, and the message gives a reason that its facts leave out."""
        if not (self._query.cues.asks_reason and LANGUAGE.queries.gives_reason(message.analyzed.text)):
            return False
        return not any(LANGUAGE.queries.gives_reason(fact.analyzed.text) for fact in facts)


def _facts_by_source(analyzed_items: Mapping[int, AnalyzedItem]) -> dict[int, list[AnalyzedItem]]:
    facts_by_source = defaultdict(list)
    for analyzed in analyzed_items.values():
        if isinstance(analyzed.item, Version):
            for key in {citation.message for citation in analyzed.item.citations}:
                facts_by_source[key].append(analyzed)
    return facts_by_source


def _results(
    source: RankingSource, candidate: Match, to_show: list[Match], total: float, reasons: Mapping[str, float]
) -> Iterator[RankedItem]:
    """The first match gets the whole total. Further facts from the same message get less, the worse they match."""
    first, *others = to_show
    yield RankedItem(source, first, total, reasons, None if first is candidate else candidate)
    for other in others:
        penalty = (other.strength - first.strength) * SIMILARITY_WEIGHT - _SAME_MESSAGE_PENALTY
        yield RankedItem(source, other, total + penalty, {**reasons, "another fact matches better": penalty})


def follow_links(index: UserIndex, query: Query, ranked: Sequence[RankedItem], min_total: float) -> list[RankedItem]:
    """The items within two hops of the best results whose total is above `min_total`. Hold the index's lock.

    A hop leads from an item to another statement about one of its subjects.
    """
    frontier = [
        r
        for r in ranked[:_MAX_LINK_STARTS]
        if r.match.keywords >= _MIN_START_COVERAGE and r.total >= ranked[0].total - _HOP_PENALTY
    ]
    if query.cues.asks_advice or not frontier:
        return []
    used_terms = {form for term in query.terms for form in term.forms}
    visited = {key for result in frontier for key in _with_sources(result.match)}
    found: list[RankedItem] = []
    for _ in range(_MAX_HOPS):
        reached: list[RankedItem] = []
        steps = (
            (start, step)
            for start in frontier
            if start.total - _HOP_PENALTY > min_total
            for step in _linked_matches(index, start, used_terms)
            if visited.isdisjoint(_with_sources(step))
        )
        for start, step in islice(steps, _MAX_LINKS_PER_HOP):
            visited.update(_with_sources(step))
            total = start.total - _HOP_PENALTY
            reached.append(start._replace(match=step, said_in=None, total=total, reasons={LINKED: total}))
        found += reached
        frontier = reached
    return found


def _linked_matches(index: UserIndex, start: RankedItem, used_terms: set[int]) -> Iterator[Match]:
    catalog, coverage = index.catalog, start.source.keywords.coverage
    for subject in start.match.analyzed.subjects(start.match.passage)[:_MAX_SUBJECTS]:
        hashes = list(map(term_hash, subject.terms))
        if used_terms.issuperset(hashes):
            continue
        # Mark the subject as used, so that the next hop does not come back through it.
        used_terms.update(hashes[-1:])
        keys: Keys = reduce(partial(np.intersect1d, assume_unique=True), catalog.postings.items_with(hashes))
        if not 1 < len(keys) <= _MAX_SUBJECT_FREQUENCY:
            continue
        keys = keys[start.source.allowed[keys] & catalog.is_statement(keys)]
        keys = keys[(keys != start.match.analyzed.item.key) & ~np.isin(keys, catalog.source[keys])]
        if len(keys) > _MAX_UNFILTERED_LINKS:
            keys = keys[coverage[keys] > 0] if subject.named else keys[:0]
        best = keys[np.lexsort((catalog.at[keys], coverage[keys]))[::-1]][:_MAX_UNFILTERED_LINKS].tolist()
        for analyzed in index.load_items(best).values():
            passage_scores = [
                float(_states_something_about(subject, analyzed.text[slice(*p.span)])) for p in analyzed.passages
            ]
            if any(passage_scores):
                yield Match(analyzed, 0.0, coverage.item(analyzed.item.key), passage_scores)


def _states_something_about(subject: Subject, passage: str) -> bool:
    return not passage.rstrip().endswith("?") and subject.appears_in(passage)


def _with_sources(match: Match) -> list[int]:
    item = match.analyzed.item
    return [item.key, *(citation.message for citation in item.citations)] if isinstance(item, Version) else [item.key]
