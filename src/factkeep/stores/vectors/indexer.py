"""Keeps the vector store in step with the ledger.

A write never waits for the store. Each owner has a watermark, up to which the store has their changes: `sync`
raises it, and `nearest` reads whatever is past it from the ledger.
"""

import logging
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from factkeep.domain.inputs import Progress, no_progress
from factkeep.domain.items import Owner
from factkeep.models.embedder import Vectors
from factkeep.settings import Settings, StoreName
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.index_state import Generation, IndexState, PendingWork, VectorChange
from factkeep.stores.vectors.generations import Generations
from factkeep.stores.vectors.protocol import IndexEntry, IndexLostError, Partition, VectorIndex, wholes
from factkeep.stores.vectors.search import Search

logger = logging.getLogger(__name__)

OVERDUE_SECONDS = 24 * 3600

GATHERING_SECONDS = 30.0
"""How long background work lets changes gather. A store takes about as long over one vector as over twenty."""
STARTING_SECONDS = 5.0
"""The same for the first changes. A command or a short script is over by then, and never loads a store's library."""
# Loading a store's library takes two seconds, and a search reads this many changes from the ledger in milliseconds.
_WORTH_FEEDING = 1_000

# Large enough to spread a store's cost for each call, and small enough to stop within seconds.
_BATCH = 2_500


class Removals:
    def __init__(self, folder: Path) -> None:
        self._first = folder / "removed"

    def note(self) -> None:
        # An index on a server has no folder, and is its operator's to purge.
        with suppress(OSError):
            self._first.touch(exist_ok=False)

    def clear(self) -> None:
        self._first.unlink(missing_ok=True)

    def are_overdue(self) -> bool:
        with suppress(OSError):
            return time.time() - self._first.stat().st_mtime >= OVERDUE_SECONDS
        return False


class Indexer:
    """Safe to share between threads, and for any number of processes to have one each."""

    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._db = ledger.db
        self._state = IndexState(ledger.db)
        self._generations = Generations(ledger, settings)
        self._search = Search(self._state, self._generations)
        self._writing = threading.Lock()
        self._closed = False
        self._gathering_until = time.monotonic() + STARTING_SECONDS

    @property
    def store(self) -> str:
        """The name of the store in use."""
        return self._generations.store

    def nearest(self, owner: Owner, vector: Vectors, limit: int) -> list[int]:
        """The keys of the owner's closest items, best first. A store's fault costs time, not results."""
        return self._search.nearest(owner, vector, limit)

    def sync(self, *, wait: bool, progress: Progress = no_progress) -> None:
        """Brings the store up to date, and rebuilds it if it is lost. Raises `StorageError` if it is away.

        Without `wait` it is background work, which lets changes gather and gives way to a sync that is under way.
        Work for an index that another process owns is left to that process.
        """
        if not self._is_stopping() and self._has_work(background=not wait):
            with self._sole_writer(wait=wait) as held:
                if held:
                    self._update(progress, background=not wait)

    def finish(self) -> None:
        """The last background work of a process. A few additions are left to the next, if the store is not open."""
        if self._generations.opened(self._state.generation()) or self._state.has_backlog_or_removals(_WORTH_FEEDING):
            self._gathering_until = 0.0
        self.sync(wait=False)

    def move(self, store: StoreName | None, progress: Progress) -> None:
        """Builds a new index from the ledger, in `store` or else the one in use. Searches work throughout."""
        with self._sole_writer(wait=True):
            self._generations.start_over(store)
            self._update(progress, background=False)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Deletes the index, and keeps any process from starting the next one until the block ends."""
        with self._sole_writer(wait=True):
            generation = self._state.generation()
            if generation.name and generation.backend:
                self._generations.retire(generation, generation.backend)
            yield

    def compact(self) -> None:
        """Clears removed vectors off the disk, where the store allows it. The next sync restores what went with them.

        An index that is another process's, or is damaged, is deleted whole.
        """
        with self._sole_writer(wait=True):
            work = self._generations.settle()
            if work.generation.name is None:
                return
            try:
                if index := self._catch_up(work, no_progress, background=False):
                    self._compact(index, work.generation)
                    return
            except IndexLostError as error:
                logger.warning("%s", error)
            self._generations.start_over()

    def close(self) -> None:
        """Stops a running sync after its batch, and lets go of the store."""
        self._closed = True
        with self._writing:
            self._generations.close()

    def _is_stopping(self) -> bool:
        # Chroma and LanceDB need thread pools, which Python shuts as it exits. The next process does the work.
        return self._closed or not threading.main_thread().is_alive()

    def _has_work(self, *, background: bool) -> bool:
        work = self._state.work()
        in_order = self._generations.is_settled(work.generation) and not self._search.doubt
        return not in_order or self._is_due(work, background=background)

    def _is_due(self, work: PendingWork, *, background: bool) -> bool:
        if background and time.monotonic() < self._gathering_until:
            return False
        return work.pending or self._removals(work.generation).are_overdue()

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

    def _update(self, progress: Progress, *, background: bool) -> None:
        try:
            self._look_into_doubt()
            work = self._generations.settle()
            if not self._is_due(work, background=background):
                return
            index = self._catch_up(work, progress, background=background)
            if index and self._removals(work.generation).are_overdue() and not self._is_stopping():
                self._compact(index, work.generation)
                self._catch_up(self._state.work(), progress, background=background)
        except IndexLostError as error:
            if not self._is_stopping():
                logger.warning("%s", error)
                self._catch_up(self._generations.start_over(), progress, background=background)

    def _look_into_doubt(self) -> None:
        doubt = self._search.doubt
        if doubt and doubt.generation == self._state.generation():
            if doubt.incomplete:
                self._resend(doubt.generation, [doubt.partition.owner])
            elif index := self._generations.open(doubt.generation):
                # With no writer at work, a second failure is no accident of timing.
                index.nearest(doubt.partition, doubt.vector, 1)
        self._search.doubt = None

    def _removals(self, generation: Generation) -> Removals:
        return Removals(self._generations.folder(generation))

    def _compact(self, index: VectorIndex, generation: Generation) -> None:
        index.compact(partial(self._resend, generation))
        self._removals(generation).clear()

    def _resend(self, generation: Generation, owners: Collection[int]) -> None:
        self._state.set_watermarks(generation, dict.fromkeys(owners, 0))

    def _catch_up(self, work: PendingWork, progress: Progress, *, background: bool) -> VectorIndex | None:
        """The index after it has been fed, or None if it is not this process's to feed."""
        if not work.generation.width:
            return None
        if work.generation.name is None:
            work = work._replace(generation=self._generations.begin(work.generation))
        if index := self._generations.open(work.generation):
            self._feed(index, work, progress, background=background)
        self._gathering_until = time.monotonic() + GATHERING_SECONDS
        return index

    def _feed(self, index: VectorIndex, work: PendingWork, progress: Progress, *, background: bool) -> None:
        for owner in work.erased:
            index.purge(owner)
            self._state.finish_purge(owner)
        done, total = 0, sum(lag.size for lag in work.lags)
        for entries, marks in batches(self._state, work):
            if any(entry.vector is None for entry in entries):
                self._removals(work.generation).note()
            index.write(entries, background=background)
            # Only after the write: a crash in between repeats it, which is harmless.
            self._state.set_watermarks(work.generation, marks)
            done += len(entries)
            progress("Indexing", min(done, total), total)
            if self._is_stopping():
                return
        index.tend([Partition(lag.owner, lag.size) for lag in work.lags])
        progress("Indexing", total, total)


class IndexBatch(NamedTuple):
    entries: list[IndexEntry]
    marks: dict[int, int]
    """The owners' watermarks that hold once the entries are written."""


def batches(state: IndexState, work: PendingWork) -> Iterator[IndexBatch]:
    changes: list[tuple[int, VectorChange]] = []
    marks: dict[int, int] = {}
    for lag in work.lags:
        for change in state.changes(lag, work.generation.embedder):
            if len(changes) == _BATCH:
                # Rows of one write share a stamp, and the batch may end among them.
                yield IndexBatch(_entries(changes, work.generation.width), {**marks, lag.owner: change.stamp - 1})
                changes, marks = [], {}
            changes.append((lag.owner, change))
        marks[lag.owner] = lag.version
    if marks:
        yield IndexBatch(_entries(changes, work.generation.width), marks)


def _entries(changes: Sequence[tuple[int, VectorChange]], width: int) -> list[IndexEntry]:
    vectors = iter(wholes([change.data for _, change in changes if change.data], width))
    return [IndexEntry(owner, change.key, next(vectors) if change.data else None) for owner, change in changes]
