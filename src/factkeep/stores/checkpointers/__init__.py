"""Short-term memory: LangGraph's savers, extended to work across threads and processes, both sync and async."""

from factkeep.settings import Settings
from factkeep.stores.checkpointers.base import Checkpointer
from factkeep.stores.checkpointers.encryption import Cipher
from factkeep.stores.ledger.database import THREADS_FILE, Database

__all__ = ["Checkpointer", "open_checkpointer"]


def open_checkpointer(settings: Settings, codec: Cipher, db: Database | None = None) -> Checkpointer:
    """The saver in Postgres if there is a `database_url`, else in `data_dir`. The caller closes it.

    In Postgres it shares the connections of `db`, the ledger's database, without which it cannot lock threads.
    """
    if settings.database_url:
        from factkeep.stores.checkpointers.postgres import PostgresCheckpointer
        from factkeep.stores.ledger.postgres import PostgresDatabase

        return PostgresCheckpointer(
            db if isinstance(db, PostgresDatabase) else PostgresDatabase(settings), codec, settings.checkpoints_kept
        )

    from factkeep.stores.checkpointers.sqlite import SqliteCheckpointer

    return SqliteCheckpointer(settings.data_dir / THREADS_FILE, codec, settings.checkpoints_kept)
