"""Opens the files of a source, which may be a file, a folder or a ZIP, and streams JSON from them.

Nothing is unpacked to disk.
"""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO

import ijson

from factkeep.domain.errors import InvalidInputError

MAX_RECORD_CHARS = 64_000_000
"""The limit for one conversation, agent or line, which has to fit in memory."""
# Real exports compress about ten to one, and a ZIP bomb about a thousand to one.
MAX_ZIP_RATIO = 100
_ALWAYS_ALLOWED_BYTES = 10_000_000
_CHATS = re.compile(r"(?:conversations(?:-\d+)?|memories)\.json", re.IGNORECASE)
# Names that start with a dot are skipped, because macOS adds a "._" metadata file beside each file.
_ZIP = re.compile(r"[^.].*\.zip", re.IGNORECASE)

MAX_DEPTH = 100
# An empty list takes two characters in a file and thirty times that in memory.
MAX_RECORD_VALUES = 5_000_000
# The parser scans an unfinished string again for each chunk, so chunks are large.
_CHUNK = 1 << 20
_ESCAPE_CHARACTERS = "\\u0123456789abcdefABCDEF"
_ESCAPES = re.compile(r"\\(?:\\|u[dD](?:[89abAB]\w\w\\u[dD][c-fC-F]\w\w|([89a-fA-F]\w\w)))")
# Python refuses to read a whole number of this length, and that crashes the parser.
_HUGE_NUMBER = re.compile(r"[0-9](?<![0-9]{2})[0-9]{4299,}")
_DEPTH = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}

Member = tuple[str, Any]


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
            paths = map(Path, _export_files(inside)) if path.is_dir() else [path]
            files = [file for one in paths for file in _files(one, archives)]
        yield files


def _export_files(names: Iterable[str]) -> list[str]:
    """Picks the shallowest chat files or, if there are none, ZIPs. The other files are the user's uploads."""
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
    members = [archive.getinfo(name) for name in _export_files(archive.namelist())]
    # zipfile stops at a member's stated size, but only with these two methods does it decompress a little at a time.
    stepwise = all(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members)
    if not stepwise or sum(member.file_size for member in members) > max(size * MAX_ZIP_RATIO, _ALWAYS_ALLOWED_BYTES):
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
    """Turns any error in reading the file `name` into an `InvalidInputError`."""
    try:
        yield
    except UnicodeError as error:
        raise InvalidInputError(f"{name} is not Unicode text. Check the path, or save the file as UTF-8.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InvalidInputError(f"{name} is damaged ({error}). Download it again.") from error
    except OSError as error:
        raise InvalidInputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error


def members(file: File) -> Iterator[Member]:
    """The top-level values with their keys. A list gives its items one by one; a top-level list's key is ""."""
    with file.text() as text:
        yield from members_of(text, file.name)


def members_of(text: TextIO, name: str) -> Iterator[Member]:
    parser_input = _ParserInput(text, name)
    key, listing, count = "", False, 0
    try:
        events = ijson.basic_parse(parser_input, buf_size=_CHUNK)
        for number, (event, value) in enumerate(events):
            if event == "map_key":
                key = value
            elif event == "end_array" or (event == "start_array" and not listing):
                listing = not listing
            elif event != "end_map" and (number or event != "start_map"):
                yield key, _build_value(event, value, events, name)
                parser_input.pending, count = 0, count + 1
    except (ijson.JSONError, ArithmeticError, ValueError) as error:
        if isinstance(error, InvalidInputError | UnicodeError):
            raise
        cause = str(error).partition("\n")[0].partition("\\n")[0].removeprefix("b'").rstrip(".")
        raise InvalidInputError(
            f"{name} is not valid JSON at record {count + 1:,} ({cause}). If it was cut short, export it again."
        ) from error


def _build_value(event: str, value: Any, events: Iterator[tuple[str, Any]], name: str) -> Any:
    builder, depth = ijson.ObjectBuilder(), 0
    for _ in range(MAX_RECORD_VALUES):
        builder.event(event, float(value) if type(value) is Decimal else value)
        depth += _DEPTH.get(event, 0)
        if not depth:
            return builder.value
        if depth > MAX_DEPTH:
            raise InvalidInputError(f"{name} is nested more than {MAX_DEPTH} deep, which no export is. Check the file.")
        event, value = next(events)
    raise InvalidInputError(f"One record in {name} has over {MAX_RECORD_VALUES:,} parts. Remove it or split it.")


class _ParserInput:
    """Feeds UTF-8 to the JSON parser, and guards it against input that would crash it.

    JavaScript can leave half of an emoji as an unpaired surrogate escape, which the parser garbles or crashes on. Each
    one is replaced with a space.
    """

    def __init__(self, text: TextIO, name: str) -> None:
        self._text = text
        self._name = name
        self._held_back = ""
        self._in_string = False
        self.pending = 0
        """Characters read since the last record."""

    def read(self, size: int) -> bytes:
        ready = ""
        while size and not ready:
            chunk = self._text.read(size)
            self.pending += len(chunk)
            if self.pending > MAX_RECORD_CHARS:
                raise too_large(self._name)
            # Hold back what may be the start of an escape, so that none is split between two reads.
            whole = chunk.rstrip(_ESCAPE_CHARACTERS)
            if whole or not chunk:
                ready, self._held_back = self._held_back + whole, ""
            self._held_back += chunk[len(whole) :]
            if not chunk:
                break
        self._check_numbers(ready)
        return _ESCAPES.sub(lambda escape: " " if escape[1] else escape[0], ready).encode()

    def _check_numbers(self, text: str) -> None:
        for after_digits, part in enumerate(_HUGE_NUMBER.split(text)):
            if after_digits and not self._in_string:
                raise InvalidInputError(f"{self._name} has a number of thousands of digits. Check the file.")
            self._in_string ^= part.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 1
