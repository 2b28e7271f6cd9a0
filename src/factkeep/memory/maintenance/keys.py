"""`rekey`: encrypts existing data, or changes its encryption key."""

from contextlib import closing

from factkeep.domain.progress import Progress, unreported
from factkeep.memory.maintenance.opening import require_data
from factkeep.settings import Settings
from factkeep.stores.ledger import migrations
from factkeep.stores.ledger.codec import decoded_key
from factkeep.stores.ledger.database import THREADS_FILE, open_database
from factkeep.stores.ledger.keys import change_key


def rekey(settings: Settings, new_key: str, *, progress: Progress = unreported) -> None:
    """From here on only `new_key` opens the data. After an interruption, call it again with the same key."""
    from factkeep.stores.checkpointers import encrypting, open_checkpointer

    require_data(settings)
    old = decoded_key(settings.encryption_key.get_secret_value()) if settings.encryption_key else None
    with closing(open_database(settings)) as db:
        migrations.upgrade(db)
        with db.lock("maintenance", wait=True):
            codec = change_key(db, old, decoded_key(new_key), progress)
            # Opening it creates the tables, if no thread was ever saved.
            open_checkpointer(settings, codec).close()
            progress("Encrypting threads", 0, 1)
            if settings.database_url:
                with db.write() as connection:
                    encrypting.seal_postgres(connection, codec)
            else:
                encrypting.seal_sqlite(settings.data_dir / THREADS_FILE, codec)
            progress("Encrypting threads", 1, 1)
