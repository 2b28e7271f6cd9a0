"""Checkpoints in one SQLite file that any number of threads and processes share."""

import sqlite3
import threading
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from langgraph.checkpoint.sqlite import SqliteSaver

from factkeep.domain.errors import StorageError
from factkeep.domain.forks import after_fork, before_fork
from factkeep.stores.checkpointers.base import Checkpointer, Dialect, Pruner, Release, lock_key
from factkeep.stores.checkpointers.encryption import Cipher
from factkeep.stores.ledger.database import using_sqlite
from factkeep.stores.scrubber import Scrubber

_WAIT_SECONDS = 30
_DIALECT = Dialect("writes", "json_extract(CAST(metadata AS TEXT), '$.run_id')")


class SqliteCheckpointer(Checkpointer, SqliteSaver):
    def __init__(self, path: Path, codec: Cipher, kept: int = 0) -> None:
        self._path = path
        self._reconnect = self._closed = False
        with using_sqlite(), self._as_storage_errors():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            super().__init__(self._connect(), codec, kept)
            # Switching a new file to WAL fails without waiting if another process is doing the same.
            with FileLock(path.with_suffix(".lock")):
                self.setup()
            before_fork(self._disconnect)
            after_fork(self._make_lock)

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self.conn.close()

    def lock_thread(self, thread_id: str) -> Release | None:
        with self._as_storage_errors():
            return lock_file(self._path.parent / "locks", thread_id)

    def delete_thread(self, thread_id: str) -> None:
        self.delete_threads([thread_id])

    def delete_threads(self, thread_ids: Iterable[str]) -> None:
        """Deletes the threads and erases their bytes from the file. The time this takes grows with the file's size."""
        for thread_id in thread_ids:
            super().delete_thread(thread_id)
        with using_sqlite(), self._as_storage_errors():
            Scrubber(self._path, self.lock).scrub(thorough=True)

    @contextmanager
    def cursor(self, transaction: bool = True) -> Generator[sqlite3.Cursor, None, None]:
        with using_sqlite(), self._as_storage_errors():
            with self.lock:
                if self._reconnect and not self._closed:
                    self.conn, self._reconnect = self._connect(), False
            with super().cursor(transaction) as cursor:
                yield cursor

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=_WAIT_SECONDS, check_same_thread=False)
        connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL")
        return connection

    def _disconnect(self) -> None:
        if self.lock.acquire(blocking=False):
            self.conn.close()
            self._reconnect = True
            self.lock.release()

    def _make_lock(self) -> None:
        self.lock = threading.Lock()

    @contextmanager
    def _pruner(self) -> Generator[Pruner, None, None]:
        with self.cursor() as cursor:
            yield Pruner(lambda sql, params: [row[0] for row in cursor.execute(sql, params)], _DIALECT)

    @contextmanager
    def _as_storage_errors(self) -> Generator[None, None, None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StorageError(
                f"The checkpoints in {self._path} could not be used: {error}. Check that the disk has room, "
                "that the folder is writable, and that this Memory is not closed."
            ) from error


def lock_file(folder: Path, thread_id: str) -> Release | None:
    """Takes the thread's lock if it is free."""
    # Hash into a bounded number of files. Two threads that share a file merely wait for each other.
    lock = FileLock(folder / f"turn-{lock_key(thread_id) % 2**16:04x}", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock.release
