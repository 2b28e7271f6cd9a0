"""`migrate`: to another vector store, or from SQLite to Postgres."""

from pydantic import SecretStr

from factkeep.domain.progress import Progress, unreported
from factkeep.memory.maintenance.opening import opened
from factkeep.settings import Settings, StoreName
from factkeep.stores.vectors.backends import backend_for


def migrate(
    settings: Settings,
    *,
    store: StoreName | None = None,
    database_url: str | None = None,
    progress: Progress = unreported,
) -> str:
    """Builds a new index in `store` (by default the one in use) without the embedder, and returns its name.

    With `database_url`, all that is in the data folder's SQLite files first moves to that Postgres database,
    and the files are refused from then on. After an interruption, call it again.
    """
    if database_url:
        settings = settings.model_copy(update={"database_url": SecretStr(database_url)})
        _move_to_postgres(settings, store, progress)
    with opened(settings) as (_, indexer):
        indexer.move(store, progress)
        return indexer.store


def _move_to_postgres(new: Settings, store: StoreName | None, progress: Progress) -> None:
    from factkeep.stores.transfer.run import transfer

    old = new.model_copy(update={"database_url": None, "store": None})
    # A run that was interrupted may have closed the old files already.
    with opened(old, even_moved=True) as (ledger, indexer):
        backend = backend_for(store or new.store or indexer.store, new)
        transfer(old, new, ledger.codec, backend, indexer.set_aside(), progress)
