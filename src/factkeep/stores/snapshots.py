"""Whole SQLite files: copying one that is in use, vetting a copy, and putting it in place."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, Engine, NullPool, create_engine

from factkeep.domain.errors import InvalidInputError, StorageError
from factkeep.stores.ledger.index_state import forget_index
from factkeep.stores.ledger.migrations import checked_format

_BUSY_SECONDS = 120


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
            forget_index(connection)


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
