"""What is held in memory of each owner, kept in step with the ledger and within a bound on its bytes."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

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

# Text takes many times the bytes of its outline and vectors, so only the last few owners keep theirs.
_TEXT_SHARE = 1 / 16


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
        self._readings: OrderedDict[int, AnalyzedItem] = OrderedDict()
        self._readings_bytes = 0
        self._bodies: OrderedDict[int, bytes] = OrderedDict()
        self._bodies_bytes = 0
        self._vectors: VectorTable | None = None
        self._vectors_version = 0
        self._vectors_fit = room > 0
        self._wants_vectors = owner.size <= LOADS_AT_ONCE

    @property
    def nbytes(self) -> int:
        """Apart from `text_bytes`."""
        return self.catalog.nbytes + (self._vectors.nbytes if self._vectors else 0)

    @property
    def text_bytes(self) -> int:
        return self._readings_bytes + self._bodies_bytes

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
            for entry in page if self.version else ():
                self._drop_reading(entry.key)
                self._drop_body(entry.key)
            bodies = {entry.key: entry.body for entry in page if entry.body and entry.key > oldest}
            self._bodies.update(bodies)
            self._bodies_bytes += sum(map(len, bodies.values())) + _BYTES_A_BODY * len(bodies)
            while self._bodies_bytes > self._room * _BODIES_SHARE:
                self._drop_body(next(iter(self._bodies)))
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
        unread = {key for key in keys if key not in self._readings}
        items = [self._entries.item(self._bodies[key]) for key in unread if key in self._bodies]
        if missing := [key for key in unread if key not in self._bodies]:
            items += self._entries.items(self.owner, missing).values()
        for item in items:
            if (reading := AnalyzedItem(item)).text:
                self._readings[item.key] = reading
                self._readings_bytes += reading.nbytes
        found = {key: self._readings[key] for key in keys if key in self._readings}
        for key in found:
            self._readings.move_to_end(key)
        while self._readings_bytes > self._room * _READINGS_SHARE:
            self._drop_reading(next(iter(self._readings)))
        return found

    def drop_text(self) -> None:
        self._readings.clear()
        self._bodies.clear()
        self._readings_bytes = self._bodies_bytes = 0

    def _drop_body(self, key: int) -> None:
        if body := self._bodies.pop(key, None):
            self._bodies_bytes -= len(body) + _BYTES_A_BODY

    def _drop_reading(self, key: int) -> None:
        if reading := self._readings.pop(key, None):
            self._readings_bytes -= reading.nbytes


class IndexCache:
    """Safe to share between threads. Reads of one owner take turns, and never wait for another owner's."""

    def __init__(self, entries: OutlineReader, nearest: Nearest, room: int) -> None:
        self._entries = entries
        self._nearest = nearest
        self._room = room
        self._lock = threading.Lock()
        self._indexes: OrderedDict[int, UserIndex] = OrderedDict()
        self._sizes: dict[int, int] = {}
        self._held = 0
        self._texts: dict[int, int] = {}

    @property
    def nbytes(self) -> int:
        with self._lock:
            return self._held + sum(self._texts.values())

    @contextmanager
    def index(self, owner: Owner) -> Iterator[UserIndex]:
        """The owner's index, up to date. One that turns out too big to keep serves only this read."""
        with self._lock:
            index = self._indexes.get(owner.key)
            if index is None or index.owner.embedder != owner.embedder:
                index = self._indexes[owner.key] = UserIndex(self._entries, self._nearest, owner, self._room)
            self._indexes.move_to_end(owner.key)
        try:
            with index.lock:
                index.refresh(owner)
            yield index
        except BaseException:
            # It may have been left half updated.
            self.drop(owner.key)
            raise
        with index.lock:
            sizes = index.nbytes, index.text_bytes
        self._account(index, *sizes)

    def drop(self, owner_key: int) -> None:
        with self._lock:
            self._remove(owner_key)

    def _account(self, index: UserIndex, size: int, text: int) -> None:
        key, room = index.owner.key, self._room * (1 - _TEXT_SHARE)
        with self._lock:
            if self._indexes.get(key) is not index:
                return
            self._held += size - self._sizes.get(key, 0)
            self._sizes[key] = size
            self._texts.pop(key, None)
            self._texts[key] = text
            if size > room:
                self._remove(key)
            while self._held > room:
                self._remove(next(iter(self._indexes)))
            while sum(self._texts.values()) > self._room * _TEXT_SHARE:
                self._drop_text(next(iter(self._texts)))

    def _drop_text(self, owner_key: int) -> None:
        index = self._indexes[owner_key]
        del self._texts[owner_key]
        # One that is in use is counted again when that read ends.
        if index.lock.acquire(blocking=False):
            index.drop_text()
            index.lock.release()

    def _remove(self, owner_key: int) -> None:
        self._indexes.pop(owner_key, None)
        self._texts.pop(owner_key, None)
        self._held -= self._sizes.pop(owner_key, 0)
