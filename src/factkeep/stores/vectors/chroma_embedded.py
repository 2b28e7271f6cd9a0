"""Chroma inside this process."""

import json
import os
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from filelock import FileLock, Timeout

from factkeep.models.embedder import Vectors
from factkeep.stores.vectors.chroma import MAX_ROWS_PER_CALL, Shards, by_shard, client_settings, shard_of
from factkeep.stores.vectors.protocol import IndexEntry, IndexLostError, Match, Partition, Resend

if TYPE_CHECKING:
    from chromadb.api.client import Client

# Chroma holds the GIL throughout a write, for about 4 ms plus 0.3 ms a row, so background writes are small.
_BACKGROUND_ROWS = 32
_PURGED_ROWS = 128
# How long the HNSW graphs stay in memory after a search.
_WARM_SECONDS = 600

_SAVED_MARKER = "index_metadata.pickle"
_PREALLOCATED = ("data_level0.bin", "length.bin")


class EmbeddedChroma:
    """A folder that one process owns until it closes or dies, since a second writer would corrupt it."""

    _first_process: ClassVar[int | None] = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._ownership = FileLock(folder / "owner.lock", thread_local=False)
        self._lock = threading.Lock()
        self._checksums = IndexChecksums(folder)
        self._loaded: Shards | None = None
        self._warm_until = 0.0

    @classmethod
    def can_run(cls) -> bool:
        """Chroma hangs in a process that was forked from one that had used it, because its threads are gone."""
        return cls._first_process in (None, os.getpid())

    def open(self, *, create: bool) -> bool:
        if not self.can_run():
            return False
        with self._exclusive():
            if create:
                self.folder.mkdir(parents=True)
                self._checksums.write({})
            elif not self.folder.is_dir():
                raise FileNotFoundError("the folder is gone")
            try:
                self._ownership.acquire(blocking=False)
            except Timeout:
                return False
        # Import outside `_exclusive`, which would report an import error as a lost index.
        import langchain_chroma  # noqa: F401

        with self._exclusive(), self._checksums.verify():
            self._shards.start() if create else self._shards.check()
        return True

    def write(self, entries: Sequence[IndexEntry], *, background: bool = False) -> None:
        rows = _BACKGROUND_ROWS if background else MAX_ROWS_PER_CALL
        for shard, group in by_shard(entries).items():
            with self._exclusive(), self._checksums.verify():
                self._shards.write(shard, group, rows, before_overwrite=self._dirty_marker(shard).touch)
                if background and time.monotonic() >= self._warm_until:
                    self._unload()

    def purge(self, owner: int) -> None:
        with self._exclusive(), self._checksums.verify():
            self._dirty_marker(shard_of(owner)).touch()
            ids = self._shards.ids_of(owner)
        for start in range(0, len(ids), _PURGED_ROWS):
            started = time.monotonic()
            with self._exclusive(), self._checksums.verify():
                self._shards.remove(owner, ids[start : start + _PURGED_ROWS])
            # Leave the interpreter to other users' turns for half of the time.
            time.sleep(time.monotonic() - started)

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        self._warm_until = time.monotonic() + _WARM_SECONDS
        with self._exclusive():
            in_memory = self._loaded and shard_of(partition.owner) in self._loaded.opened
            with nullcontext() if in_memory else self._checksums.verify():
                return self._shards.nearest(partition, vector, limit)

    def maintain(self, written: Sequence[Partition]) -> None:
        """Does nothing, because Chroma maintains its own index."""

    def compact(self, resend: Resend) -> None:
        """Rebuilds each collection that has had a removal, because Chroma never erases a vector from its files."""
        if not (markers := list(self.folder.glob("residue-*"))):
            return
        shards = [int(marker.name.partition("-")[2]) for marker in markers]
        with self._exclusive(), self._checksums.verify():
            owners = [owner for shard in shards for owner in self._shards.owners(shard)]
        resend(owners)
        with self._exclusive(), self._checksums.verify():
            for shard in shards:
                self._shards.drop(shard)
            self._shards.start()
            self._unload()
            self._erase_dropped_files()
            for marker in markers:
                marker.unlink()

    def close(self) -> None:
        with self._lock:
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
            EmbeddedChroma._first_process = os.getpid()
            self._loaded = Shards(cast("Client", PersistentClient(self.folder, client_settings())), self.folder.name)
        return self._loaded

    def _unload(self) -> None:
        """Chroma keeps every graph that it has touched in memory until its client closes."""
        if self._loaded:
            self._loaded.client.close()
            self._loaded = None

    def _dirty_marker(self, shard: int) -> Path:
        """The file that marks a collection whose files still contain a removed vector."""
        return self.folder / f"residue-{shard}"

    def _erase_dropped_files(self) -> None:
        """Erases what a dropped collection leaves: its graph's folder, and vectors in SQLite's free pages."""
        with closing(sqlite3.connect(self.folder / "chroma.sqlite3")) as catalogue:
            catalogue.execute("VACUUM")
            kept = {name for (name,) in catalogue.execute("SELECT id FROM segments")}
        for graph in self.folder.iterdir():
            if graph.is_dir() and graph.name not in kept:
                shutil.rmtree(graph)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Chroma's Rust is not an Exception.
            raise IndexLostError.in_folder(self.folder, error) from error


class IndexChecksums:
    """Checksums of the saved HNSW graphs, to detect damage before Chroma loads them. Not thread-safe."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / "seal.json"
        self._cached: dict[str, tuple[tuple[int, int], int]] = {}
        self._zeroed: dict[str, int] = {}

    def write(self, checksums: dict[str, int]) -> None:
        temporary = self._path.with_suffix(".draft")
        temporary.write_text(json.dumps(checksums))
        temporary.replace(self._path)

    @contextmanager
    def verify(self) -> Iterator[None]:
        """Checks the files, lets Chroma load and change them in the block, and records them again if it succeeds."""
        recorded = json.loads(self._path.read_text())
        if recorded != self._inspect():
            raise ValueError("its files are damaged, or a write was cut short")
        yield
        if (checksums := self._inspect()) != recorded:
            self.write(checksums)

    def _inspect(self) -> dict[str, int]:
        """The checksums of the saved graphs. It also zeroes the preallocated files of graphs that are not saved yet.

        Chroma fills them from uninitialised memory, which can hold anything that the process has freed: text that is
        stored encrypted, or a vector that was erased.
        """
        checksums: dict[str, int] = {}
        for graph in filter(os.DirEntry.is_dir, os.scandir(self._folder)):
            files = {file.name: file for file in os.scandir(graph)}
            if _SAVED_MARKER in files:
                checksums |= {f"{graph.name}/{name}": self._checksum(file) for name, file in files.items()}
            else:
                for name in files.keys() & _PREALLOCATED:
                    self._zero(files[name])
        return checksums

    def _checksum(self, file: os.DirEntry[str]) -> int:
        version = (file.stat().st_size, file.stat().st_mtime_ns)
        if file.path not in self._cached or self._cached[file.path][0] != version:
            checksum = 0
            with Path(file).open("rb") as content:
                while block := content.read(1 << 20):
                    checksum = zlib.crc32(block, checksum)
            self._cached[file.path] = (version, checksum)
        return self._cached[file.path][1]

    def _zero(self, file: os.DirEntry[str]) -> None:
        if self._zeroed.get(file.path) != file.stat().st_mtime_ns:
            with Path(file).open("r+b") as content:
                content.write(bytes(file.stat().st_size))
            self._zeroed[file.path] = Path(file).stat().st_mtime_ns
