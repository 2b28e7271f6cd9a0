"""Chroma inside this process."""

import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, cast

from filelock import FileLock, Timeout

from factkeep.models.embedder import Vectors
from factkeep.stores.vectors.chroma.allocator import returning_memory
from factkeep.stores.vectors.chroma.seal import Seal
from factkeep.stores.vectors.chroma.shards import MOST_ROWS, Shards, by_shard, client_settings, shard_of
from factkeep.stores.vectors.protocol import Entry, IndexLostError, Match, Partition, Resend

if TYPE_CHECKING:
    from chromadb.api.client import Client

# Chroma holds the interpreter throughout a write: about 4 ms, and 0.3 ms a row.
_BACKGROUND_ROWS = 32
# How long after a search the graphs stay in memory for the next.
_WARM_SECONDS = 600


class EmbeddedChroma:
    """A folder that one process owns until it closes or dies, since a second writer would corrupt it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._ownership = FileLock(folder / "owner.lock", thread_local=False)
        self._turn = threading.Lock()
        self._seal = Seal(folder)
        self._loaded: Shards | None = None
        self._warm_until = 0.0

    def open(self, *, create: bool) -> bool:
        with self._guarded():
            if create:
                self.folder.mkdir(parents=True)
                self._seal.write({})
            elif not self.folder.is_dir():
                raise FileNotFoundError("the folder is gone")
            try:
                self._ownership.acquire(blocking=False)
            except Timeout:
                return False
        # Outside the guard: a library that fails to load says nothing about the data.
        import langchain_chroma  # noqa: F401

        with self._guarded(), self._seal.broken():
            self._shards.start() if create else self._shards.check()
        return True

    def write(self, entries: Sequence[Entry], *, background: bool = False) -> None:
        rows = _BACKGROUND_ROWS if background else MOST_ROWS
        for shard, group in by_shard(entries).items():
            passing = background and time.monotonic() >= self._warm_until
            with self._guarded(), self._seal.broken(), returning_memory() if passing else nullcontext():
                self._shards.write(shard, group, rows, displacing=self._residue(shard).touch)
                if passing:
                    self._unload()

    def purge(self, owner: int) -> None:
        with self._guarded(), self._seal.broken():
            self._residue(shard_of(owner)).touch()
            self._shards.purge(owner)

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        self._warm_until = time.monotonic() + _WARM_SECONDS
        with self._guarded():
            in_memory = self._loaded and shard_of(partition.owner) in self._loaded.opened
            with nullcontext() if in_memory else self._seal.broken():
                return self._shards.nearest(partition, vector, limit)

    def tend(self, written: Sequence[Partition]) -> None:
        """Chroma keeps its own graph up to date."""

    def compact(self, resend: Resend) -> None:
        """Chroma never clears a removed vector from a collection's files, so each that holds one is begun again."""
        if not (marks := list(self.folder.glob("residue-*"))):
            return
        shards = [int(mark.name.partition("-")[2]) for mark in marks]
        with self._guarded(), self._seal.broken():
            owners = [owner for shard in shards for owner in self._shards.owners(shard)]
        resend(owners)
        with self._guarded(), self._seal.broken():
            for shard in shards:
                self._shards.drop(shard)
            self._shards.start()
            self._unload()
            self._clear_dropped()
            for mark in marks:
                mark.unlink()

    def close(self) -> None:
        with self._turn:
            self._unload()
            self._ownership.release()

    def drop(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def _shards(self) -> Shards:
        from chromadb import PersistentClient

        if not self._ownership.is_locked:
            raise OSError("it was closed")
        if not self._loaded:
            self._loaded = Shards(cast("Client", PersistentClient(self.folder, client_settings())), self.folder.name)
        return self._loaded

    def _unload(self) -> None:
        """Chroma keeps every graph that it has touched in memory until its client closes."""
        if self._loaded:
            self._loaded.client.close()
            self._loaded = None

    def _residue(self, shard: int) -> Path:
        """Marks a collection whose files hold a removed vector."""
        return self.folder / f"residue-{shard}"

    def _clear_dropped(self) -> None:
        """A dropped collection leaves its graph's folder, and its latest vectors in the catalogue's free pages."""
        with closing(sqlite3.connect(self.folder / "chroma.sqlite3")) as catalogue:
            catalogue.execute("VACUUM")
            kept = {name for (name,) in catalogue.execute("SELECT id FROM segments")}
        for graph in self.folder.iterdir():
            if graph.is_dir() and graph.name not in kept:
                shutil.rmtree(graph)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._turn:
                yield
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Chroma's Rust is not an Exception.
            raise IndexLostError.in_folder(self.folder, error) from error
