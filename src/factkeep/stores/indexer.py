"""Keeps the vector store in step with the ledger.

A write never waits for the store. Each owner has a watermark, up to which the store has their changes: `sync`
raises it, and `nearest` reads whatever is past it from the ledger.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from factkeep.domain.items import Owner
from factkeep.domain.progress import Progress, unreported
from factkeep.models.embedder import Vectors
from factkeep.settings import Settings, StoreName
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.index_state import Generation, IndexState
from factkeep.stores.vectors.backends import backend_for, store_of
from factkeep.stores.vectors.feed import feed
from factkeep.stores.vectors.generations import Generations
from factkeep.stores.vectors.protocol import IndexLostError, VectorIndex
from factkeep.stores.vectors.search import Search

logger = logging.getLogger(__name__)

ABANDONED_SECONDS = 60.0
"""How long an index on another machine may make no progress before this one starts its own."""


class Indexer:
    """Safe to share between threads, and for any number of processes to have one each."""

    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._db = ledger.db
        self._settings = settings
        self._state = IndexState(ledger.db)
        self._generations = Generations(ledger, settings)
        self._search = Search(self._state, self._generations)
        self._writing = threading.Lock()
        self._closed = False
        # The settings move the index once. After that this process follows it, so no two fight over it.
        self._opening = True
        self._seen: Generation | None = None
        self._stalled: tuple[object, float] = (None, 0.0)

    @property
    def store(self) -> str:
        """The name of the store in use."""
        chosen = self._settings.store if self._opening else None
        return chosen or store_of(self._state.generation().backend)

    def nearest(self, owner: Owner, vector: Vectors, limit: int) -> list[int]:
        """The keys of the owner's closest items, best first. A store's fault costs time, not results."""
        return self._search.nearest(owner, vector, limit)

    def sync(self, *, wait: bool, progress: Progress = unreported) -> None:
        """Brings the store up to date, and rebuilds it if it is lost. Raises `StorageError` if it is away.

        Without `wait` it gives way to a sync that is under way. Work for an index that another process owns is
        left to that process.
        """
        if not self._is_stopping() and self._has_work():
            with self._sole_writer(wait=wait) as held:
                if held:
                    self._update(progress)

    def move(self, store: StoreName | None, progress: Progress) -> None:
        """Builds a new index from the ledger, in `store` or else the one in use. Searches work throughout."""
        with self._sole_writer(wait=True):
            backend = backend_for(store or self.store, self._settings)
            self._generations.retire(self._state.generation(), backend)
            self._opening = False
            self._update(progress)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Deletes the index, and keeps any process from starting the next one until the block ends."""
        with self._sole_writer(wait=True):
            generation = self._state.generation()
            if generation.name and generation.backend:
                self._generations.retire(generation, generation.backend)
            yield

    def compact(self) -> None:
        """Clears removed vectors off the disk, where the store allows it.

        If that takes a new generation, the old one is deleted here and the next sync builds its successor.
        """
        with self._sole_writer(wait=True):
            generation = self._settle()
            if generation.name is None:
                return
            try:
                index = self._catch_up(generation, unreported)
                if index and index.compact():
                    return
            except IndexLostError as error:
                logger.warning("%s", error)
            self._start_over()

    def close(self) -> None:
        """Stops a running sync after its batch, and lets go of the store."""
        self._closed = True
        with self._writing:
            self._generations.close()

    def _is_stopping(self) -> bool:
        # Chroma and LanceDB need thread pools, which Python shuts as it exits. The next process does the work.
        return self._closed or not threading.main_thread().is_alive()

    def _has_work(self) -> bool:
        generation = self._state.generation()
        return (
            generation != self._seen
            or self._search.doubt is not None
            or self._generations.is_missing(generation)
            or self._state.pending()
        )

    @contextmanager
    def _sole_writer(self, *, wait: bool) -> Iterator[bool]:
        if not self._writing.acquire(blocking=wait):
            yield False
            return
        try:
            with self._db.lock("index", wait=wait) as held:
                yield held and not self._closed
        finally:
            self._writing.release()

    def _update(self, progress: Progress) -> None:
        generation = self._settle()
        try:
            self._look_into_doubt(generation)
            if self._state.pending():
                self._catch_up(generation, progress)
        except IndexLostError as error:
            if not self._is_stopping():
                logger.warning("%s", error)
                self._catch_up(self._start_over(), progress)

    def _settle(self) -> Generation:
        """The generation to work on, once one that is unwanted, missing or abandoned has been retired."""
        generation = self._state.generation()
        if self._opening:
            backend = backend_for(self.store, self._settings)
            if backend != generation.backend:
                generation = self._generations.retire(generation, backend)
            self._opening = False
        if self._generations.is_missing(generation):
            logger.warning("The index folder is gone. It is rebuilt from the ledger.")
            generation = self._start_over()
        elif self._is_abandoned(generation):
            logger.warning("No process keeps the index up to date, so this one builds its own.")
            generation = self._start_over()
        if generation != self._seen:
            self._generations.sweep(generation)
            self._seen = generation
        return generation

    def _is_abandoned(self, generation: Generation) -> bool:
        lags = self._state.lags() if self._generations.is_elsewhere(generation) else None
        if not lags:
            return False
        position = (generation.name, lags[0].owner, lags[0].indexed)
        if position != self._stalled[0]:
            self._stalled = (position, time.monotonic())
        return time.monotonic() - self._stalled[1] >= ABANDONED_SECONDS

    def _start_over(self) -> Generation:
        generation = self._state.generation()
        return self._generations.retire(generation, backend_for(store_of(generation.backend), self._settings))

    def _look_into_doubt(self, generation: Generation) -> None:
        doubt = self._search.doubt
        if doubt and doubt.generation == generation:
            if doubt.incomplete:
                self._state.mark(generation, {doubt.partition.owner: 0})
            elif index := self._generations.open(generation):
                # With no writer at work, a second failure is no accident of timing.
                index.nearest(doubt.partition, doubt.vector, 1)
        self._search.doubt = None

    def _catch_up(self, generation: Generation, progress: Progress) -> VectorIndex | None:
        """The index after it has been fed, or None if it is not this process's to feed."""
        if not generation.width:
            return None
        if generation.name is None:
            generation = self._generations.begin(generation)
        index = self._generations.open(generation)
        if index:
            feed(self._state, generation, index, progress, self._is_stopping)
        return index
