"""Exact search over the ledger's own packed vectors."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from factkeep.models.embedder import Vectors, unit, unpack
from factkeep.stores.vectors.protocol import Match


def wholes(packed: Sequence[bytes], width: int) -> Vectors:
    """`whole` of each, many times as fast as calling it for each."""
    rows = unpack(b"".join(packed), width)
    if len(rows) == len(packed):
        return rows
    counts = np.array([len(data) // width for data in packed])
    starts = np.cumsum(counts) - counts
    sums = rows[starts]
    for position in range(1, counts.max()):
        longer = counts > position
        sums[longer] += rows[starts[longer] + position]
    return unit(sums)


def closest(packed: Mapping[int, bytes], vector: Vectors, limit: int) -> list[Match]:
    keys = list(packed)
    scores = wholes(list(packed.values()), len(vector)) @ vector
    return [Match(keys[row], float(scores[row])) for row in np.argsort(-scores)[:limit]]


def best(matches: Iterable[Match], limit: int) -> list[int]:
    """The keys of the highest scores, best first."""
    return [match.key for match in sorted(matches, key=lambda match: (-match.score, match.key))[:limit]]
