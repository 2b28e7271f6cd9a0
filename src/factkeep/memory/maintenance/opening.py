"""Opens existing data for one maintenance job at a time."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from factkeep.domain.errors import ConfigurationError, StorageError
from factkeep.models.embedder import Embedder
from factkeep.settings import Settings
from factkeep.stores.indexer import Indexer
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.database import LEDGER_FILE
from factkeep.stores.transfer.source import refuse_if_moved


def require_data(settings: Settings, *, even_moved: bool = False) -> None:
    if not even_moved:
        refuse_if_moved(settings)
    if not settings.database_url and not (settings.data_dir / LEDGER_FILE).exists():
        raise ConfigurationError(f"There is no data in {settings.data_dir}. Name its folder with --data-dir.")


@contextmanager
def opened(
    settings: Settings, embedder: Embedder | None = None, *, even_moved: bool = False
) -> Iterator[tuple[Ledger, Indexer]]:
    require_data(settings, even_moved=even_moved)
    # An embedder loads on first use, so a job that gives none never loads one.
    with (
        closing(Ledger(settings, embedder or Embedder(settings.embeddings))) as ledger,
        closing(Indexer(ledger, settings)) as indexer,
        ledger.db.lock("maintenance", wait=False) as held,
    ):
        if not held:
            raise StorageError("Another migrate or reindex is at work on this data. Wait for it to finish.")
        yield ledger, indexer
