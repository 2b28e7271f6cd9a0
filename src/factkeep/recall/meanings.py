"""Compares an owner's items with a query's vector: in memory, or through the vector store."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import numpy as np

from factkeep.domain.items import Owner
from factkeep.models.embedder import Vectors
from factkeep.recall.arrays import Keys, Mask
from factkeep.recall.vectors import Cosines, VectorTable, centred
from factkeep.stores.ledger.entries import Entries

Nearest: TypeAlias = Callable[[Owner, Vectors, int], list[int]]
"""The vector store: the keys of an owner's items that are nearest to a vector."""

# The store cannot filter, so it is asked for more as less is allowed, up to this.
_MOST_FROM_STORE = 2000


class Meanings(Protocol):
    def nearest(self, allowed: Mask, count: int) -> Keys:
        """About `count` of the allowed items, chosen roughly for being near."""

    def cosines(self, keys: Keys) -> Cosines:
        """How near these items are, exactly."""


class HeldMeanings:
    def __init__(self, table: VectorTable, direction: Vectors) -> None:
        self._table = table
        self._direction = direction

    def nearest(self, allowed: Mask, count: int) -> Keys:
        return self._table.nearest(self._direction, allowed, count)

    def cosines(self, keys: Keys) -> Cosines:
        return self._table.cosines(self._direction, keys)


class StoredMeanings:
    def __init__(self, entries: Entries, nearest: Nearest, owner: Owner, vector: Vectors, centre: Vectors) -> None:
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
