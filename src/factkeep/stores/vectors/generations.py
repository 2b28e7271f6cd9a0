"""The life of an index: begin a generation, open it, retire it."""

import logging
import secrets
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

from factkeep.domain.errors import StorageError
from factkeep.settings import Settings
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.database import make_data_dir
from factkeep.stores.ledger.index_state import Generation, IndexState
from factkeep.stores.vectors.backends import backend_for, make_index, store_of
from factkeep.stores.vectors.protocol import VectorIndex

logger = logging.getLogger(__name__)

INDEX_FOLDER = "index"
COMPACTION_SECONDS = 24 * 3600
"""How long a removed vector may stay in an index folder's files before background work clears it."""


class Generations:
    """Keeps at most one generation open. `begin`, `retire` and `sweep` need the ledger's "index" lock."""

    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._db = ledger.db
        self._state = IndexState(ledger.db)
        # Several ledgers may use one data folder, such as one in Postgres and the SQLite file that it came from.
        self._prefix = ledger.codec.digest("index", ledger.db.engine.name).hex()[:8]
        self._settings = settings
        self._root = settings.data_dir / INDEX_FOLDER
        # Names the last generation begun here. It is outside the index folder, so as to outlive it.
        self._note = settings.data_dir / f"index-{self._prefix}.txt"
        self._opening = threading.RLock()
        self._open: tuple[str | None, VectorIndex] | None = None
        self._closed = False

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
            if self._closed or not index or self.is_elsewhere(generation):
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

    def is_elsewhere(self, generation: Generation) -> bool:
        """Whether it is on a disk or a server that this process has no way to."""
        if generation.name is None:
            return False
        index = self._make(generation)
        return not index or (_has_no_folder(index) and not self._began_here(generation))

    def is_missing(self, generation: Generation) -> bool:
        """Whether its folder should be here and is not."""
        index = self._make(generation)
        return index is not None and _has_no_folder(index) and self._began_here(generation)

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
                if index:
                    index.drop()
            self._state.begin(None)
            raise
        return generation

    def retire(self, generation: Generation, backend: str) -> None:
        """Deletes it, and leaves the next one to be built in `backend`."""
        self._release()
        if index := self._make(generation):
            try:
                index.drop()
            except StorageError as error:
                logger.warning("The old index %s could not be deleted. %s", generation.name, error)
        self._state.start_over(backend)

    def sweep(self, generation: Generation) -> None:
        """Clears what is left here of earlier generations, which another machine may have retired."""
        with self._opening:
            if not self.opened(generation):
                self._release()
        for folder in self._root.glob(f"{self._prefix}_*"):
            if folder.name != generation.name:
                shutil.rmtree(folder, ignore_errors=True)

    def note_removal(self, generation: Generation) -> None:
        # An index on a server has no folder, and is its operator's to purge.
        with suppress(OSError):
            self._first_removal(generation).touch(exist_ok=False)

    def note_compaction(self, generation: Generation) -> None:
        self._first_removal(generation).unlink(missing_ok=True)

    def needs_compaction(self, generation: Generation) -> bool:
        try:
            return time.time() - self._first_removal(generation).stat().st_mtime >= COMPACTION_SECONDS
        except OSError:
            return False

    def close(self) -> None:
        self._closed = True
        self._release()

    def _release(self) -> None:
        with self._opening:
            held, self._open = self._open, None
            if held:
                held[1].close()

    def _make(self, generation: Generation) -> VectorIndex | None:
        if not generation.backend or not generation.name:
            return None
        folder = self._root / generation.name
        return self.opened(generation) or make_index(
            generation.backend, folder, generation.width, self._settings, self._db
        )

    def _first_removal(self, generation: Generation) -> Path:
        """A file whose age is that of the first removal since the last compaction, whichever process made it."""
        return self._root / str(generation.name) / "removed"

    def _began_here(self, generation: Generation) -> bool:
        # Only a ledger in Postgres can be shared by machines that do not share a folder.
        if not self._settings.database_url:
            return True
        return self._note.exists() and self._note.read_text(errors="replace") == generation.name


def _has_no_folder(index: VectorIndex) -> bool:
    return index.folder is not None and not index.folder.is_dir()
