"""The few connections to Postgres that the ledger, the vectors and the threads share."""

import os
import selectors
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, Self

import psycopg
from psycopg import sql
from psycopg.pq import TransactionStatus
from sqlalchemy import Connection, Engine

from factkeep.domain.errors import StorageError
from factkeep.domain.forks import after_fork

IDLE_SECONDS = 10.0
_WAIT_SECONDS = 60
# A connection that answered this recently is not checked. A check lets other threads run, which is slow under load.
_FRESH_SECONDS = 0.02

_SESSION = """
    SELECT pg_backend_pid(), extract(epoch FROM current_setting('idle_session_timeout', true)::interval)::float8
"""


class Pool:
    """Opens connections as they are needed, up to `size`, and closes those that go unused.

    It cannot deadlock. Transactions may take all connections but one, and that one is lent only to callers who send
    their statements and give it back. So a thread that reads while it is in a transaction is always served.
    """

    def __init__(self, engine: Engine, size: int, search_path: str | None) -> None:
        self._engine = engine
        self._size = size
        self._search_path = search_path
        self._server_idle_seconds = float("inf")
        self._start()
        after_fork(self._leave_to_parent)

    def _start(self) -> None:
        self._slots = threading.Semaphore(self._size)
        self._transaction_slots = threading.Semaphore(self._size - 1)
        self._mutex = threading.Lock()
        self._open: dict[Connection, psycopg.Connection[Any]] = {}
        self._idle: list[tuple[Connection, float]] = []

    @contextmanager
    def borrow(self, *, transaction: bool = False) -> Iterator[Connection]:
        """A connection in autocommit mode. Without `transaction`, the caller must wait for nothing but the server."""
        with self._slot(self._transaction_slots) if transaction else nullcontext(), self._slot(self._slots):
            connection = self._take_idle() or self._connect()
            try:
                yield connection
            finally:
                self._give_back(connection)

    def close(self) -> None:
        """Closes the connections that are not in use."""
        with self._mutex:
            while self._idle:
                self._discard(self._idle.pop()[0])

    @contextmanager
    def _slot(self, slots: threading.Semaphore) -> Iterator[None]:
        if not slots.acquire(timeout=_WAIT_SECONDS):
            raise StorageError(
                f"No connection to Postgres came free in {_WAIT_SECONDS} seconds. Check that the server answers, or "
                f"raise database_connections (FACTKEEP_DATABASE_CONNECTIONS) from {self._size}."
            )
        try:
            yield
        finally:
            slots.release()

    def _take_idle(self) -> Connection | None:
        with self._mutex:
            # Leave before the server's own time-out, which could otherwise strike as a statement is on its way.
            unused_since = time.monotonic() - min(IDLE_SECONDS, self._server_idle_seconds / 2)
            while self._idle and self._idle[0][1] < unused_since:
                self._discard(self._idle.pop(0)[0])
            while self._idle:
                # Take the latest, so that the others can grow old.
                connection, used = self._idle.pop()
                if time.monotonic() - used < _FRESH_SECONDS or not _is_closing(self._open[connection]):
                    return connection
                self._discard(connection)
        return None

    def _give_back(self, connection: Connection) -> None:
        with self._mutex:
            if connection in self._open and _is_clean(self._open[connection]):
                self._idle.append((connection, time.monotonic()))
            else:
                self._discard(connection)

    def _discard(self, connection: Connection) -> None:
        if self._open.pop(connection, None) is not None:
            connection.invalidate()
            connection.close()

    def _connect(self) -> Connection:
        connection = self._engine.connect()
        with ExitStack() as on_failure:
            driver = self._open[connection] = driver_of(connection)
            on_failure.callback(self._discard, connection)
            backend, idle_seconds = connection.exec_driver_sql(_SESSION).one()
            self._server_idle_seconds = idle_seconds or float("inf")
            # A pooler makes up the process id that it gives its client. Each transaction may then run in another
            # session, which other clients use too, so nothing may be kept in a session.
            if backend != driver.info.backend_pid:
                driver.prepare_threshold = None
                if self._search_path:
                    driver.cursor_factory = _cursor_with(self._search_path)
            elif self._search_path:
                connection.exec_driver_sql("SELECT set_config('search_path', %s, false)", (self._search_path,))
            on_failure.pop_all()
        return connection

    def _leave_to_parent(self) -> None:
        # Closing a connection says goodbye to the server, so point each at nothing first.
        nothing = os.open(os.devnull, os.O_RDWR)
        for connection, driver in list(self._open.items()):
            if not driver.closed:
                os.dup2(nothing, driver.fileno(), inheritable=False)
            self._discard(connection)
        os.close(nothing)
        self._start()


def driver_of(connection: Connection) -> psycopg.Connection[Any]:
    driver: Any = connection.connection.driver_connection
    return driver  # type: ignore[no-any-return]


def _is_clean(driver: psycopg.Connection[Any]) -> bool:
    """Whether it is still connected, and in neither a transaction nor a pipeline."""
    return driver.pgconn.transaction_status == TransactionStatus.IDLE and not driver.pgconn.pipeline_status


def _is_closing(driver: psycopg.Connection[Any]) -> bool:
    """A server sends data on an idle connection only when it is closing it. This check needs no round trip."""
    with selectors.DefaultSelector() as selector:
        selector.register(driver.fileno(), selectors.EVENT_READ)
        return bool(selector.select(0))


def _cursor_with(search_path: str) -> type[psycopg.Cursor[Any]]:
    """A kind of cursor that sets the `search_path` for each transaction, in the same round trip as its start."""
    set_path = f"SELECT set_config('search_path', {sql.quote(search_path)}, true)"

    class SchemaCursor(psycopg.Cursor[Any]):
        def execute(self, query: Any, *args: Any, **options: Any) -> Self:
            if isinstance(query, str) and query.startswith("BEGIN"):
                begin, _, rest = query.partition(";")
                return super().execute(f"{begin}; {set_path}; {rest}")
            with self._in_schema():
                return super().execute(query, *args, **options)

        def executemany(self, *args: Any, **options: Any) -> None:
            with self._in_schema():
                super().executemany(*args, **options)

        @contextmanager
        def _in_schema(self) -> Iterator[None]:
            if self.connection.pgconn.transaction_status != TransactionStatus.IDLE:
                yield
                return
            # The statements of a pipeline are sent together, and are one transaction.
            with nullcontext() if self.connection.pgconn.pipeline_status else self.connection.pipeline():
                psycopg.Cursor(self.connection).execute(set_path)
                yield

    return SchemaCursor
