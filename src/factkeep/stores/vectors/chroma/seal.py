"""Guards embedded Chroma's graph files.

Chroma loads them unchecked: a damaged or half-written one crashes the process, or gives wrong answers.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SAVED = "index_metadata.pickle"
_PREALLOCATED = ("data_level0.bin", "length.bin")


class Seal:
    """Checksums of the saved graphs. For one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / "seal.json"
        self._known: dict[str, tuple[tuple[int, int], int]] = {}
        self._zeroed: dict[str, int] = {}

    def write(self, checksums: dict[str, int]) -> None:
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps(checksums))
        draft.replace(self._path)

    @contextmanager
    def broken(self) -> Iterator[None]:
        """Checks the files, lets Chroma load and change them in the block, and seals them again if it succeeds."""
        sealed = json.loads(self._path.read_text())
        if sealed != self._inspect():
            raise ValueError("its files are damaged, or a write was cut short")
        yield
        if (checksums := self._inspect()) != sealed:
            self.write(checksums)

    def _inspect(self) -> dict[str, int]:
        """The checksums of the saved graphs. Those not saved yet are scratch space, and are zeroed.

        Chroma fills them from uninitialised memory, which can hold anything that the process has freed: text that
        is stored encrypted, or a vector that was erased.
        """
        checksums: dict[str, int] = {}
        for graph in filter(os.DirEntry.is_dir, os.scandir(self._folder)):
            files = {file.name: file for file in os.scandir(graph)}
            if _SAVED in files:
                checksums |= {f"{graph.name}/{name}": self._checksum(file) for name, file in files.items()}
            else:
                for name in files.keys() & _PREALLOCATED:
                    self._zero(files[name])
        return checksums

    def _checksum(self, file: os.DirEntry[str]) -> int:
        version = (file.stat().st_size, file.stat().st_mtime_ns)
        if file.path not in self._known or self._known[file.path][0] != version:
            checksum = 0
            with Path(file).open("rb") as content:
                while block := content.read(1 << 20):
                    checksum = zlib.crc32(block, checksum)
            self._known[file.path] = (version, checksum)
        return self._known[file.path][1]

    def _zero(self, file: os.DirEntry[str]) -> None:
        if self._zeroed.get(file.path) != file.stat().st_mtime_ns:
            with Path(file).open("r+b") as content:
                content.write(bytes(file.stat().st_size))
            self._zeroed[file.path] = Path(file).stat().st_mtime_ns
