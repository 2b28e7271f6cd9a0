"""The order of a transfer: copy while others write, copy what they changed while they wait, then switch."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

import psycopg
from sqlalchemy import Connection, exists, select, update

from factkeep.domain.errors import ConfigurationError, StorageError
from factkeep.domain.progress import Progress, unreported
from factkeep.settings import Settings
from factkeep.stores.checkpointers import open_checkpointer
from factkeep.stores.ledger import migrations
from factkeep.stores.ledger.codec import Codec
from factkeep.stores.ledger.database import Database, open_database
from factkeep.stores.ledger.index_state import forget_index
from factkeep.stores.ledger.schema import documents, owners, state
from factkeep.stores.transfer.owners import TABLES, OwnerCopier
from factkeep.stores.transfer.source import closing_for_good, has_moved, open_source
from factkeep.stores.transfer.threads import ThreadCopier

_OTHER_USERS = r"""
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND strpos(query, 'factkeep_') > 0
"""


def transfer(
    old: Settings,
    new: Settings,
    codec: Codec,
    backend: str,
    without_index: AbstractContextManager[object],
    progress: Progress,
) -> None:
    """Copies `old`'s data folder to `new`'s database, where its index is to be built in `backend`.

    The copy is one Postgres transaction, so an interruption leaves nothing there. It commits after the old
    files have closed to writes, so there is never a moment when both would take one. `without_index` is
    entered for that last step.
    """
    with closing(open_database(new)) as db:
        migrations.upgrade(db)
        for settings in (old, new):
            open_checkpointer(settings, codec).close()
        with open_source(old.data_dir) as source, _exclusive(db) as (connection, target):
            if _has_arrived(source, connection, fenced=has_moved(old.data_dir)):
                return
            ledger = OwnerCopier(source, target)
            copiers = (ledger, ThreadCopier(source, target, codec))
            # The second round is short, and leaves less for the one that writers wait for.
            for report in (progress, unreported):
                for copier in copiers:
                    copier.refresh(report)
            with without_index, closing_for_good(source):
                for copier in copiers:
                    copier.refresh(unreported)
                ledger.copy_the_rest()
                connection.execute(update(state).values(store=backend))
                forget_index(connection)
        with db.read() as connection:
            connection.exec_driver_sql(f"ANALYZE {', '.join(table.name for table in TABLES)}")


@contextmanager
def _exclusive(db: Database) -> Iterator[tuple[Connection, psycopg.Cursor[Any]]]:
    """A transaction that keeps an app started too early from seeing an empty ledger, and writing to it."""
    try:
        with db.write() as connection:
            connection.exec_driver_sql(f"LOCK TABLE {', '.join(table.name for table in TABLES)}")
            driver: Any = connection.connection.driver_connection
            yield connection, driver.cursor()
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        raise StorageError(f"Copying to Postgres failed: {cause}. Run `factkeep migrate` again.") from error


def _has_arrived(source: sqlite3.Connection, target: Connection, *, fenced: bool) -> bool:
    """Whether an earlier run finished. Refuses a database that holds, or is about to hold, other data."""
    [(salt,)] = source.execute(f"SELECT salt FROM {state.name}")
    theirs = target.scalar(select(state.c.salt))
    if theirs == salt and fenced:
        return True
    if target.scalar(select(exists().select_from(owners) | exists().select_from(documents))):
        raise ConfigurationError("That database already holds factkeep data. Use an empty database.")
    if theirs and target.exec_driver_sql(_OTHER_USERS).scalar():
        raise ConfigurationError("Another factkeep process has that database open. Stop it, and try again.")
    return False
