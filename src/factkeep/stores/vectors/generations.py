"""Creates, opens and retires generations of the vector index.

A generation is one build of the index, with a name of its own. The ledger records which one is current. A lost or
damaged index is never repaired: it is retired, and a new generation is built from the ledger.
"""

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

_DEFAULT_STORE = "chroma"
_CHROMA_SERVER = "chroma:server"


class Generations:
    """Keeps at most one generation open.

    Hold the ledger's "index" lock around `reconcile`, `begin`, `start_over` and `retire`.
    """

    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._db = ledger.db
        self._state = IndexState(ledger.db)
        self._settings = settings
        self._root = settings.data_dir / INDEX_FOLDER
        # Several ledgers may use one data folder, such as one in Postgres and the SQLite file that it came from.
        self._prefix = ledger.codec.digest("index", ledger.db.engine.name).hex()[:8]
        # Records the last generation created on this machine. It is outside the index folder, so that it survives if
        # that folder is deleted.
        self._marker_file = settings.data_dir / f"index-{self._prefix}.txt"
        self._opening = threading.RLock()
        self._open: tuple[str | None, VectorIndex] | None = None
        self._closed = False
        # The `store` setting is applied only once. After that this process uses whichever store the ledger names, so
        # that two processes with different settings do not keep moving the index.
        self._settings_applied = False
        self._reconciled: Generation | None = None
        self._last_progress: tuple[object, float] = (None, 0.0)

    @property
    def store(self) -> str:
        chosen = None if self._settings_applied else self._settings.store
        return chosen or store_of(self._state.generation().backend)

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def folder(self, generation: Generation) -> Path:
        return self._root / str(generation.name)

    def opened(self, generation: Generation) -> VectorIndex | None:
        """The index, if this process has it open already."""
        current = self._open
        return current[1] if current and current[0] == generation.name else None

    def open(self, generation: Generation, *, create: bool = False) -> VectorIndex | None:
        """Opens the index. Returns None if another process has exclusive use of it, or it is on another machine."""
        with self._opening:
            if index := self.opened(generation):
                return index
            self.release()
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

    def is_reconciled(self, generation: Generation) -> bool:
        return generation == self._reconciled and not self._is_missing(generation)

    def reconcile(self) -> PendingWork:
        """Retires the current generation if it is in the wrong store, missing or abandoned.

        Returns the pending work.
        """
        work = self._state.work()
        if not self._settings_applied and backend_for(self.store, self._settings) != work.generation.backend:
            work = self.start_over()
        elif self._is_missing(work.generation):
            logger.warning("The index folder is gone. It is rebuilt from the ledger.")
            work = self.start_over()
        elif self._is_abandoned(work):
            logger.warning("No process keeps the index up to date, so this one builds its own.")
            work = self.start_over()
        if work.generation != self._reconciled:
            self._delete_old_folders(work.generation)
        self._settings_applied, self._reconciled = True, work.generation
        return work

    def begin(self, generation: Generation) -> Generation:
        """Creates an empty generation, unless this process cannot run its store.

        It is recorded in the ledger first, so that a crash leaves no orphaned index.
        """
        name = f"{self._prefix}_{secrets.token_hex(6)}"
        index = self._make(generation._replace(name=name))
        if isinstance(index, EmbeddedChroma) and not index.can_run():
            return generation
        generation = generation._replace(name=name)
        if self._settings.database_url and index and index.folder:
            make_data_dir(self._settings.data_dir)
            try:
                self._marker_file.write_text(name)
            except OSError as error:
                raise StorageError(f"Cannot write to the data folder ({error}). Check its free space.") from error
        self._state.begin(name)
        try:
            self.open(generation, create=True)
        except StorageError:
            # Undo the record, or the next attempt would mistake an index that was never created for a lost one.
            with suppress(StorageError):
                self._drop(generation)
            self._state.begin(None)
            raise
        return generation

    def start_over(self, store: str | None = None) -> PendingWork:
        """Retires the current generation. The next is built in `store`, or by default in the one now in use."""
        self.retire(self._state.generation(), backend_for(store or self.store, self._settings))
        self._settings_applied = True
        return self._state.work()

    def retire(self, generation: Generation, backend: str) -> None:
        """Deletes the generation, and records that the next one is to be built in `backend`."""
        try:
            self._drop(generation)
        except StorageError as error:
            logger.warning("The old index %s could not be deleted. %s", generation.name, error)
        self._state.start_over(backend)

    def close(self) -> None:
        self._closed = True
        self.release()

    def release(self) -> None:
        """Closes the open index. `open` opens it again."""
        with self._opening:
            current, self._open = self._open, None
            if current:
                current[1].close()

    def _make(self, generation: Generation) -> VectorIndex | None:
        if not generation.backend or not generation.name:
            return None
        return self.opened(generation) or make_index(
            generation.backend, self.folder(generation), generation.width, self._settings, self._db
        )

    def _drop(self, generation: Generation) -> None:
        self.release()
        if index := self._make(generation):
            index.drop()

    def _delete_old_folders(self, generation: Generation) -> None:
        """Deletes the local folders of earlier generations, which another machine may have retired."""
        with self._opening:
            if not self.opened(generation):
                self.release()
        for folder in self._root.glob(f"{self._prefix}_*"):
            if folder.name != generation.name:
                shutil.rmtree(folder, ignore_errors=True)

    def _is_missing(self, generation: Generation) -> bool:
        """Whether its folder should be here and is not."""
        index = self._make(generation)
        return index is not None and _has_no_folder(index) and self._created_here(generation)

    def _is_elsewhere(self, generation: Generation) -> bool:
        """Whether the index is on a disk or a server that this process cannot reach."""
        index = self._make(generation)
        return not index or (_has_no_folder(index) and not self._created_here(generation))

    def _is_abandoned(self, work: PendingWork) -> bool:
        if not (work.lags and work.generation.name and self._is_elsewhere(work.generation)):
            return False
        position = (work.generation.name, work.lags[0].owner, work.lags[0].indexed)
        if position != self._last_progress[0]:
            self._last_progress = (position, time.monotonic())
        return time.monotonic() - self._last_progress[1] >= ABANDONED_SECONDS

    def _created_here(self, generation: Generation) -> bool:
        # Only a ledger in Postgres can be shared by machines that do not share a folder.
        if not self._settings.database_url:
            return True
        return self._marker_file.exists() and self._marker_file.read_text(errors="replace") == generation.name


def _has_no_folder(index: VectorIndex) -> bool:
    return index.folder is not None and not index.folder.is_dir()


def store_of(backend: str | None) -> str:
    return (backend or _DEFAULT_STORE).partition(":")[0]


def backend_for(store: str, settings: Settings) -> str:
    """The backend name for `store`. Raises if the settings or the installed packages do not support it."""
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
    """The index of the generation that `folder` is named after. None if the settings lack its server's URL."""
    match backend:
        case "chroma":
            return EmbeddedChroma(folder)
        case "lancedb":
            return LanceIndex(folder, width)
        case "postgres":
            return PostgresIndex(db, folder.name, width)
        case _:
            return ChromaServer(settings.chroma_url, folder.name) if settings.chroma_url else None
