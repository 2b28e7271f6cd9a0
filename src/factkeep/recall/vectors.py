"""The vectors of an owner's passages, in memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from factkeep.domain.items import Owner
from factkeep.models.embedder import Vectors, lengths, unit
from factkeep.recall.arrays import Keys, Mask, Scores, grown, top
from factkeep.stores.ledger.entries import OutlineReader

# The shortlist compares the signs of at most this many components.
_SIGNED = 512
# Nearer than this to the centre, a vector has no direction of its own: its model tells no texts apart.
_NO_DIRECTION = 0.02
# The nearest passages often share an item.
_ROWS_AN_ITEM = 1.25

Nearest: TypeAlias = Callable[[Owner, Vectors, int], list[int]]
"""The vector store: the keys of an owner's items that are nearest to a vector."""

# The store cannot filter, so it is asked for more as less is allowed, up to this.
_MOST_FROM_STORE = 2000


class Cosines(NamedTuple):
    """How near some items are to a query, from 0 to 1. An item with no vectors has 0."""

    best: Scores
    """Of the item's nearest passage."""
    whole: Scores
    last: Scores
    """Of its last passage."""
    embedded: Mask
    passages: list[float]
    """Of every passage, item after item."""
    ends: list[int]
    """Where each item's run in `passages` ends."""

    def of_passages(self, position: int) -> list[float]:
        return self.passages[self.ends[position - 1] if position else 0 : self.ends[position]]


def centred(vectors: Vectors, centre: Vectors) -> Vectors:
    """Unit vectors as seen from `centre`, which puts unrelated texts near a cosine of 0 under any model."""
    moved = vectors - centre
    return unit(moved * (np.einsum("...i,...i", moved, moved) > _NO_DIRECTION**2)[..., None])


class VectorTable:
    """Rows stay as they were packed. Beside each are its centred signs, for a fast scan, and two numbers.

    Centred, a row is `row * scale - centre * gain`.
    """

    def __init__(self, centre: Vectors) -> None:
        self._centre = centre
        self._used = 0
        self._rows = np.zeros((0, len(centre)), np.int8)
        self._scale = np.zeros(0, np.float32)
        self._gain = np.zeros(0, np.float32)
        self._item = np.zeros(0, np.intp)
        self._signs = [np.zeros(0, np.uint64) for _ in _signs(centre[None]).T]
        # By key.
        self._first = np.zeros(1, np.int32)
        self._count = np.zeros(1, np.int32)
        self._sum_length = np.zeros(1, np.float32)
        self._data = np.zeros(1, np.int64)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*vars(self).values(), *self._signs) if isinstance(array, np.ndarray))

    def reserve(self, length: int) -> None:
        """Makes every key below `length` valid."""
        self._first, self._count = grown(self._first, length), grown(self._count, length)
        self._sum_length, self._data = grown(self._sum_length, length), grown(self._data, length)

    def put(self, packed: Sequence[tuple[int, bytes]]) -> None:
        """Gives items new rows, or with no bytes none. Rows that are replaced stay behind, unreachable."""
        self.reserve(max((key for key, _ in packed), default=0) + 1)
        held = self._data[[key for key, _ in packed]].tolist()
        changed = {key: data for (key, data), old in zip(packed, held, strict=True) if hash(data) != old}
        keys = np.array(list(changed), np.intp)
        for key in keys[self._count[keys] > 0]:
            self._item[self._first[key] : self._first[key] + self._count[key]] = self._count[key] = 0
        self._data[keys] = [hash(data) for data in changed.values()]
        if new := {key: data for key, data in changed.items() if data}:
            self._append(np.array(list(new)), list(new.values()))

    def _append(self, keys: Keys, packed: list[bytes]) -> None:
        width = len(self._centre)
        raw = np.frombuffer(b"".join(packed), np.int8).reshape(-1, width)
        counts = np.array([len(data) // width for data in packed])
        starts = np.cumsum(counts) - counts
        # This is `centred`, in place: a user's first search waits for it.
        rows = raw.astype(np.float32)
        to_unit = 1 / np.maximum(lengths(rows), 1e-9)
        rows *= to_unit[:, None]
        rows -= self._centre
        distance = lengths(rows)
        gain = ((distance > _NO_DIRECTION) & raw.any(axis=1)) / np.maximum(distance, _NO_DIRECTION)
        rows *= gain[:, None]

        new = slice(self._used, self._used + len(rows))
        self._rows, self._item = grown(self._rows, new.stop), grown(self._item, new.stop)
        self._scale, self._gain = grown(self._scale, new.stop), grown(self._gain, new.stop)
        self._signs = [grown(word, new.stop) for word in self._signs]
        self._rows[new], self._scale[new], self._gain[new] = raw, to_unit * gain, gain
        self._item[new] = np.repeat(keys, counts)
        for word, signs in zip(self._signs, _signs(rows).T, strict=True):
            word[new] = signs
        self._first[keys], self._count[keys] = new.start + starts, counts
        self._sum_length[keys] = lengths(_sums(rows, starts, counts))
        self._used = new.stop

    def nearest(self, direction: Vectors, allowed: Mask, count: int) -> Keys:
        """About `count` allowed items that are likely to be the nearest, judged by signs alone."""
        items = self._item[: self._used]
        agreeing = np.ones(self._used, np.int16)
        for word, opposite in zip(self._signs, ~_signs(direction[None])[0], strict=True):
            agreeing += np.bitwise_count(word[: self._used] ^ opposite)
        # An item newer than the mask is clipped to the 0 at its end.
        agreeing *= np.append(allowed, False).take(items, mode="clip")
        rows = top(agreeing, int(count * _ROWS_AN_ITEM))
        return items[rows[agreeing[rows] > 0]]

    def cosines(self, direction: Vectors, keys: Keys) -> Cosines:
        counts = self._count[keys]
        ends = np.cumsum(counts)
        starts = ends - counts
        rows = np.repeat(self._first[keys] - starts, counts) + np.arange(counts.sum())
        each = np.einsum("ij,j->i", self._rows.take(rows, axis=0).astype(np.float32), direction) * self._scale[rows]
        each -= (self._centre @ direction) * self._gain[rows]
        # `reduceat` needs an element to start from, even for an item with no rows.
        padded, embedded = np.append(each, np.float32(0)), counts > 0
        whole = np.add.reduceat(padded, starts) / np.maximum(self._sum_length[keys], 1e-6)
        best, last = np.maximum.reduceat(padded, starts), padded[ends - 1]
        best, whole, last = (np.maximum(cosine, 0) * embedded for cosine in (best, whole, last))
        return Cosines(best, whole, last, embedded, each.tolist(), ends.tolist())


def _sums(rows: Vectors, starts: Keys, counts: Keys) -> Vectors:
    """The sum of each run of rows. `np.add.reduceat` takes ten times as long along this axis."""
    sums = rows[starts]
    for offset in range(1, counts.max()):
        longer = np.flatnonzero(counts > offset)
        sums[longer] += rows[starts[longer] + offset]
    return sums


def _signs(rows: Vectors) -> NDArray[np.uint64]:
    bits = np.packbits(rows[:, :_SIGNED] > 0, axis=1)
    words = np.zeros((len(rows), -(-bits.shape[1] // 8) * 8), np.uint8)
    words[:, : bits.shape[1]] = bits
    return words.view(np.uint64)


class VectorSearch(Protocol):
    def nearest(self, allowed: Mask, count: int) -> Keys:
        """About `count` of the allowed items, chosen roughly for being near."""

    def cosines(self, keys: Keys) -> Cosines:
        """How near these items are, exactly."""


class InMemorySearch:
    def __init__(self, table: VectorTable, direction: Vectors) -> None:
        self._table = table
        self._direction = direction

    def nearest(self, allowed: Mask, count: int) -> Keys:
        return self._table.nearest(self._direction, allowed, count)

    def cosines(self, keys: Keys) -> Cosines:
        return self._table.cosines(self._direction, keys)


class StoreSearch:
    def __init__(
        self, entries: OutlineReader, nearest: Nearest, owner: Owner, vector: Vectors, centre: Vectors
    ) -> None:
        self._entries = entries
        self._nearest = nearest
        self._owner = owner
        self._vector = vector
        self._centre = centre

    def nearest(self, allowed: Mask, count: int) -> Keys:
        wanted = count * self._owner.size // int(np.count_nonzero(allowed))
        keys = np.array(self._nearest(self._owner, self._vector, max(min(wanted, _MOST_FROM_STORE), count)), np.intp)
        keys = keys[keys < len(allowed)]
        return keys[allowed[keys]][:count]

    def cosines(self, keys: Keys) -> Cosines:
        table = VectorTable(self._centre)
        table.reserve(int(keys.max()) + 1)
        for page in self._entries.vectors(self._owner, keys.tolist()):
            table.put(page)
        return table.cosines(centred(self._vector, self._centre), keys)
