"""The keyword index: for each term's hash, the keys of the items that contain it."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from factkeep.recall.arrays import Keys

Pairs: TypeAlias = NDArray[np.uint64]
"""Each is a term's hash above an item's key, so that sorting groups them by term."""

_KEY_BITS = np.uint64(32)
_KEY_MASK = np.uint64(2**32 - 1)
# New pairs go into a small sorted array, which is merged into the main index when it grows past this.
_MAX_RECENT_PAIRS = 16_384


class TermLists(NamedTuple):
    """The compact form. The items that have `terms[i]` are `keys[starts[i] : starts[i + 1]]`."""

    terms: NDArray[np.uint32]
    starts: NDArray[np.uint32]
    keys: NDArray[np.uint32]

    @classmethod
    def of(cls, pairs: Pairs) -> Self:
        terms = (pairs >> _KEY_BITS).astype(np.uint32)
        starts = np.flatnonzero(np.append(True, terms[1:] != terms[:-1])[: len(terms)])
        return cls(terms[starts], np.append(starts, len(pairs)).astype(np.uint32), pairs.astype(np.uint32))

    def pairs(self) -> Pairs:
        return np.repeat(self.terms.astype(np.uint64) << _KEY_BITS, np.diff(self.starts)) | self.keys

    def bounds(self, hashes: Sequence[int]) -> NDArray[np.intp]:
        """Where the keys of each term start and end."""
        wanted = np.array(hashes, np.uint32)
        places = [np.searchsorted(self.terms, wanted, side) for side in ("left", "right")]
        return self.starts[np.array(places)].astype(np.intp)


class Postings:
    def __init__(self, lists: TermLists | None = None) -> None:
        self._recent: Pairs = np.zeros(0, np.uint64)
        self._main = lists or TermLists.of(self._recent)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._main) + self._recent.nbytes

    def add(self, keys: Sequence[int], terms: Sequence[bytes]) -> None:
        """Adds items that are not here yet, each with its `packed_terms`."""
        hashes = np.frombuffer(b"".join(terms), "<u4").astype(np.uint64)
        item_keys = np.repeat(np.array(keys, np.uint64), [len(packed) // 4 for packed in terms])
        pairs = np.sort(hashes << _KEY_BITS | item_keys)
        distinct = np.concatenate([pairs[:1], pairs[1:][pairs[1:] != pairs[:-1]]])
        self._recent = _merged(self._recent, distinct)
        if len(self._recent) > _MAX_RECENT_PAIRS:
            self.compacted()

    def remove(self, keys: Sequence[int]) -> None:
        """Removes items. This scans all postings, but is needed only when an item is edited or deleted."""
        terms, starts, listed = self._main
        if len(gone := np.flatnonzero(np.isin(listed, keys, kind="table"))):
            starts = (starts - np.searchsorted(gone, starts)).astype(np.uint32)
            # A term that no item has any more must not stay behind: it may be all that was to be forgotten.
            used = starts[1:] > starts[:-1]
            self._main = TermLists(terms[used], starts[np.append(used, True)], np.delete(listed, gone))
        self._recent = self._recent[~np.isin(self._recent & _KEY_MASK, keys)]

    def compacted(self) -> TermLists:
        if len(self._recent):
            self._main, self._recent = TermLists.of(_merged(self._main.pairs(), self._recent)), self._recent[:0].copy()
        return self._main

    def items_with(self, hashes: Sequence[int]) -> list[Keys]:
        """For each term, the keys of the items that contain it."""
        bounds = zip(*self._main.bounds(hashes).tolist(), *self._recent_bounds(hashes).tolist(), strict=True)
        return [
            np.concatenate([self._main.keys[start:end], self._recent[first:last].astype(np.uint32)], dtype=np.intp)
            for start, end, first, last in bounds
        ]

    def counts(self, hashes: Sequence[int]) -> NDArray[np.intp]:
        """For each term, how many items contain it."""
        starts, ends = self._main.bounds(hashes) + self._recent_bounds(hashes)
        counts: NDArray[np.intp] = ends - starts
        return counts

    def _recent_bounds(self, hashes: Sequence[int]) -> NDArray[np.intp]:
        first = np.array(hashes, np.uint64) << _KEY_BITS
        return np.searchsorted(self._recent, np.array([first, first | _KEY_MASK]))


def _merged(one: Pairs, other: Pairs) -> Pairs:
    # The stable sort merges two sorted runs in linear time.
    return np.sort(np.concatenate([one, other]), kind="stable")
