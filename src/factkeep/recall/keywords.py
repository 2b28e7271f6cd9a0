"""How much of a query's wording each item holds."""

import math
from collections.abc import Set
from itertools import islice
from typing import NamedTuple

import numpy as np

from factkeep.recall.arrays import Keys, Mask, Scores
from factkeep.recall.catalog import Catalog
from factkeep.recall.query import Query, Term

# One bit a term.
_MOST_TERMS = 64
_MOST_BACKDROP_TERMS = 8
# All of the backdrop's words together count for this much of the question's.
_BACKDROP_SHARE = 0.5
_SOLE = 2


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
