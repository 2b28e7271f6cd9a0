"""The SQLite files that a transfer reads, and the fence that it leaves in them."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from factkeep.domain.errors import StorageError
from factkeep.stores.ledger.database import LEDGER_FILE, THREADS_FILE

_BUSY_SECONDS = 120
_MOVED = (
    "this data has moved to Postgres. Set FACTKEEP_DATABASE_URL and restart; "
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


def has_moved(source: sqlite3.Connection) -> bool:
    fence = source.execute("SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'moved_*'")
    return bool(fence.fetchall())
