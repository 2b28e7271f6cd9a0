"""The SQLite files that a transfer reads, and the fence that it leaves in them."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from factkeep.domain.errors import StorageError
from factkeep.settings import Settings
from factkeep.stores.ledger.database import LEDGER_FILE, THREADS_FILE

_BUSY_SECONDS = 120
_MOVED = (
    "This data has moved to Postgres. Set FACTKEEP_DATABASE_URL and restart; "
    "if `factkeep migrate` was interrupted, run it again"
)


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
