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

from factkeep.domain.errors import StorageError
from factkeep.domain.forks import BACKGROUND_WORK, OPEN_FILES, before_fork
from factkeep.domain.inputs import Progress, no_progress
from factkeep.domain.items import Owner
from factkeep.models.embedder import Vectors
from factkeep.settings import Settings, StoreName
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.index_state import Generation, IndexState, PendingWork, VectorChange
from factkeep.stores.vectors.generations import Generations
from factkeep.stores.vectors.protocol import IndexEntry, IndexLostError, Partition, VectorIndex, item_vectors
from factkeep.stores.vectors.search import Search

logger = logging.getLogger(__name__)

COMPACT_AFTER_SECONDS = 24 * 3600

SYNC_DELAY_SECONDS = 30.0
"""How long background work waits to batch changes. A store takes about as long for one vector as for twenty."""
FIRST_SYNC_DELAY_SECONDS = 5.0
"""The delay before the first sync. A command or a short script ends sooner, and never imports a store's library."""
# At exit, a smaller backlog than this is left to the next process. Importing a store's library takes two seconds, while
# a search reads this many changes from the ledger in milliseconds.
_MIN_BACKLOG_AT_EXIT = 1_000

# Large enough to spread a store's cost for each call, and small enough to stop within seconds.
_BATCH_SIZE = 2_500


class RemovalMarker:
    """A file whose age is that of the oldest removal that has not been compacted yet."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "removed"

    def record(self) -> None:
        # An index on a server has no folder. Purging it is up to the server's operator.
        with suppress(OSError):
            self._path.touch(exist_ok=False)

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    def is_overdue(self) -> bool:
        with suppress(OSError):
            return time.time() - self._path.stat().st_mtime >= COMPACT_AFTER_SECONDS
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
        self._next_sync_at = time.monotonic() + FIRST_SYNC_DELAY_SECONDS
        before_fork(self._release_store)

    @property
    def store(self) -> str:
        """The name of the store in use."""
        return self._generations.store

    def nearest(self, owner: Owner, vector: Vectors, limit: int) -> list[int]:
        """The keys of the owner's closest items, best first. If the store fails, the ledger is scanned instead."""
        with OPEN_FILES.working():
            return self._search.nearest(owner, vector, limit)

    def is_ready(self, owner: Owner) -> bool:
        """Whether `nearest` is likely to be answered by the store."""
        return self._search.is_ready(owner)

    def sync(self, *, wait: bool, progress: Progress = no_progress) -> None:
        """Brings the store up to date, and rebuilds it if it is lost. Raises `StorageError` if it is unreachable.

        Without `wait` it runs as background work: it batches changes, and returns at once if another sync is running.
        If another process owns the index, the work is left to that process.
        """
        if not self._is_stopping() and self._has_work(background=not wait):
            with self._writer_lock(wait=wait) as held:
                if held:
                    self._update(progress, background=not wait)

    def finish(self) -> None:
        """A final sync before the process exits.

        If the store is not open, a few additions are left to the next process.
        """
        self._search.wants_store = False
        if self._generations.opened(self._state.generation()) or self._state.has_backlog_or_removals(
            _MIN_BACKLOG_AT_EXIT
        ):
            self._next_sync_at = 0.0
        self.sync(wait=False)

    def move(self, store: StoreName | None, progress: Progress) -> None:
        """Builds a new index from the ledger, in `store` or else the one in use. Searches work throughout."""
        with self._writer_lock(wait=True):
            self._generations.start_over(store)
            self._update(progress, background=False)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Deletes the index, and keeps any process from starting the next one until the block ends."""
        with self._writer_lock(wait=True):
            generation = self._state.generation()
            if generation.name and generation.backend:
                self._generations.retire(generation, generation.backend)
            yield

    def compact(self) -> None:
        """Erases removed vectors from the disk, if the store can. The next sync rewrites any live ones lost with them.

        An index that is damaged, or that another process owns, is deleted entirely.
        """
        with self._writer_lock(wait=True):
            work = self._generations.reconcile()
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
        """Stops any running sync after its current batch, and closes the store."""
        self._closed = True
        with self._writing:
            self._generations.close()

    def _release_store(self) -> None:
        """Closes the store until it is next needed, so that a forked child inherits none of its files or sockets."""
        if self._writing.acquire(blocking=False):
            try:
                self._generations.release()
            finally:
                self._writing.release()

    def _is_stopping(self) -> bool:
        # Chroma and LanceDB need thread pools, which Python shuts as it exits. The next process does the work.
        return self._closed or not threading.main_thread().is_alive()

    def _has_work(self, *, background: bool) -> bool:
        work = self._state.work()
        healthy = self._generations.is_reconciled(work.generation) and not self._search.failed_query
        return not healthy or self._is_due(work, background=background)

    def _is_due(self, work: PendingWork, *, background: bool) -> bool:
        if background and time.monotonic() < self._next_sync_at:
            return False
        return work.pending or self._search.wants_store or self._removal_marker(work.generation).is_overdue()

    @contextmanager
    def _writer_lock(self, *, wait: bool) -> Iterator[bool]:
        with BACKGROUND_WORK.working():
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
            self._recheck_failed_query()
            work = self._generations.reconcile()
            if not self._is_due(work, background=background):
                return
            for_searches, self._search.wants_store = self._search.wants_store, False
            index = self._catch_up(work, progress, background=background)
            if index and for_searches and not self._is_stopping():
                self._search.preload(index, work.generation.width)
            if index and self._removal_marker(work.generation).is_overdue() and not self._is_stopping():
                self._compact(index, work.generation)
                self._catch_up(self._state.work(), progress, background=background)
        except IndexLostError as error:
            if not self._is_stopping():
                logger.warning("%s", error)
                self._catch_up(self._generations.start_over(), progress, background=background)
        except StorageError:
            # A store's library cannot finish loading once the program has begun to exit.
            if not (background and self._is_stopping()):
                raise

    def _recheck_failed_query(self) -> None:
        failed_query = self._search.failed_query
        if failed_query and failed_query.generation == self._state.generation():
            if failed_query.incomplete:
                self._resend(failed_query.generation, [failed_query.partition.owner])
            elif index := self._generations.open(failed_query.generation):
                # Retry the search. No writer is running now, so a second failure is not caused by a race.
                index.nearest(failed_query.partition, failed_query.vector, 1)
        self._search.failed_query = None

    def _removal_marker(self, generation: Generation) -> RemovalMarker:
        return RemovalMarker(self._generations.folder(generation))

    def _compact(self, index: VectorIndex, generation: Generation) -> None:
        index.compact(partial(self._resend, generation))
        self._removal_marker(generation).clear()

    def _resend(self, generation: Generation, owners: Collection[int]) -> None:
        self._state.set_watermarks(generation, dict.fromkeys(owners, 0))

    def _catch_up(self, work: PendingWork, progress: Progress, *, background: bool) -> VectorIndex | None:
        """Writes the pending work to the index and returns it. None if this process cannot write to it."""
        if not work.generation.width:
            return None
        if work.generation.name is None:
            work = work._replace(generation=self._generations.begin(work.generation))
        if index := self._generations.open(work.generation):
            self._write_pending(index, work, progress, background=background)
        self._next_sync_at = time.monotonic() + SYNC_DELAY_SECONDS
        return index

    def _write_pending(self, index: VectorIndex, work: PendingWork, progress: Progress, *, background: bool) -> None:
        for owner in work.erased:
            # The erase may have been cut short before it could compact the index.
            self._removal_marker(work.generation).record()
            index.purge(owner)
            self._state.finish_purge(owner)
        done, total = 0, sum(lag.size for lag in work.lags)
        for entries, watermarks in batches(self._state, work):
            if any(entry.vector is None for entry in entries):
                self._removal_marker(work.generation).record()
            index.write(entries, background=background)
            # Advance the watermarks only after the write. A crash in between repeats the write, which is harmless.
            self._state.set_watermarks(work.generation, watermarks)
            done += len(entries)
            progress("Indexing", min(done, total), total)
            if self._is_stopping() or (background and BACKGROUND_WORK.fork_is_waiting):
                return
        index.maintain([Partition(lag.owner, lag.size) for lag in work.lags])
        progress("Indexing", total, total)


class IndexBatch(NamedTuple):
    entries: list[IndexEntry]
    watermarks: dict[int, int]
    """The owners' watermarks that hold once the entries are written."""


def batches(state: IndexState, work: PendingWork) -> Iterator[IndexBatch]:
    changes: list[tuple[int, VectorChange]] = []
    watermarks: dict[int, int] = {}
    for lag in work.lags:
        for change in state.changes(lag, work.generation.embedder):
            if len(changes) == _BATCH_SIZE:
                # Rows of one transaction share a stamp and may span two batches, so stop the watermark short of it.
                yield IndexBatch(_entries(changes, work.generation.width), {**watermarks, lag.owner: change.stamp - 1})
                changes, watermarks = [], {}
            changes.append((lag.owner, change))
        watermarks[lag.owner] = lag.version
    if watermarks:
        yield IndexBatch(_entries(changes, work.generation.width), watermarks)


def _entries(changes: Sequence[tuple[int, VectorChange]], width: int) -> list[IndexEntry]:
    vectors = iter(item_vectors([change.data for _, change in changes if change.data], width))
    return [IndexEntry(owner, change.key, next(vectors) if change.data else None) for owner, change in changes]
