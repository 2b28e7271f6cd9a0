"""Operations on whole SQLite files: backup, restore, and making them read-only after a move to Postgres."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Engine, NullPool, create_engine

from factkeep.domain.errors import InvalidInputError, StorageError
from factkeep.settings import Settings
from factkeep.stores.ledger.database import LEDGER_FILE, THREADS_FILE
from factkeep.stores.ledger.index_state import reset_index
from factkeep.stores.ledger.migrations import checked_format
from factkeep.stores.scrubber import BUSY_SECONDS

_MOVED_MESSAGE = (
    "This data has moved to Postgres. Set FACTKEEP_DATABASE_URL and restart; "
    "if `factkeep migrate` was interrupted, run it again"
)


def snapshot(database: Path, copy: Path) -> None:
    """Copies the database as of one instant, without its free pages. It does not block writers."""
    try:
        with closing(sqlite3.connect(database, BUSY_SECONDS)) as connection:
            connection.execute("VACUUM INTO ?", [str(copy)])
    except sqlite3.Error as error:
        raise StorageError(f"Copying {database} failed: {error}. Check that there is space for it.") from error


def make_ready(copy: Path) -> None:
    """Checks a copy's integrity, and restores the WAL journal mode, which copying drops."""
    try:
        with closing(sqlite3.connect(copy)) as connection:
            [(verdict,)] = connection.execute("PRAGMA integrity_check(1)")
            connection.execute("PRAGMA journal_mode=WAL")
    except sqlite3.Error as error:
        verdict = error
    if verdict != "ok":
        raise InvalidInputError(f"The backup's {copy.name} is damaged ({verdict}). Use another backup.")


def is_ledger(copy: Path) -> bool:
    """Whether the file has a ledger's tables. Raises if they are from a newer factkeep."""
    with _engine(copy).connect() as connection:
        return checked_format(connection) > 0


def detach_index(copy: Path) -> None:
    """Resets a copy's index state, so that it does not write to the original's index on a shared server."""
    with _engine(copy).begin() as connection:
        if checked_format(connection):
            reset_index(connection)


def is_in_use(database: Path) -> bool:
    """Whether any connection has it open. In WAL mode each holds a shared lock for as long as it lives."""
    if not database.exists():
        return False
    try:
        with closing(sqlite3.connect(database, timeout=1)) as connection:
            connection.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
    except sqlite3.Error as error:
        # Any other error means a damaged file, which should not block a restore.
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
    return False


def put_in_place(copy: Path, database: Path) -> None:
    """Replaces `database` with `copy`. If `copy` does not exist, deletes `database`."""
    # SQLite would replay the old file's log over the new one.
    for suffix in ("-wal", "-shm", "-journal"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)
    if copy.exists():
        copy.replace(database)
    else:
        database.unlink(missing_ok=True)


def _engine(copy: Path) -> Engine:
    return create_engine(URL.create("sqlite", database=str(copy)), poolclass=NullPool)


@contextmanager
def open_source(data_dir: Path) -> Iterator[sqlite3.Connection]:
    """Opens the ledger and the checkpoints on one connection, so that one transaction blocks the writers of both."""
    try:
        with closing(sqlite3.connect(data_dir / LEDGER_FILE, BUSY_SECONDS, isolation_level=None)) as source:
            source.execute("ATTACH ? AS threads", [str(data_dir / THREADS_FILE)])
            yield source
    except sqlite3.Error as error:
        raise StorageError(f"Reading {data_dir} failed: {error}. Run `factkeep migrate` again.") from error


@contextmanager
def make_read_only_after(source: sqlite3.Connection) -> Iterator[None]:
    """Blocks all writers during the block. If it succeeds, the files refuse every later write.

    This is done with triggers in the files, so it also applies to processes that already have them open.
    """
    source.execute("BEGIN IMMEDIATE")
    with source:
        yield
        for file in ("main", "threads"):
            tables = source.execute(f"SELECT name FROM {file}.sqlite_master WHERE type = 'table'").fetchall()
            for (table,) in tables:
                for action in () if table.startswith("sqlite_") else ("INSERT", "UPDATE", "DELETE"):
                    source.execute(
                        f'CREATE TRIGGER IF NOT EXISTS {file}."moved_{table}_{action}" '
                        f"BEFORE {action} ON \"{table}\" BEGIN SELECT RAISE(ABORT, '{_MOVED_MESSAGE}'); END"
                    )


def has_moved(data_dir: Path) -> bool:
    """Whether the folder's ledger has been moved to Postgres. False if it is damaged, which opening it will report."""
    if (data_dir / LEDGER_FILE).exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(data_dir / LEDGER_FILE)) as ledger:
            return bool(ledger.execute("SELECT 1 FROM sqlite_master WHERE name GLOB 'moved_*'").fetchall())
    return False


def refuse_if_moved(settings: Settings) -> None:
    """Raises if the data has moved, because the old files still hold things since changed, forgotten or erased."""
    if not settings.database_url and has_moved(settings.data_dir):
        raise StorageError(f"{_MOVED_MESSAGE}.")


def leftover_file_warnings(settings: Settings) -> tuple[str, ...]:
    """A reminder of the old files, for as long as they are there."""
    if not has_moved(settings.data_dir):
        return ()
    return (
        f"{settings.data_dir} still holds all data as it was at the move to Postgres, out of reach of `forget` and "
        f"`erase`. Delete {LEDGER_FILE}* and {THREADS_FILE}* there.",
    )
