"""Shortlists an owner's items, and joins each fact to the message that it was drawn from."""

from typing import NamedTuple

import numpy as np

from factkeep.recall.arrays import Keys, Mask, Scores, top
from factkeep.recall.catalog import Catalog
from factkeep.recall.meanings import Meanings

# How many of the best by keywords bring their neighbours along: an answer seldom repeats its question's words.
_WITH_NEIGHBOURS = 24


class Candidates(NamedTuple):
    """A fact is one more way to find its message, so the two are one candidate."""

    keys: Keys
    """Messages, and facts whose message is not to be seen."""
    facts: Keys
    """The facts that were drawn from those messages."""
    source_of: Keys
    """For each of `facts`, the position of its message in `keys`."""
    questions: Keys
    """For each of `keys`, the message just before it if that asks something, else 0."""

    def facts_of(self, positions: Keys) -> Keys:
        wanted = np.zeros(len(self.keys), np.bool_)
        wanted[positions] = True
        return self.facts[wanted[self.source_of]]


def shortlist(catalog: Catalog, allowed: Mask, promise: Scores, meanings: Meanings | None, count: int) -> Candidates:
    """About `count` items with the most `promise`, as many that are near in meaning, and some neighbours."""
    chosen = np.zeros(len(catalog), np.bool_)
    promise = np.where(allowed, promise, -np.inf)
    promising = top(promise, count)
    chosen[promising] = True
    leading = promising[top(promise[promising], _WITH_NEIGHBOURS)]
    following = catalog.after[leading]
    chosen[np.concatenate([catalog.before[leading], following, catalog.after[following]])] = True
    if meanings:
        near = meanings.nearest(allowed, count)
        chosen[near] = True
        chosen[catalog.after[near[catalog.asks[near]]]] = True
    found = np.flatnonzero(chosen & allowed)
    drawn = found[allowed[catalog.source[found]]]
    chosen[drawn], chosen[catalog.source[drawn]] = False, True
    chosen &= allowed
    keys, facts = np.flatnonzero(chosen), np.flatnonzero(chosen.take(catalog.source) & allowed)
    before = catalog.before[keys]
    questions = before * (catalog.asks[before] & allowed[before])
    return Candidates(keys, facts, np.searchsorted(keys, catalog.source[facts]), questions)
