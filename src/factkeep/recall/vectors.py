"""Vector search over an owner's passages, either in memory or through the vector store."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from factkeep.domain.items import Owner
from factkeep.models.embedder import Vectors, lengths, unit
from factkeep.recall.arrays import Keys, Mask, Scores, ensure_length, top_k
from factkeep.stores.ledger.outlines import OutlineReader
from factkeep.stores.vectors.indexer import Indexer

# The approximate search compares the sign bits of at most this many dimensions.
_MAX_SIGN_BITS = 512
# A vector this close to the centre is treated as zero. It happens with a model that embeds every text alike.
_MIN_DISTANCE_FROM_CENTRE = 0.02
# Fetch more passages than the items wanted, because several of the nearest often belong to one item.
_ROWS_PER_ITEM = 1.25

# The rows of this many items, as floats, stay in the processor's cache.
_ITEMS_A_STEP = 256

# The store cannot apply our filters, so the fewer items a read may see, the more results it asks for, up to this.
_MAX_STORE_RESULTS = 2000


class Cosines(NamedTuple):
    """The cosine similarities between some items and a query, from 0 to 1. An item with no vectors has 0."""

    best: Scores
    """The similarity of each item's closest passage."""
    whole: Scores
    last: Scores
    """The similarity of each item's last passage."""
    embedded: Mask
    passages: list[float]
    """The similarity of every passage, item after item."""
    ends: list[int]
    """Where each item's run in `passages` ends."""

    def of_passages(self, position: int) -> list[float]:
        return self.passages[self.ends[position - 1] if position else 0 : self.ends[position]]


def centred(vectors: Vectors, centre: Vectors) -> Vectors:
    """Subtracts `centre` and normalises, which puts unrelated texts near a cosine of 0 under any model."""
    moved = vectors - centre
    return unit(moved * (np.einsum("...i,...i", moved, moved) > _MIN_DISTANCE_FROM_CENTRE**2)[..., None])


class VectorTable:
    """An owner's passage vectors in memory, one int8 row each, as they are stored.

    Each row also has the sign bits of its centred form, for a fast approximate scan, and a scale and a gain. The
    centred form is `row * scale - centre * gain`.
    """

    def __init__(self, centre: Vectors) -> None:
        self._centre = centre
        self._used = 0
        self._rows = np.zeros((0, len(centre)), np.int8)
        self._scale = np.zeros(0, np.float32)
        self._gain = np.zeros(0, np.float32)
        self._item = np.zeros(0, np.intp)
        self._signs = [np.zeros(0, np.uint64) for _ in _signs(centre[None]).T]
        # The arrays above have an element for each row. Those below are indexed by item key.
        self._first = np.zeros(1, np.int32)
        self._count = np.zeros(1, np.int32)
        self._sum_length = np.zeros(1, np.float32)
        self._data_hash = np.zeros(1, np.int64)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*vars(self).values(), *self._signs) if isinstance(array, np.ndarray))

    def reserve(self, length: int) -> None:
        """Makes every key below `length` valid."""
        self._first, self._count = ensure_length(self._first, length), ensure_length(self._count, length)
        self._sum_length, self._data_hash = (
            ensure_length(self._sum_length, length),
            ensure_length(self._data_hash, length),
        )

    def put(self, packed: Sequence[tuple[int, bytes]]) -> None:
        """Sets the vectors of items.

        Empty bytes remove them. Replaced rows are unlinked, but their space is not freed.
        """
        self.reserve(max((key for key, _ in packed), default=0) + 1)
        old_hashes = self._data_hash[[key for key, _ in packed]].tolist()
        changed = {key: data for (key, data), old in zip(packed, old_hashes, strict=True) if hash(data) != old}
        keys = np.array(list(changed), np.intp)
        for key in keys[self._count[keys] > 0]:
            self._item[self._first[key] : self._first[key] + self._count[key]] = self._count[key] = 0
        self._data_hash[keys] = [hash(data) for data in changed.values()]
        new = [(key, data) for key, data in changed.items() if data]
        self._reserve_rows(self._used + sum(len(data) for _, data in new) // len(self._centre))
        for start in range(0, len(new), _ITEMS_A_STEP):
            step_keys, step_data = zip(*new[start : start + _ITEMS_A_STEP], strict=True)
            self._append(np.array(step_keys), step_data)

    def _reserve_rows(self, length: int) -> None:
        self._rows, self._item = ensure_length(self._rows, length), ensure_length(self._item, length)
        self._scale, self._gain = ensure_length(self._scale, length), ensure_length(self._gain, length)
        self._signs = [ensure_length(word, length) for word in self._signs]

    def _append(self, keys: Keys, packed: Sequence[bytes]) -> None:
        width = len(self._centre)
        raw = np.frombuffer(b"".join(packed), np.int8).reshape(-1, width)
        counts = np.array([len(data) // width for data in packed])
        starts = np.cumsum(counts) - counts
        # This does what `centred` does, but in place for speed, because a user's first search waits for it.
        rows = raw.astype(np.float32)
        to_unit = 1 / np.maximum(lengths(rows), 1e-9)
        rows *= to_unit[:, None]
        rows -= self._centre
        distance = lengths(rows)
        gain = ((distance > _MIN_DISTANCE_FROM_CENTRE) & raw.any(axis=1)) / np.maximum(
            distance, _MIN_DISTANCE_FROM_CENTRE
        )
        rows *= gain[:, None]

        new = slice(self._used, self._used + len(rows))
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
        # An item added since the mask was made is out of its range, and is clipped to the False appended here.
        agreeing *= np.append(allowed, False).take(items, mode="clip")
        rows = top_k(agreeing, int(count * _ROWS_PER_ITEM))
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
    bits = np.packbits(rows[:, :_MAX_SIGN_BITS] > 0, axis=1)
    words = np.zeros((len(rows), -(-bits.shape[1] // 8) * 8), np.uint8)
    words[:, : bits.shape[1]] = bits
    return words.view(np.uint64)


class VectorSearch(Protocol):
    def nearest(self, allowed: Mask, count: int) -> Keys:
        """About `count` of the allowed items that are nearest to the query. The search is approximate."""

    def cosines(self, keys: Keys) -> Cosines:
        """The exact similarities of these items to the query."""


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
        self, outlines: OutlineReader, indexer: Indexer, owner: Owner, vector: Vectors, centre: Vectors
    ) -> None:
        self._outlines = outlines
        self._indexer = indexer
        self._owner = owner
        self._vector = vector
        self._centre = centre

    def nearest(self, allowed: Mask, count: int) -> Keys:
        wanted = count * self._owner.size // int(np.count_nonzero(allowed))
        limit = max(min(wanted, _MAX_STORE_RESULTS), count)
        keys = np.array(self._indexer.nearest(self._owner, self._vector, limit), np.intp)
        keys = keys[keys < len(allowed)]
        return keys[allowed[keys]][:count]

    def cosines(self, keys: Keys) -> Cosines:
        table = VectorTable(self._centre)
        table.reserve(int(keys.max()) + 1)
        for page in self._outlines.vectors(self._owner, keys.tolist()):
            table.put(page)
        return table.cosines(centred(self._vector, self._centre), keys)
