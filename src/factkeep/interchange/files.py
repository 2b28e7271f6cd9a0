"""Reads one file of a source as text, as lines or as a stream of JSON."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import IO, Any, TextIO

import ijson

from factkeep.domain.errors import InvalidInputError

MAX_RECORD_CHARS = 64_000_000
"""The limit for one conversation, agent or line, which has to fit in memory."""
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
    open: Callable[[], IO[bytes]]
    holds_bare_records: bool = False
    """Each top-level object is a record, as in JSON Lines, and not an envelope with lists of them."""
    _raw: IO[bytes] | None = None

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        """The file from its start. Any fault in reading it is an `InvalidInputError`."""
        with readable(self.name), self.open() as self._raw:
            encoding = json.detect_encoding(self._raw.read(4))
            self._raw.seek(0)
            yield io.TextIOWrapper(self._raw, encoding)

    def starts_with(self, *starts: bytes) -> bool:
        with readable(self.name), self.open() as raw:
            return raw.read(max(map(len, starts))).startswith(starts)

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
    """The values in the file's envelope, with their keys. A list gives its items one by one.

    The key is "" for the items of a top-level list, and for bare records. One JSON value may follow another.
    """
    with file.text() as text:
        yield from members_of(text, file.name, bare=file.holds_bare_records)


def members_of(text: TextIO, name: str, *, bare: bool = False) -> Iterator[Member]:
    parser_input = _ParserInput(text, name)
    key, in_envelope, listing, count = "", False, False, 0
    try:
        events = ijson.basic_parse(parser_input, buf_size=_CHUNK, multiple_values=True)
        for event, value in events:
            if event == "map_key":
                key = value
            elif event == "end_array" or (event == "start_array" and not listing):
                listing = not listing
            elif event == "end_map" or (event == "start_map" and not (bare or in_envelope or listing)):
                key, in_envelope = "", not in_envelope
            else:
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
