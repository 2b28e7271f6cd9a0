"""Looks after embedded Chroma's graph files, with checksums above all.

Chroma loads them unchecked: a damaged or half-written one crashes the process, or gives wrong answers.
"""

import json
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SAVED = "index_metadata.pickle"


class Seal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / "seal.json"
        self._writing = threading.Lock()
        self._wiped: dict[Path, int] = {}
        self._known: dict[Path, tuple[tuple[int, int], int]] = {}

    def check(self) -> None:
        """Raises `OSError` or `ValueError` unless the files are as the last write left them."""
        # A write that is under way has just checked, and is changing them.
        if self._writing.acquire(blocking=False):
            try:
                self._compare()
            finally:
                self._writing.release()

    @contextmanager
    def broken(self) -> Iterator[None]:
        """Checks the files, lets the block change them, and seals them again if it succeeds."""
        with self._writing:
            self._compare()
            yield
            self._wipe()
            self.write()

    def wipe(self) -> None:
        """Zeroes the files of graphs that are not saved yet.

        Chroma fills them from uninitialised memory, which can hold anything that the process has freed: text that
        is stored encrypted, or a vector that was erased.
        """
        with self._writing:
            self._wipe()

    def write(self) -> None:
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps(self._checksums()))
        draft.replace(self._path)

    def _wipe(self) -> None:
        for path in (*self._folder.glob("*/data_level0.bin"), *self._folder.glob("*/length.bin")):
            status = path.stat()
            if self._wiped.get(path) != status.st_mtime_ns and not path.with_name(_SAVED).exists():
                with path.open("r+b") as file:
                    file.write(bytes(status.st_size))
                self._wiped[path] = path.stat().st_mtime_ns

    def _compare(self) -> None:
        if json.loads(self._path.read_text()) != self._checksums():
            raise ValueError("its files are damaged, or a write was cut short")

    def _checksums(self) -> dict[str, int]:
        # Until a graph is saved with its metadata, its files are scratch space that a query rewrites.
        saved = (path.parent for path in self._folder.glob(f"*/{_SAVED}"))
        return {f"{graph.name}/{path.name}": self._checksum(path) for graph in saved for path in graph.iterdir()}

    def _checksum(self, path: Path) -> int:
        status = path.stat()
        version = (status.st_size, status.st_mtime_ns)
        if path not in self._known or self._known[path][0] != version:
            checksum = 0
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    checksum = zlib.crc32(block, checksum)
            self._known[path] = (version, checksum)
        return self._known[path][1]
