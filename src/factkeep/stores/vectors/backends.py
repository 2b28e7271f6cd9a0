"""The one place that knows which vector stores there are.

A backend is a store's name, except that Chroma as a server is a backend apart from embedded Chroma.
"""

from importlib.util import find_spec
from pathlib import Path

from factkeep.domain.errors import ConfigurationError
from factkeep.settings import Settings
from factkeep.stores.ledger.database import Database
from factkeep.stores.vectors.chroma.embedded import EmbeddedChroma
from factkeep.stores.vectors.chroma.server import ChromaServer
from factkeep.stores.vectors.lancedb import LanceIndex
from factkeep.stores.vectors.postgres import PostgresIndex
from factkeep.stores.vectors.protocol import VectorIndex

_DEFAULT = "chroma"
_CHROMA_SERVER = "chroma:server"


def store_of(backend: str | None) -> str:
    return (backend or _DEFAULT).partition(":")[0]


def backend_for(store: str, settings: Settings) -> str:
    """Refuses a store that these settings, or this installation, cannot give."""
    if store == "lancedb" and not find_spec("lancedb"):
        raise ConfigurationError(
            'The lancedb store is an extra. Run `pip install ".[lancedb]"` in your clone of factkeep.'
        )
    if store == "postgres" and not settings.database_url:
        raise ConfigurationError(
            "The postgres store needs the ledger in Postgres too. Run `factkeep migrate --database-url URL`."
        )
    return _CHROMA_SERVER if store == "chroma" and settings.chroma_url else store


def make_index(backend: str, folder: Path, width: int, settings: Settings, db: Database) -> VectorIndex | None:
    """The generation that `folder` is named after. None if the settings do not name its server."""
    match backend:
        case "chroma":
            return EmbeddedChroma(folder)
        case "lancedb":
            return LanceIndex(folder, width)
        case "postgres":
            return PostgresIndex(db, folder.name, width)
        case _:
            return ChromaServer(settings.chroma_url, folder.name) if settings.chroma_url else None
