"""Chroma inside this process."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

from filelock import FileLock, Timeout

from factkeep.models.embedder import Vectors
from factkeep.stores.vectors.chroma.seal import Seal
from factkeep.stores.vectors.chroma.shards import Shards, apply, client_settings
from factkeep.stores.vectors.protocol import Entry, IndexLostError, Match, Partition

if TYPE_CHECKING:
    from chromadb.api.client import Client


class EmbeddedChroma:
    """A folder that one process owns until it closes or dies, since a second writer would corrupt it."""

    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = folder
        self._path = folder
        self._lock = FileLock(folder / "owner.lock", thread_local=False)
        self._seal = Seal(folder)
        # Chroma never clears a removed vector from its files. This marks a generation that holds one.
        self._residue = folder / "residue"
        self._client: Client | None = None

    def open(self, *, create: bool) -> bool:
        with self._faults():
            if create:
                self._path.mkdir(parents=True)
                self._seal.write()
            elif not self._path.is_dir():
                raise FileNotFoundError("the folder is gone")
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                return False
            self._seal.check()
        # Outside the guard: a library that fails to load says nothing about the data.
        import langchain_chroma  # noqa: F401
        from chromadb import PersistentClient

        with self._faults():
            self._client = cast("Client", PersistentClient(self._path, client_settings()))
            self._shards = Shards(self._client, self._path.name)
            self._shards.start() if create else self._shards.check()
            return True

    def write(self, entries: Sequence[Entry]) -> None:
        with self._faults(), self._seal.broken():
            for collection, batch, displaces in self._shards.changes(entries):
                if displaces:
                    self._residue.touch()
                apply(collection, batch)

    def purge(self, owner: int) -> None:
        with self._faults(), self._seal.broken():
            self._residue.touch()
            self._shards.purge(owner)

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        with self._faults():
            if self._shards.has_loaded(partition.owner):
                return self._shards.nearest(partition, vector, limit)
            self._seal.check()
            found = self._shards.nearest(partition, vector, limit)
            self._seal.wipe()
            return found

    def tend(self, written: Sequence[Partition]) -> None:
        """Chroma keeps its own graph up to date."""

    def compact(self) -> bool:
        return not self._residue.exists()

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._lock.release()

    def drop(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Chroma's Rust is not an Exception.
            raise IndexLostError(
                f"The Chroma index in {self._path} cannot be used ({error}). It is rebuilt from the ledger; "
                "if this goes on, check the folder's permissions and free space."
            ) from error
