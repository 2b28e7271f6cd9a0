"""Groups facts that are about the same thing, by their stored vectors."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from factkeep.domain.items import Version
from factkeep.gate.consolidating import setting
from factkeep.models.embedder import Vectors

# A cosine from the embedder's centre. On a dozen sample pairs with the default model, rewordings were near 0.8,
# facts about one named thing above 0.55, and unrelated facts below 0.45.
_NEAR = 0.45
_LARGEST = 12
_SEEDS_AT_ONCE = 128


def clusters(facts: Sequence[Version], vectors: Vectors, done: Collection[int]) -> Iterator[list[Version]]:
    """For each fact that is not `done` by the time its turn comes: the fact, then its nearest neighbours."""
    groups = defaultdict(list)
    for row, fact in enumerate(facts):
        groups[setting(fact)].append(row)
    for rows in groups.values():
        yield from _within([facts[row] for row in rows], vectors if len(groups) == 1 else vectors[rows], done)


def _within(facts: Sequence[Version], vectors: Vectors, done: Collection[int]) -> Iterator[list[Version]]:
    seeds = [row for row, fact in enumerate(facts) if fact.key not in done]
    for start in range(0, len(seeds), _SEEDS_AT_ONCE):
        block = seeds[start : start + _SEEDS_AT_ONCE]
        for seed, cosines in zip(block, vectors[block] @ vectors.T, strict=True):
            if facts[seed].key not in done:
                near = np.flatnonzero(cosines >= _NEAR)
                nearest = near[np.argsort(-cosines[near], kind="stable")[:_LARGEST]].tolist()
                yield [facts[row] for row in dict.fromkeys([seed, *nearest])][:_LARGEST]
