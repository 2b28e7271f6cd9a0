"""Checkpoints in Postgres, over a pool of connections that outlives a restart of the server."""

import re
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.rows import DictRow
from psycopg_pool import ConnectionPool

from factkeep.domain.errors import StorageError
from factkeep.stores.checkpointers.base import Checkpointer, Dialect, Pruner, Release, lock_key
from factkeep.stores.checkpointers.encryption import Cipher

_TRY_LOCK = "SELECT pg_try_advisory_lock(%s)"

_WAIT_SECONDS = 10
_SETUP_LOCK = int.from_bytes(b"fk-saver")
_DELETE_UNUSED_BLOBS = """
    DELETE FROM checkpoint_blobs b WHERE thread_id = ? AND (checkpoint_ns = '' OR strpos(checkpoint_ns, ':') > 0)
    AND (checkpoint_ns, channel, version) NOT IN (
        SELECT checkpoint_ns, key, value FROM checkpoints, jsonb_each_text(checkpoint -> 'channel_versions')
        WHERE thread_id = ?
    )
"""
_DIALECT = Dialect("checkpoint_writes", "metadata ->> 'run_id'", _DELETE_UNUSED_BLOBS)


def libpq_url(url: str) -> str:
    """The URL without any SQLAlchemy driver name, such as "+psycopg", which libpq does not accept."""
    return re.sub(r"^(\w+)\+\w+://", r"\1://", url)


def fetch_rows(saver: PostgresSaver, sql: str) -> list[DictRow]:
    """Runs a query on any `PostgresSaver`, whose only way to get a cursor is private."""
    with saver._cursor() as cursor:
        return cursor.execute(sql).fetchall()


class AdvisoryLocks:
    """A lock for each thread, held as Postgres advisory locks on one dedicated connection."""

    def __init__(self, connect: Callable[[], psycopg.Connection[Any]]) -> None:
        self._connect = connect
        self._connection = connect()
        self._held: set[int] = set()
        self._mutex = threading.Lock()

    def try_acquire(self, thread_id: str) -> Release | None:
        """Takes the thread's lock if it is free."""
        key = lock_key(thread_id)
        with self._mutex:
            if key in self._held:
                return None
            try:
                answer = self._connection.execute(_TRY_LOCK, [key])
            except psycopg.Error:
                # The server has restarted, or has closed a connection that was idle.
                self._connection.close()
                self._connection = self._connect()
                answer = self._connection.execute(_TRY_LOCK, [key])
            if answer.fetchone() == (True,):
                self._held.add(key)
            self._commit_if_idle()
            return (lambda: self._release(key)) if key in self._held else None

    def close(self) -> None:
        self._connection.close()

    def _release(self, key: int) -> None:
        # A connection that has failed holds no locks.
        with self._mutex, suppress(psycopg.Error):
            self._held.discard(key)
            self._connection.execute("SELECT pg_advisory_unlock(%s)", [key])
            self._commit_if_idle()

    def _commit_if_idle(self) -> None:
        """While a lock is held the transaction stays open, so that a pooler keeps us on one server session."""
        if not self._held:
            self._connection.commit()


class PostgresCheckpointer(Checkpointer, PostgresSaver):
    def __init__(self, url: str, codec: Cipher, kept: int = 0) -> None:
        url = libpq_url(url)
        self._pool = ConnectionPool(
            url,
            kwargs={"autocommit": True, "connect_timeout": _WAIT_SECONDS},
            min_size=1,
            max_size=10,
            timeout=_WAIT_SECONDS,
            # The pool doubles its pause between attempts; giving up early lets the next caller try at once.
            reconnect_timeout=_WAIT_SECONDS / 2,
            check=self._check_connection,
            open=False,
        )
        super().__init__(self._pool, codec, kept)
        # The saver's lock guards a single connection. With a pool it only makes threads queue.
        self.lock = nullcontext()  # type: ignore[assignment]
        with _as_storage_errors(), psycopg.connect(url, autocommit=True, connect_timeout=_WAIT_SECONDS) as connection:
            # Poll for the lock. Set-up runs CREATE INDEX CONCURRENTLY, which would wait for a blocked statement.
            while connection.execute("SELECT pg_try_advisory_lock(%s)", [_SETUP_LOCK]).fetchone() != (True,):
                time.sleep(0.05)
            PostgresSaver(connection).setup()  # type: ignore[arg-type]
            self._turn_locks = AdvisoryLocks(lambda: psycopg.connect(url, connect_timeout=_WAIT_SECONDS))
        self._pool.open()

    def lock_thread(self, thread_id: str) -> Release | None:
        with _as_storage_errors():
            return self._turn_locks.try_acquire(thread_id)

    def close(self) -> None:
        self._turn_locks.close()
        self._pool.close()

    @contextmanager
    def _cursor(self, *, pipeline: bool = False) -> Generator[psycopg.Cursor[DictRow], None, None]:
        with _as_storage_errors(), super()._cursor(pipeline=pipeline) as cursor:
            yield cursor

    @contextmanager
    def _pruner(self) -> Generator[Pruner, None, None]:
        with self._cursor() as cursor:

            def run(sql: str, params: Sequence[object]) -> list[Any]:
                cursor.execute(sql.replace("?", "%s"), params)
                return [next(iter(row.values())) for row in cursor] if cursor.description else []

            yield Pruner(run, _DIALECT)

    def _check_connection(self, connection: psycopg.Connection[Any]) -> None:
        try:
            ConnectionPool.check_connection(connection)
        except psycopg.OperationalError:
            # After a server restart every connection is dead. Drop them all, or the pool backs off after each one.
            self._pool.drain()
            raise


@contextmanager
def _as_storage_errors() -> Generator[None, None, None]:
    try:
        yield
    except psycopg.Error as error:
        raise StorageError(
            f"The checkpoints in Postgres failed: {str(error).strip()}. Check that the server is up "
            "and that FACTKEEP_DATABASE_URL is right, then try again."
        ) from error
