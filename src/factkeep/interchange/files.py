"""The files behind a path, be it one file, a folder or a ZIP, opened as text. Nothing is unpacked to disk."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from factkeep.domain.errors import InvalidInputError

MAX_RECORD_CHARS = 64_000_000
"""Of one conversation, agent or line, which has to fit in memory."""
# Real exports pack some ten to one, and a bomb a thousand.
MAX_ZIP_RATIO = 100
_HARMLESS_BYTES = 10_000_000
_CHATS = re.compile(r"(?:conversations(?:-\d+)?|memories)\.json", re.IGNORECASE)
# macOS puts a "._" twin beside each file.
_ZIP = re.compile(r"[^.].*\.zip", re.IGNORECASE)


@dataclass(slots=True)
class File:
    name: str
    size: int
    _open: Callable[[], IO[bytes]]
    _raw: IO[bytes] | None = None

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        """The file from its start. Any fault in reading it is an `InvalidInputError`."""
        with readable(self.name), self._open() as self._raw:
            encoding = json.detect_encoding(self._raw.read(4))
            self._raw.seek(0)
            yield io.TextIOWrapper(self._raw, encoding)

    @property
    def position(self) -> int:
        """How many bytes have been read."""
        return self._raw.tell() if self._raw and not self._raw.closed else self.size

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, with their numbers."""
        with self.text() as text:
            for number, line in enumerate(iter(partial(text.readline, MAX_RECORD_CHARS + 1), ""), start=1):
                if len(line) > MAX_RECORD_CHARS:
                    raise too_large(self.name)
                if not line.isspace():
                    yield number, line


def too_large(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"One record in {name} is past the limit of {MAX_RECORD_CHARS:,} characters. Remove it or split it."
    )


@contextmanager
def files_at(path: Path) -> Iterator[list[File]]:
    """The file itself, or the files of an export that a folder or a ZIP holds."""
    with ExitStack() as archives:
        with readable(str(path)):
            inside = (one.as_posix() for one in path.rglob("*") if one.is_file() and not one.is_symlink())
            paths = map(Path, _of_the_export(inside)) if path.is_dir() else [path]
            files = [file for one in paths for file in _files(one, archives)]
        yield files


def _of_the_export(names: Iterable[str]) -> list[str]:
    """The topmost chat files or, failing those, ZIPs. What lies beside or below them is the user's uploads."""
    paths = {name: PurePosixPath(name) for name in sorted(names)}
    for pattern in (_CHATS, _ZIP):
        if depths := {name: len(path.parts) for name, path in paths.items() if pattern.fullmatch(path.name)}:
            top = min(depths.values())
            return [name for name, depth in depths.items() if depth == top]
    return []


def _files(path: Path, archives: ExitStack) -> list[File]:
    size = path.stat().st_size
    if not path.is_file():
        raise InvalidInputError(f"{path} is not a regular file, and an import reads twice. Save it to a file first.")
    with path.open("rb") as file:
        if file.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
            return [File(path.name, size, lambda: path.open("rb"))]
    archive = archives.enter_context(zipfile.ZipFile(path))
    members = [archive.getinfo(name) for name in _of_the_export(archive.namelist())]
    # zipfile never gives more than a member's stated size, but only for these methods does it get there in steps.
    stepwise = all(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members)
    if not stepwise or sum(member.file_size for member in members) > max(size * MAX_ZIP_RATIO, _HARMLESS_BYTES):
        raise InvalidInputError(
            f"{path.name} unpacks to over {MAX_ZIP_RATIO} times its size, or is packed in an unusual way. "
            "If you trust it, unzip it and import the folder."
        )
    if any(member.filename.lower().endswith(".zip") for member in members):
        raise InvalidInputError(f"{path.name} holds other ZIP files. Unzip it and import the folder.")
    if any(member.flag_bits & 1 for member in members):
        raise InvalidInputError(f"{path.name} needs a password. Unzip it and import the folder.")
    return [File(member.filename, member.file_size, partial(archive.open, member)) for member in members]


@contextmanager
def readable(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InvalidInputError(f"{name} is not Unicode text. Check the path, or save the file as UTF-8.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InvalidInputError(f"{name} is damaged ({error}). Download it again.") from error
    except OSError as error:
        raise InvalidInputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
