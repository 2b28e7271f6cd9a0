"""The one ranker: shortlist, score at a glance, read the best closely, score again."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from factkeep.domain.items import Version
from factkeep.recall import signals
from factkeep.recall.arrays import Keys, Mask, Scores
from factkeep.recall.candidates import shortlist
from factkeep.recall.keywords import Keywords
from factkeep.recall.matches import Match, match, shown
from factkeep.recall.meanings import Meanings
from factkeep.recall.query import Query
from factkeep.recall.shelf import Shelf
from factkeep.recall.signals import Likeness, Signals
from factkeep.recall.vectors import Cosines
from factkeep.recall.view import View
from factkeep.recall.weights import WEIGHTS

# Twice as many of either adds under 0.002 to recall@10 on LoCoMo and LongMemEval.
SHORTLIST = 96
READ_CLOSELY = 32
# An item with no vector is taken to be this near in meaning for each share of the query's words that it holds.
_GUESSED_MEANING = 0.6


class Ranked(NamedTuple):
    match: Match
    total: float
    reasons: Mapping[str, float]
    """What each signal added to `total`."""


class Ranking:
    """Ranks the allowed items of a shelf for one query. There must be some, and the shelf's lock must be held."""

    def __init__(
        self, shelf: Shelf, view: View, allowed: Mask, query: Query, meanings: Meanings | None, limit: int
    ) -> None:
        self._shelf, self._query, self._allowed, self._limit = shelf, query, allowed, limit
        catalog = shelf.catalog
        self.keywords = Keywords(catalog, query, allowed)
        priors = signals.priors(catalog, query, view)
        promise = _total(priors, len(catalog)) + self.keywords.coverage * _keywords_weight()
        self._candidates = keys, facts, source_of = shortlist(
            catalog, allowed, promise, meanings, max(SHORTLIST, 2 * limit)
        )
        self.keywords.lend(facts, keys[source_of])
        previous = catalog.before[keys]
        questions = previous * (catalog.asks[previous] & allowed[previous])
        two_back = catalog.before[previous] * allowed[catalog.before[previous]]
        # Each item is compared once, and `_at` says where its cosines are.
        compared = np.unique(np.concatenate([keys, facts, questions, two_back]))
        self._at = np.zeros(len(catalog), np.int32)
        self._at[compared] = np.arange(len(compared))
        self._cosines = self._compare(meanings, compared)
        likeness = Likeness(
            self._with_facts(self._cosines.best),
            self._with_facts(self._cosines.whole),
            self._with_facts(self.keywords.coverage[compared]),
            self._cosines.last[self._at[questions]],
            self._cosines.best[self._at[two_back]],
        )
        self._signals = {name: signal[keys] for name, signal in priors.items()}
        self._signals |= signals.at_a_glance(catalog, allowed, keys, likeness, self.keywords)
        self._signals["fact"] = self._with_facts(catalog.is_fact[compared].astype(np.float32))
        # With no vectors, an item that holds none of the words has nothing to speak for it.
        self._relevant = np.ones(len(keys), np.bool_) if meanings or not query.terms else likeness.keywords > 0

    def best(self, *, distinct: bool = False) -> list[Ranked]:
        """Up to `limit` results, best first. With `distinct`, words said more than once give one result."""
        keys = self._candidates.keys
        order = np.lexsort((keys, _total(self._signals, len(keys))))[::-1]
        order = order[self._relevant[order]]
        if distinct:
            order = order[np.sort(np.unique(self._shelf.catalog.wording[keys[order]], return_index=True)[1])]
        count = max(READ_CLOSELY, self._limit * 3 // 2)
        while len(results := self._read(order[:count])) < self._limit and count < len(order):
            count *= 2
        return results

    def _compare(self, meanings: Meanings | None, keys: Keys) -> Cosines:
        guess = self.keywords.coverage[keys] * _GUESSED_MEANING
        if meanings is None:
            nothing = np.zeros(len(keys), np.intp)
            return Cosines(guess, guess, guess, nothing > 0, guess[:0], nothing)
        cosines = meanings.cosines(keys)
        guess *= ~cosines.embedded
        return cosines._replace(best=cosines.best + guess, whole=cosines.whole + guess)

    def _with_facts(self, compared: Scores) -> Scores:
        """For each candidate, the highest of its own value and those of its facts."""
        keys, facts, source_of = self._candidates
        values = compared[self._at[keys]]
        np.maximum.at(values, source_of, compared[self._at[facts]])
        return values

    def _read(self, positions: Keys) -> list[Ranked]:
        keys, facts, source_of = self._candidates
        wanted = np.zeros(len(keys), np.bool_)
        wanted[positions] = True
        matches = self._matches(np.concatenate([keys[positions], facts[wanted[source_of]]]))
        positions = positions[[key in matches for key in keys[positions].tolist()]]
        if not len(positions):
            return []
        leads = [matches[key] for key in keys[positions].tolist()]
        total = int(np.count_nonzero(self._allowed))
        chosen = [(lead.reading, lead.passage) for lead in leads]
        found = {name: signal[positions] for name, signal in self._signals.items()}
        found |= signals.on_reading(self._shelf.catalog, self._query, chosen, total)
        found["keywords in one passage"] = np.array([self.keywords.in_text(p.hashes) for _, p in chosen])
        parts = np.array(list(found.values()), np.float64).T * [WEIGHTS[name] for name in found]
        totals = parts.sum(axis=1)
        drawn = _by_source(matches)
        results: dict[int, Ranked] = {}
        for i in np.lexsort((self._shelf.catalog.at[keys[positions]], totals))[::-1][: 2 * self._limit].tolist():
            reasons = {name: part for name, part in zip(found, parts[i].tolist(), strict=True) if part}
            for result in _results(shown(leads[i], drawn[leads[i].reading.item.key]), float(totals[i]), reasons):
                results.setdefault(result.match.reading.item.key, result)
        return sorted(results.values(), key=lambda result: -result.total)[: self._limit]

    def _matches(self, keys: Keys) -> dict[int, Match]:
        at = self._at[keys]
        about = zip(at.tolist(), self._cosines.best[at].tolist(), self.keywords.coverage[keys].tolist(), strict=True)
        readings = self._shelf.readings(keys.tolist())
        return {
            key: match(readings[key], meaning, coverage, self._cosines.of_passages(position), self.keywords)
            for key, (position, meaning, coverage) in zip(keys.tolist(), about, strict=True)
            if key in readings
        }


def _by_source(matches: Mapping[int, Match]) -> dict[int, list[Match]]:
    drawn = defaultdict(list)
    for fact in matches.values():
        if isinstance(fact.reading.item, Version):
            for key in {citation.message for citation in fact.reading.item.citations}:
                drawn[key].append(fact)
    return drawn


def _results(together: list[Match], total: float, reasons: Mapping[str, float]) -> Iterator[Ranked]:
    """The first has earned the total. A further fact from the same message loses what it lacks of that match."""
    first = together[0]
    yield Ranked(first, total, reasons)
    for other in together[1:]:
        lack = (other.strength - first.strength) * sum(WEIGHTS[name] for name in _MEANING)
        yield Ranked(other, total + lack, {**reasons, "another fact matches better": lack})


_MEANING = ("meaning", "whole meaning", "session meaning")


def _keywords_weight() -> float:
    return sum(weight for name, weight in WEIGHTS.items() if name.startswith("keywords"))


def _total(found: Signals, length: int) -> Scores:
    total = np.zeros(length, np.float32)
    for name, signal in found.items():
        total += np.float32(WEIGHTS[name]) * signal
    return total
