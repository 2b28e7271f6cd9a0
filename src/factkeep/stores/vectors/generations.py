"""The life of an index: which generation there should be, and beginning, opening and retiring one."""

import logging
import secrets
import shutil
import threading
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from factkeep.domain.errors import ConfigurationError, StorageError
from factkeep.settings import Settings
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.database import Database, make_data_dir
from factkeep.stores.ledger.index_state import Generation, IndexState, PendingWork
from factkeep.stores.vectors.chroma import ChromaServer
from factkeep.stores.vectors.chroma_embedded import EmbeddedChroma
from factkeep.stores.vectors.lancedb import LanceIndex
from factkeep.stores.vectors.postgres import PostgresIndex
from factkeep.stores.vectors.protocol import VectorIndex

logger = logging.getLogger(__name__)

INDEX_FOLDER = "index"
ABANDONED_SECONDS = 120.0
"""How long an index on another machine may make no progress before this one starts its own."""

_DEFAULT = "chroma"
_CHROMA_SERVER = "chroma:server"


class Generations:
    """Keeps at most one open. `settle`, `begin`, `start_over` and `retire` need the ledger's "index" lock."""

    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._db = ledger.db
        self._state = IndexState(ledger.db)
        self._settings = settings
        self._root = settings.data_dir / INDEX_FOLDER
        # Several ledgers may use one data folder, such as one in Postgres and the SQLite file that it came from.
        self._prefix = ledger.codec.digest("index", ledger.db.engine.name).hex()[:8]
        # Names the last generation begun here. It is outside the index folder, so as to outlive it.
        self._note = settings.data_dir / f"index-{self._prefix}.txt"
        self._opening = threading.RLock()
        self._open: tuple[str | None, VectorIndex] | None = None
        self._closed = False
        # The settings move the index once. After that this process follows it, so no two fight over it.
        self._following = False
        self._settled: Generation | None = None
        self._stalled: tuple[object, float] = (None, 0.0)

    @property
    def store(self) -> str:
        chosen = None if self._following else self._settings.store
        return chosen or store_of(self._state.generation().backend)

    def folder(self, generation: Generation) -> Path:
        return self._root / str(generation.name)

    def opened(self, generation: Generation) -> VectorIndex | None:
        """The index, if this process has it open already."""
        held = self._open
        return held[1] if held and held[0] == generation.name else None

    def open(self, generation: Generation, *, create: bool = False) -> VectorIndex | None:
        """The index, or None if it is another process's or another machine's."""
        with self._opening:
            if index := self.opened(generation):
                return index
            self._release()
            index = self._make(generation)
            if self._closed or not index or self._is_elsewhere(generation):
                return None
            # The process that built it may have had an extra that this one lacks.
            backend_for(store_of(generation.backend), self._settings)
            try:
                if index.open(create=create):
                    self._open = (generation.name, index)
            except (ImportError, RuntimeError) as error:
                raise StorageError(f"The vector store's library failed to load ({error}). Reinstall it.") from error
            finally:
                if not self._open:
                    index.close()
            return self.opened(generation)

    def is_settled(self, generation: Generation) -> bool:
        return generation == self._settled and not self._is_missing(generation)

    def settle(self) -> PendingWork:
        """What there is to do, once a generation that is unwanted, missing or abandoned has been retired."""
        work = self._state.work()
        if not self._following and backend_for(self.store, self._settings) != work.generation.backend:
            work = self.start_over()
        elif self._is_missing(work.generation):
            logger.warning("The index folder is gone. It is rebuilt from the ledger.")
            work = self.start_over()
        elif self._is_abandoned(work):
            logger.warning("No process keeps the index up to date, so this one builds its own.")
            work = self.start_over()
        if work.generation != self._settled:
            self._sweep(work.generation)
        self._following, self._settled = True, work.generation
        return work

    def begin(self, generation: Generation) -> Generation:
        """Starts a new, empty one. The ledger hears first, so that no crash leaves an orphan."""
        name = f"{self._prefix}_{secrets.token_hex(6)}"
        generation = generation._replace(name=name)
        index = self._make(generation)
        if self._settings.database_url and index and index.folder:
            make_data_dir(self._settings.data_dir)
            try:
                self._note.write_text(name)
            except OSError as error:
                raise StorageError(f"Cannot write to the data folder ({error}). Check its free space.") from error
        self._state.begin(name)
        try:
            self.open(generation, create=True)
        except StorageError:
            # Or the next attempt would take an index that never began for one that is lost.
            with suppress(StorageError):
                self._drop(generation)
            self._state.begin(None)
            raise
        return generation

    def start_over(self, store: str | None = None) -> PendingWork:
        """Retires the current one, for a successor in `store` or else the one in use."""
        self.retire(self._state.generation(), backend_for(store or self.store, self._settings))
        self._following = True
        return self._state.work()

    def retire(self, generation: Generation, backend: str) -> None:
        """Deletes it, and leaves the next one to be built in `backend`."""
        try:
            self._drop(generation)
        except StorageError as error:
            logger.warning("The old index %s could not be deleted. %s", generation.name, error)
        self._state.start_over(backend)

    def close(self) -> None:
        self._closed = True
        self._release()

    def _make(self, generation: Generation) -> VectorIndex | None:
        if not generation.backend or not generation.name:
            return None
        return self.opened(generation) or make_index(
            generation.backend, self.folder(generation), generation.width, self._settings, self._db
        )

    def _release(self) -> None:
        with self._opening:
            held, self._open = self._open, None
            if held:
                held[1].close()

    def _drop(self, generation: Generation) -> None:
        self._release()
        if index := self._make(generation):
            index.drop()

    def _sweep(self, generation: Generation) -> None:
        """Clears what is left here of earlier generations, which another machine may have retired."""
        with self._opening:
            if not self.opened(generation):
                self._release()
        for folder in self._root.glob(f"{self._prefix}_*"):
            if folder.name != generation.name:
                shutil.rmtree(folder, ignore_errors=True)

    def _is_missing(self, generation: Generation) -> bool:
        """Whether its folder should be here and is not."""
        index = self._make(generation)
        return index is not None and _has_no_folder(index) and self._began_here(generation)

    def _is_elsewhere(self, generation: Generation) -> bool:
        """Whether it is on a disk or a server that this process has no way to."""
        index = self._make(generation)
        return not index or (_has_no_folder(index) and not self._began_here(generation))

    def _is_abandoned(self, work: PendingWork) -> bool:
        if not (work.lags and work.generation.name and self._is_elsewhere(work.generation)):
            return False
        position = (work.generation.name, work.lags[0].owner, work.lags[0].indexed)
        if position != self._stalled[0]:
            self._stalled = (position, time.monotonic())
        return time.monotonic() - self._stalled[1] >= ABANDONED_SECONDS

    def _began_here(self, generation: Generation) -> bool:
        # Only a ledger in Postgres can be shared by machines that do not share a folder.
        if not self._settings.database_url:
            return True
        return self._note.exists() and self._note.read_text(errors="replace") == generation.name


def _has_no_folder(index: VectorIndex) -> bool:
    return index.folder is not None and not index.folder.is_dir()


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
