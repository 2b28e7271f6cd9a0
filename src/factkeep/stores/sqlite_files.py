"""Whole SQLite files: snapshots for a backup, and the fence that a move to Postgres leaves in them."""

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

_BUSY_SECONDS = 120

_MOVED = (
    "This data has moved to Postgres. Set FACTKEEP_DATABASE_URL and restart; "
    "if `factkeep migrate` was interrupted, run it again"
)


def snapshot(database: Path, copy: Path) -> None:
    """The database as of one instant, without its free pages. Writers do not wait."""
    try:
        with closing(sqlite3.connect(database, _BUSY_SECONDS)) as connection:
            connection.execute("VACUUM INTO ?", [str(copy)])
    except sqlite3.Error as error:
        raise StorageError(f"Copying {database} failed: {error}. Check that there is space for it.") from error


def make_ready(copy: Path) -> None:
    """Refuses a damaged copy, and gives a sound one back the journal mode that copying dropped."""
    try:
        with closing(sqlite3.connect(copy)) as connection:
            [(verdict,)] = connection.execute("PRAGMA integrity_check(1)")
            connection.execute("PRAGMA journal_mode=WAL")
    except sqlite3.Error as error:
        verdict = error
    if verdict != "ok":
        raise InvalidInputError(f"The backup's {copy.name} is damaged ({verdict}). Use another backup.")


def is_ledger(copy: Path) -> bool:
    """Refuses one from a newer factkeep."""
    with _engine(copy).connect() as connection:
        return checked_format(connection) > 0


def detach_index(copy: Path) -> None:
    """Keeps a ledger's copy from claiming the original's index, which may be on a server that both reach."""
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
        # Any other fault is a damaged file, which is what a restore is for.
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
    return False


def put_in_place(copy: Path, database: Path) -> None:
    """Makes `database` what `copy` is, which may be absent."""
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
    """Both files on one connection, so that one transaction holds off the writers of both."""
    try:
        with closing(sqlite3.connect(data_dir / LEDGER_FILE, _BUSY_SECONDS, isolation_level=None)) as source:
            source.execute("ATTACH ? AS threads", [str(data_dir / THREADS_FILE)])
            yield source
    except sqlite3.Error as error:
        raise StorageError(f"Reading {data_dir} failed: {error}. Run `factkeep migrate` again.") from error


@contextmanager
def closing_for_good(source: sqlite3.Connection) -> Iterator[None]:
    """Holds off all writers during the block. If it succeeds, every write from then on is refused.

    The refusal is in the files themselves, so it reaches processes that opened them long before.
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
                        f"BEFORE {action} ON \"{table}\" BEGIN SELECT RAISE(ABORT, '{_MOVED}'); END"
                    )


def has_moved(data_dir: Path) -> bool:
    """Whether the folder holds a ledger that a transfer has closed. A damaged one is for its opener to report."""
    if (data_dir / LEDGER_FILE).exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(data_dir / LEDGER_FILE)) as ledger:
            return bool(ledger.execute("SELECT 1 FROM sqlite_master WHERE name GLOB 'moved_*'").fetchall())
    return False


def refuse_if_moved(settings: Settings) -> None:
    """The old files would answer with what has since been changed, forgotten or erased."""
    if not settings.database_url and has_moved(settings.data_dir):
        raise StorageError(f"{_MOVED}.")


def left_behind(settings: Settings) -> tuple[str, ...]:
    """A reminder of the old files, for as long as they are there."""
    if not has_moved(settings.data_dir):
        return ()
    return (
        f"{settings.data_dir} still holds all data as it was at the move to Postgres, out of reach of `forget` and "
        f"`erase`. Delete {LEDGER_FILE}* and {THREADS_FILE}* there.",
    )
