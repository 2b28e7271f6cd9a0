"""Short-term memory: LangGraph's savers, extended to work across threads and processes, both sync and async."""

from typing import cast

from factkeep.settings import Settings
from factkeep.stores.checkpointers.base import Checkpointer
from factkeep.stores.checkpointers.encryption import Cipher
from factkeep.stores.ledger.database import THREADS_FILE, Database

__all__ = ["Checkpointer", "open_checkpointer"]


def open_checkpointer(settings: Settings, codec: Cipher, db: Database) -> Checkpointer:
    """The saver in Postgres if there is a `database_url`, else in `data_dir`. The caller closes it.

    `db` is the ledger's database for the same settings. In Postgres the saver shares its connections and leases.
    """
    if settings.database_url:
        from factkeep.stores.checkpointers.postgres import PostgresCheckpointer
        from factkeep.stores.ledger.postgres import PostgresDatabase

        return PostgresCheckpointer(cast(PostgresDatabase, db), codec, settings.checkpoints_kept)

    from factkeep.stores.checkpointers.sqlite import SqliteCheckpointer

    return SqliteCheckpointer(settings.data_dir / THREADS_FILE, codec, settings.checkpoints_kept)
