"""The in-memory search index of each owner, kept up to date with the ledger in a cache of bounded size."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from cachetools import LRUCache

from factkeep.domain.forks import after_fork
from factkeep.domain.items import Owner
from factkeep.models.embedder import Vectors
from factkeep.recall.catalog import Catalog
from factkeep.recall.matching import AnalyzedItem
from factkeep.recall.vectors import InMemorySearch, StoreSearch, VectorSearch, VectorTable, centred
from factkeep.stores.ledger.outlines import OutlineReader
from factkeep.stores.ledger.transaction import SMALLEST_STORED_CATALOG
from factkeep.stores.vectors.indexer import Indexer

# Loading the vectors of this many items takes about as long as one search through the vector store adds. An owner's
# are loaded once their searches have cost as much as that would, so one who searches now and then never pays for it.
ITEMS_LOADED_PER_SEARCH = 1500
# The share of the cache that one owner's analyzed items may take.
_ANALYZED_SHARE = 1 / 32

Value = TypeVar("Value")


class UserIndex:
    """Holds the owner's catalog, their latest items, and all their vectors if those fit in `max_bytes` bytes.

    If the vectors are not in memory, the vector store finds the candidates. Hold `lock` around every call.
    """

    def __init__(self, outlines: OutlineReader, indexer: Callable[[], Indexer], owner: Owner, max_bytes: int) -> None:
        self.lock = threading.Lock()
        self.owner = owner
        self.catalog = Catalog()
        self._outlines = outlines
        self._indexer = indexer
        self._max_bytes = max_bytes
        self.version = 0
        self.profile: tuple[object, list[int]] | None = None
        """The cached profile: a fingerprint of the candidate facts, and the keys that were chosen from them."""
        self._analyzed: LRUCache[int, AnalyzedItem] = LRUCache(max_bytes * _ANALYZED_SHARE, lambda item: item.nbytes)
        self._vectors: VectorTable | None = None
        self._vectors_fit = max_bytes > 0
        self._searches = 0

    @property
    def nbytes(self) -> int:
        return int(self._analyzed.currsize) + self.catalog.nbytes + (self._vectors.nbytes if self._vectors else 0)

    @property
    def needs_vectors_loaded(self) -> bool:
        """Whether `load_vectors` has vectors to read that are wanted and expected to fit."""
        if not self._vectors_fit or self._vectors is not None:
            return False
        pays = (self._searches + 1) * ITEMS_LOADED_PER_SEARCH >= self.owner.size
        # Without the store, a search would read every vector anyway.
        return pays or not self._indexer().is_ready(self.owner)

    def refresh(self, owner: Owner) -> None:
        """Reads what has changed since the last time, up to `owner.version` at least."""
        if owner.version <= self.version:
            return
        if not self.version and owner.size >= SMALLEST_STORED_CATALOG:
            self._start_from_stored(owner)
        pages = self._outlines.changed(owner, self.version, with_vectors=self._vectors is not None)
        for page in pages if self.version < owner.version else ():
            self.catalog.update(page)
            if self._vectors:
                self._put_vectors(self._vectors, [(outline.key, outline.vectors) for outline in page])
            for outline in page:
                self._analyzed.pop(outline.key, None)
        self.owner, self.version = owner, owner.version

    def _start_from_stored(self, owner: Owner) -> None:
        if not (stored := self._outlines.stored_catalog(owner)):
            return
        if catalog := Catalog.from_bytes(stored[1]):
            self.version, self.catalog = stored[0], catalog
        else:
            self._outlines.renew_catalog(owner)

    def load_vectors(self, centre: Vectors) -> None:
        """Reads all of the owner's vectors. From then on `refresh` keeps them up to date."""
        packed: list[tuple[int, bytes]] = []
        room = self._room_for_vectors
        for page in self._outlines.vectors(self.owner):
            packed += page
            if (room := room - sum(len(data) for _, data in page)) < 0:
                self._vectors_fit = False
                return
        # In one call, so that the table is sized once.
        self._put_vectors(VectorTable(centre), packed)

    def _put_vectors(self, table: VectorTable, packed: Sequence[tuple[int, bytes]]) -> None:
        """Keeps the table with these changes, if it still fits."""
        table.put(packed)
        self._vectors_fit = table.nbytes <= self._room_for_vectors
        self._vectors = table if self._vectors_fit else None

    @property
    def _room_for_vectors(self) -> int:
        return self._max_bytes - self._max_bytes // 8 - self.catalog.nbytes

    def vector_search(self, vector: Vectors, centre: Vectors) -> VectorSearch:
        """A search for `vector`, in memory if the owner's vectors are loaded and otherwise through the store."""
        if self.needs_vectors_loaded:
            self.load_vectors(centre)
        self._searches += 1
        if self._vectors is None:
            return StoreSearch(self._outlines, self._indexer(), self.owner, vector, centre)
        self._vectors.reserve(len(self.catalog))
        return InMemorySearch(self._vectors, centred(vector, centre))

    def load_items(self, keys: Sequence[int]) -> dict[int, AnalyzedItem]:
        """Loads and analyzes the items. Any that have been deleted or have no visible text are left out."""
        found = {key: self._analyzed[key] for key in keys if key in self._analyzed}
        missing = set(keys) - found.keys()
        for item in self._outlines.items(self.owner, missing).values() if missing else ():
            if (analyzed := AnalyzedItem(item)).text:
                found[item.key] = analyzed
                _put_if_fits(self._analyzed, item.key, analyzed)
        return {key: found[key] for key in keys if key in found}


class IndexCache:
    """Safe to share between threads. Reads of one owner take turns, and never wait for another owner's."""

    def __init__(self, outlines: OutlineReader, indexer: Callable[[], Indexer], max_bytes: int) -> None:
        self._outlines = outlines
        self._indexer = indexer
        self._max_bytes = max_bytes
        self._clear()
        # Another thread may have been updating an index, under its lock.
        after_fork(self._clear)

    def _clear(self) -> None:
        self._lock = threading.Lock()
        # Each value is an index and its size in bytes when it was last used.
        self._indexes: LRUCache[int, tuple[UserIndex, int]] = LRUCache(self._max_bytes, lambda cached: cached[1])

    @property
    def nbytes(self) -> int:
        return int(self._indexes.currsize)

    @contextmanager
    def index(self, owner: Owner) -> Iterator[UserIndex]:
        """The owner's index, up to date. One that turns out too big to keep serves only this read."""
        with self._lock:
            index = self._cached(owner.key)
            if index is None or index.owner.embedder != owner.embedder:
                index = UserIndex(self._outlines, self._indexer, owner, self._max_bytes)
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
            # If the index was dropped in the meantime, for example by an erasure, do not put it back.
            if self._cached(owner.key) is index:
                del self._indexes[owner.key]
                _put_if_fits(self._indexes, owner.key, (index, size))

    def drop(self, owner_key: int) -> None:
        with self._lock:
            self._indexes.pop(owner_key, None)

    def _cached(self, owner_key: int) -> UserIndex | None:
        cached = self._indexes.get(owner_key)
        return cached[0] if cached else None


def _put_if_fits(cache: LRUCache[int, Value], key: int, value: Value) -> None:
    """cachetools raises for a value that is larger than the whole cache."""
    with suppress(ValueError):
        cache[key] = value
