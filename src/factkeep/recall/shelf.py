"""What is held in memory of one owner, kept in step with the ledger."""

import threading
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from factkeep.domain.items import Owner
from factkeep.models.embedder import Vectors
from factkeep.recall.catalog import Catalog
from factkeep.recall.meanings import HeldMeanings, Meanings, Nearest, StoredMeanings
from factkeep.recall.readings import Reading
from factkeep.recall.vectors import VectorTable, centred
from factkeep.stores.ledger.entries import Entries

# Up to this many items, loading every vector takes less time than opening a store.
LOADS_AT_ONCE = 10_000
# The shares of the cache that one owner's readings, and the bodies that spare them a query, may take.
_READINGS_SHARE, _BODIES_SHARE = 1 / 32, 1 / 64
_BYTES_A_BODY = 150


class Shelf:
    """Holds the owner's catalog, their latest items, and all their vectors if those fit in `room` bytes.

    Without the vectors, the store finds the candidates. Hold `lock` around every call.
    """

    def __init__(self, entries: Entries, nearest: Nearest, owner: Owner, room: int) -> None:
        self.lock = threading.Lock()
        self.owner = owner
        self.catalog = Catalog()
        self._entries = entries
        self._nearest = nearest
        self._room = room
        self.version = 0
        self._readings: OrderedDict[int, Reading] = OrderedDict()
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

    def meanings(self, vector: Vectors, centre: Vectors) -> Meanings:
        """How the owner's items compare with a query's vector."""
        if self.lacks_vectors:
            self.load_vectors(centre)
        # A large owner's vectors are loaded once a second search shows that the first was not the only one.
        self._wants_vectors = True
        if self._vectors is None:
            return StoredMeanings(self._entries, self._nearest, self.owner, vector, centre)
        self._vectors.reserve(len(self.catalog))
        return HeldMeanings(self._vectors, centred(vector, centre))

    def readings(self, keys: Sequence[int]) -> dict[int, Reading]:
        """Those of the items that are still there to be seen."""
        unread = {key for key in keys if key not in self._readings}
        items = [self._entries.item(self._bodies[key]) for key in unread if key in self._bodies]
        if missing := [key for key in unread if key not in self._bodies]:
            items += self._entries.items(self.owner, missing).values()
        for item in items:
            if (reading := Reading(item)).text:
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
