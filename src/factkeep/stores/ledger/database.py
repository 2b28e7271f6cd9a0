"""Connections, transactions and cross-process locks: their interface, and how SQLite provides them."""

import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout
from sqlalchemy import (
    ARRAY,
    JSON,
    URL,
    Connection,
    Engine,
    Integer,
    Table,
    any_,
    bindparam,
    create_engine,
    event,
    func,
    select,
)
from sqlalchemy.exc import DBAPIError, SQLAlchemyError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from factkeep.domain.errors import ConfigurationError, StorageError
from factkeep.domain.forks import OPEN_FILES, after_fork, before_fork
from factkeep.settings import Settings
from factkeep.stores.scrubber import BUSY_SECONDS, Scrubber

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

LEDGER_FILE = "ledger.sqlite"
THREADS_FILE = "checkpoints.sqlite"
# A sweep reads the whole file, so in the background it may run for only this share of the time.
_MAX_SWEEP_TIME_SHARE = 0.01


def open_database(settings: Settings) -> "Database":
    if settings.database_url:
        from factkeep.stores.ledger.postgres import PostgresDatabase

        return PostgresDatabase(settings)
    return SqliteDatabase(settings.data_dir)


def make_data_dir(path: Path) -> None:
    """Creates the folder, private to its owner and ignored by git. An existing folder keeps its permissions."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(path.iterdir()):
            (path / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StorageError(f"Cannot use {path} as data_dir: {error.strerror}. Choose a writable folder.") from error


@contextmanager
def using_sqlite() -> Iterator[None]:
    """Makes a fork wait until the block ends, so that the connection can be closed first."""
    if OPEN_FILES.interrupted:
        raise ConfigurationError(
            "This process was forked in the middle of a call to a Memory, so it cannot use SQLite safely. "
            'Fork between calls, or start processes with the "spawn" method.'
        )
    with OPEN_FILES.working():
        yield


class in_values(FunctionElement[bool]):
    """Whether a column is one of the values in the parameter named "in_values"."""

    inherit_cache = True


@compiles(in_values)
def _in_list(element: in_values, compiler: SQLCompiler, **options: Any) -> str:
    (column,) = element.clauses
    if not isinstance(column.type, Integer):
        return compiler.process(column.in_(bindparam("in_values", expanding=True)), **options)
    # Making a parameter for each of some hundred keys would take longer than reading their rows.
    values = func.json_each(bindparam("in_values", type_=JSON)).table_valued("value")
    return compiler.process(column.in_(select(values.c.value)), **options)


@compiles(in_values, "postgresql")
def _in_array(element: in_values, compiler: SQLCompiler, **options: Any) -> str:
    # A list would make a new statement, to be parsed and planned, for each number of values.
    (column,) = element.clauses
    return compiler.process(column == any_(bindparam("in_values", type_=ARRAY(column.type))), **options)


class Database(ABC):
    """A connection pool with transactions and locks. Any database error is raised as a `StorageError`."""

    engine: Engine
    schema: str | None = None
    _advice: str

    def __init__(self) -> None:
        self._make_locks()
        after_fork(self._make_locks)

    def _make_locks(self) -> None:
        self._thread_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def read(self) -> AbstractContextManager[Connection]:
        """Runs single statements, each of which sees all that was committed before it.

        Use only `execute`, `exec_driver_sql`, `scalar` and `scalars`, since each may go over another connection.
        """
        return self.connect()

    @abstractmethod
    def connect(self, *, transaction: bool = False) -> AbstractContextManager[Connection]:
        """One connection, in autocommit mode. Without `transaction`, the block must only run statements on it."""

    @contextmanager
    def write(self, *, long: bool = False, owner: bytes | None = None) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends, or is undone if the block raises. They do not nest.

        A `long` one may pause between statements for longer than the server otherwise allows. With the digest of an
        `owner`, it starts once that owner's other writers have ended, so that its first statement sees all they wrote.
        """
        with self._write_lock(), self._transaction(self._begin(snapshot=False, long=long, owner=owner)) as connection:
            yield connection

    def last_statements(self, connection: Connection) -> AbstractContextManager[object]:
        """Sends a server the block's statements together with their transaction's commit. They must return no rows."""
        return nullcontext()

    def snapshot(self) -> AbstractContextManager[Connection]:
        """A connection that sees no later writes, and does not block them."""
        return self._transaction(self._begin(snapshot=True, long=True))

    @contextmanager
    def lock(self, name: str, *, wait: bool) -> Iterator[bool]:
        """Takes a lock across all threads and processes, and yields whether it was acquired.

        The lock is released if its process dies.
        """
        thread_lock = self._thread_locks[name]
        if not thread_lock.acquire(blocking=wait):
            yield False
            return
        try:
            with self._as_storage_errors(), self._process_lock(name, wait) as held:
                yield held
        finally:
            thread_lock.release()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def insert(self, table: Table) -> "sqlite.Insert | postgresql.Insert":
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""

    @abstractmethod
    def migrating(self) -> AbstractContextManager[Connection]:
        """A transaction that excludes other processes even before any table exists."""

    @abstractmethod
    def scrub(self, *, thorough: bool = False) -> None:
        """Removes deleted content from the database's files, where factkeep manages them.

        Without `thorough`, leftover copies in a large file stay until the next `sweep`.
        """

    @abstractmethod
    def sweep(self, *, now: bool) -> None:
        """Finishes the work that `scrub` deferred in any process. Without `now`, it is rate-limited."""

    @abstractmethod
    def _begin(self, *, snapshot: bool, long: bool, owner: bytes | None = None) -> str: ...

    def _commit(self, connection: Connection) -> None:
        connection.exec_driver_sql("COMMIT")

    @abstractmethod
    def _write_lock(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def _process_lock(self, name: str, wait: bool) -> AbstractContextManager[bool]: ...

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self.connect(transaction=True) as connection:
            connection.exec_driver_sql(begin)
            driver: Any = connection.connection.driver_connection
            try:
                yield connection
                self._commit(connection)
            except BaseException:
                # If the connection is lost, the server has undone the transaction, and the first error says why.
                with suppress(self.engine.dialect.loaded_dbapi.Error):
                    driver.rollback()
                raise

    @contextmanager
    def _as_storage_errors(self) -> Iterator[None]:
        try:
            yield
        except SQLAlchemyError as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
            raise StorageError(f"The ledger failed: {cause}. {self._advice}") from error


class SqliteDatabase(Database):
    def __init__(self, data_dir: Path) -> None:
        super().__init__()
        make_data_dir(data_dir)
        self._path = data_dir / LEDGER_FILE
        self._locks_dir = data_dir / "locks"
        self._advice = f"Check that {data_dir} is writable and its disk has space, then try again."
        self._next_sweep = 0.0
        self.engine = create_engine(
            URL.create("sqlite", database=str(self._path)),
            isolation_level="AUTOCOMMIT",
            connect_args={"timeout": BUSY_SECONDS},
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        event.listen(self.engine, "connect", self._configure)
        before_fork(self.close)

    def _make_locks(self) -> None:
        super()._make_locks()
        self._writer = threading.Lock()

    @contextmanager
    def connect(self, *, transaction: bool = False) -> Iterator[Connection]:
        with using_sqlite(), self._as_storage_errors(), self.engine.connect() as connection:
            yield connection

    def close(self) -> None:
        self.engine.dispose()

    @staticmethod
    def _configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")

    def insert(self, table: Table) -> "sqlite.Insert":
        from sqlalchemy.dialects.sqlite import insert

        return insert(table)

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        # Switching to WAL ignores the busy timeout, so processes that open a new file must take turns.
        with self.lock("schema", wait=True):
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            with self.write() as connection:
                yield connection

    def scrub(self, *, thorough: bool = False) -> None:
        with self._scrubber() as scrubber:
            scrubber.scrub(thorough=thorough)

    def sweep(self, *, now: bool) -> None:
        with self.read() as connection:
            pending = connection.exec_driver_sql("PRAGMA user_version").scalar()
        started = time.monotonic()
        if pending and (now or started >= self._next_sweep):
            with self._scrubber() as scrubber:
                scrubber.finish(wait=now)
            self._next_sweep = started + (time.monotonic() - started) / _MAX_SWEEP_TIME_SHARE

    @contextmanager
    def _scrubber(self) -> Iterator[Scrubber]:
        try:
            with using_sqlite():
                yield Scrubber(self._path, self._writer)
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"The ledger failed: {error}. {self._advice}") from error

    def _begin(self, *, snapshot: bool, long: bool, owner: bytes | None = None) -> str:
        return "BEGIN" if snapshot else "BEGIN IMMEDIATE"

    def _write_lock(self) -> AbstractContextManager[object]:
        # SQLite waits for its lock by sleeping and retrying. Threads of one process queue much faster on a mutex.
        return self._writer

    @contextmanager
    def _process_lock(self, name: str, wait: bool) -> Iterator[bool]:
        lock = FileLock(self._locks_dir / name)
        try:
            lock.acquire(blocking=wait, poll_interval=0.01)
        except Timeout:
            yield False
            return
        except OSError as error:
            raise StorageError(f"The ledger failed: {error.strerror}. {self._advice}") from error
        try:
            yield True
        finally:
            lock.release()
