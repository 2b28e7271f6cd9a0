"""Which items hold which terms."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from factkeep.recall.arrays import Keys

_KEY_BITS = np.uint64(32)
_KEY = np.uint64(2**32 - 1)
# New postings are sorted among themselves, and join the rest once there are this many.
_MOST_RECENT = 4096


class Postings:
    """Pairs of a term's hash and an item's key, as sorted 64-bit numbers, so that a term's items are one slice."""

    def __init__(self) -> None:
        self._settled = self._recent = np.zeros(0, np.uint64)

    @property
    def nbytes(self) -> int:
        return self._settled.nbytes + self._recent.nbytes

    def add(self, keys: Sequence[int], terms: Sequence[bytes]) -> None:
        """Adds items that are not here yet, each with its `packed_terms`."""
        hashes = np.frombuffer(b"".join(terms), "<u4").astype(np.uint64)
        holders = np.repeat(np.array(keys, np.uint64), [len(packed) // 4 for packed in terms])
        pairs = np.sort(hashes << _KEY_BITS | holders)
        distinct = np.concatenate([pairs[:1], pairs[1:][pairs[1:] != pairs[:-1]]])
        self._recent = _merged(self._recent, distinct)
        if len(self._recent) > _MOST_RECENT:
            self._settled, self._recent = _merged(self._settled, self._recent), self._recent[:0].copy()

    def remove(self, keys: Sequence[int]) -> None:
        """Takes one pass over all postings, which only an edit or a removal calls for."""
        self._settled, self._recent = (run[~np.isin(run & _KEY, keys)] for run in (self._settled, self._recent))

    def holders(self, hashes: Sequence[int]) -> list[Keys]:
        """For each term, the items that hold it."""
        slices = [
            [run[start:end] for start, end in zip(*_bounds(run, hashes).tolist(), strict=True)]
            for run in (self._settled, self._recent)
        ]
        return [(np.concatenate(both) & _KEY).view(np.int64) for both in zip(*slices, strict=True)]

    def counts(self, hashes: Sequence[int]) -> NDArray[np.intp]:
        """For each term, how many items hold it."""
        starts, ends = _bounds(self._settled, hashes) + _bounds(self._recent, hashes)
        counts: NDArray[np.intp] = ends - starts
        return counts


def _bounds(run: NDArray[np.uint64], hashes: Sequence[int]) -> NDArray[np.intp]:
    first = np.array(hashes, np.uint64) << _KEY_BITS
    return np.searchsorted(run, np.array([first, first | _KEY]))


def _merged(one: NDArray[np.uint64], other: NDArray[np.uint64]) -> NDArray[np.uint64]:
    # The stable sort merges two sorted runs in linear time.
    return np.sort(np.concatenate([one, other]), kind="stable")
