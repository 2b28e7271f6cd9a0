"""Checkpoints in one SQLite file that any number of threads and processes share."""

import sqlite3
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from langgraph.checkpoint.sqlite import SqliteSaver
from tenacity import Retrying, retry_if_result, stop_after_delay, wait_random

from factkeep.domain.errors import StorageError
from factkeep.stores.checkpointers.base import Checkpointer
from factkeep.stores.checkpointers.sealing import Cipher

_WAIT_SECONDS = 30


class SqliteCheckpointer(Checkpointer, SqliteSaver):
    def __init__(self, path: Path, codec: Cipher) -> None:
        self._path = path
        with self._explained():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            connection = sqlite3.connect(path, timeout=_WAIT_SECONDS, check_same_thread=False)
            super().__init__(connection, codec)
            # Switching a new file to WAL fails without waiting if another process is doing the same.
            with FileLock(path.with_suffix(".lock")):
                self.setup()
            connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        with self.lock:
            self.conn.close()

    def delete_thread(self, thread_id: str) -> None:
        """Deletes the thread, and empties the write-ahead log, which still holds its bytes."""
        super().delete_thread(thread_id)
        until_free = Retrying(
            retry=retry_if_result(bool),
            wait=wait_random(0.01, 0.05),
            stop=stop_after_delay(_WAIT_SECONDS),
            retry_error_callback=lambda _: True,
        )
        if until_free(self._log_is_busy):
            raise StorageError(
                f"The thread is deleted, but another program is reading {self._path} and keeps its old "
                "pages alive. Close that program and delete the thread again."
            )

    @contextmanager
    def cursor(self, transaction: bool = True) -> Generator[sqlite3.Cursor, None, None]:
        with self._explained(), super().cursor(transaction) as cursor:
            yield cursor

    def _log_is_busy(self) -> bool:
        with self.cursor(transaction=False) as cursor:
            return bool(cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])

    @contextmanager
    def _explained(self) -> Generator[None, None, None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StorageError(
                f"The checkpoints in {self._path} could not be used: {error}. Check that the disk has room, "
                "that the folder is writable, and that this Memory is not closed."
            ) from error
