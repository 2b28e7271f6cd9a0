"""What is held in memory of each owner, kept in step with the ledger and within a bound on its bytes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

import numpy as np
from cachetools import LRUCache

from factkeep.domain.items import Owner
from factkeep.models.embedder import Vectors
from factkeep.recall.catalog import Catalog
from factkeep.recall.matching import AnalyzedItem
from factkeep.recall.vectors import InMemorySearch, Nearest, StoreSearch, VectorSearch, VectorTable, centred
from factkeep.stores.ledger.entries import OutlineReader

# Up to this many items, loading every vector takes less time than opening a store.
LOADS_AT_ONCE = 10_000
# The shares of the cache that one owner's readings, and the bodies that spare them a query, may take.
_READINGS_SHARE, _BODIES_SHARE = 1 / 32, 1 / 64
_BYTES_A_BODY = 150

Value = TypeVar("Value")


class UserIndex:
    """Holds the owner's catalog, their latest items, and all their vectors if those fit in `room` bytes.

    Without the vectors, the store finds the candidates. Hold `lock` around every call.
    """

    def __init__(self, entries: OutlineReader, nearest: Nearest, owner: Owner, room: int) -> None:
        self.lock = threading.Lock()
        self.owner = owner
        self.catalog = Catalog()
        self._entries = entries
        self._nearest = nearest
        self._room = room
        self.version = 0
        self._readings: LRUCache[int, AnalyzedItem] = LRUCache(room * _READINGS_SHARE, lambda item: item.nbytes)
        self._bodies: LRUCache[int, bytes] = LRUCache(room * _BODIES_SHARE, lambda body: len(body) + _BYTES_A_BODY)
        self._vectors: VectorTable | None = None
        self._vectors_version = 0
        self._vectors_fit = room > 0
        self._wants_vectors = owner.size <= LOADS_AT_ONCE

    @property
    def nbytes(self) -> int:
        text = self._readings.currsize + self._bodies.currsize
        return int(text) + self.catalog.nbytes + (self._vectors.nbytes if self._vectors else 0)

    @property
    def lacks_vectors(self) -> bool:
        """Whether there are any for `load_vectors` to read."""
        return self._wants_vectors and self._vectors_fit and self._vectors_version < self.version

    def refresh(self, owner: Owner) -> None:
        """Reads what has changed since the last time, up to `owner.version` at least."""
        if owner.version <= self.version:
            return
        oldest = owner.size - LOADS_AT_ONCE
        for page in self._entries.changed(owner, self.version):
            self.catalog.update(page)
            for entry in page:
                if self.version:
                    self._readings.pop(entry.key, None)
                    self._bodies.pop(entry.key, None)
                if entry.body and entry.key > oldest:
                    _keep(self._bodies, entry.key, entry.body)
        self.owner, self.version = owner, owner.version

    def load_vectors(self, centre: Vectors) -> None:
        room = self._room - self._room // 8 - self.catalog.nbytes
        table = self._vectors
        if table is not None:
            changed = np.flatnonzero(self.catalog.stamp > self._vectors_version).tolist()
            found = {key: data for page in self._entries.vectors(self.owner, changed) for key, data in page}
            table.put([(key, found.get(key, b"")) for key in changed])
        else:
            table = VectorTable(centre)
            for page in self._entries.vectors(self.owner):
                table.put(page)
                if table.nbytes > room:
                    break
        self._vectors_fit = table.nbytes <= room
        self._vectors, self._vectors_version = table if self._vectors_fit else None, self.version

    def meanings(self, vector: Vectors, centre: Vectors) -> VectorSearch:
        """How the owner's items compare with a query's vector."""
        if self.lacks_vectors:
            self.load_vectors(centre)
        # A large owner's vectors are loaded once a second search shows that the first was not the only one.
        self._wants_vectors = True
        if self._vectors is None:
            return StoreSearch(self._entries, self._nearest, self.owner, vector, centre)
        self._vectors.reserve(len(self.catalog))
        return InMemorySearch(self._vectors, centred(vector, centre))

    def readings(self, keys: Sequence[int]) -> dict[int, AnalyzedItem]:
        """Those of the items that are still there to be seen."""
        found = {key: self._readings[key] for key in keys if key in self._readings}
        unread = set(keys) - found.keys()
        items = [self._entries.item(self._bodies[key]) for key in unread if key in self._bodies]
        if missing := [key for key in unread if key not in self._bodies]:
            items += self._entries.items(self.owner, missing).values()
        for item in items:
            if (reading := AnalyzedItem(item)).text:
                found[item.key] = reading
                _keep(self._readings, item.key, reading)
        return {key: found[key] for key in keys if key in found}


class IndexCache:
    """Safe to share between threads. Reads of one owner take turns, and never wait for another owner's."""

    def __init__(self, entries: OutlineReader, nearest: Nearest, room: int) -> None:
        self._entries = entries
        self._nearest = nearest
        self._room = room
        self._lock = threading.Lock()
        # Each index with its size when it was last used.
        self._indexes: LRUCache[int, tuple[UserIndex, int]] = LRUCache(room, lambda held: held[1])

    @property
    def nbytes(self) -> int:
        return int(self._indexes.currsize)

    @contextmanager
    def index(self, owner: Owner) -> Iterator[UserIndex]:
        """The owner's index, up to date. One that turns out too big to keep serves only this read."""
        with self._lock:
            index = self._cached(owner.key)
            if index is None or index.owner.embedder != owner.embedder:
                index = UserIndex(self._entries, self._nearest, owner, self._room)
                self._indexes[owner.key] = (index, 0)
        try:
            with index.lock:
                index.refresh(owner)
            yield index
        except BaseException:
            # It may have been left half updated.
            self.drop(owner.key)
            raise
        with index.lock:
            size = index.nbytes
        with self._lock:
            # One that was dropped meanwhile, as by an erasure, must stay dropped.
            if self._cached(owner.key) is index:
                del self._indexes[owner.key]
                _keep(self._indexes, owner.key, (index, size))

    def drop(self, owner_key: int) -> None:
        with self._lock:
            self._indexes.pop(owner_key, None)

    def _cached(self, owner_key: int) -> UserIndex | None:
        held = self._indexes.get(owner_key)
        return held[0] if held else None


def _keep(cache: LRUCache[int, Value], key: int, value: Value) -> None:
    """cachetools raises for a value that is larger than the whole cache."""
    with suppress(ValueError):
        cache[key] = value
