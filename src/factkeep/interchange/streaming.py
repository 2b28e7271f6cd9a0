"""Reads a JSON document of any size, one record at a time."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, TextIO

import ijson

from factkeep.domain.errors import InvalidInputError
from factkeep.interchange.files import MAX_RECORD_CHARS, File, too_large

MAX_DEPTH = 100
# An empty list takes two characters in a file and thirty times that in memory.
MAX_RECORD_VALUES = 5_000_000
# The parser scans an unfinished string again for each chunk, so chunks are large.
_CHUNK = 1 << 20
_IN_AN_ESCAPE = "\\u0123456789abcdefABCDEF"
_ESCAPES = re.compile(r"\\(?:\\|u[dD](?:[89abAB]\w\w\\u[dD][c-fC-F]\w\w|([89a-fA-F]\w\w)))")
# Python refuses to read a whole number of this length, and that crashes the parser.
_ENDLESS_DIGITS = re.compile(r"[0-9](?<![0-9]{2})[0-9]{4299,}")
_DEPTH = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}

Member = tuple[str, Any]


def members(file: File) -> Iterator[Member]:
    """The top-level values with their keys. A list gives its items one by one; a top-level list's key is ""."""
    with file.text() as text:
        yield from members_of(text, file.name)


def members_of(text: TextIO, name: str) -> Iterator[Member]:
    feed = _Feed(text, name)
    key, listing, count = "", False, 0
    try:
        events = ijson.basic_parse(feed, buf_size=_CHUNK)
        for number, (event, value) in enumerate(events):
            if event == "map_key":
                key = value
            elif event == "end_array" or (event == "start_array" and not listing):
                listing = not listing
            elif event != "end_map" and (number or event != "start_map"):
                yield key, _built(event, value, events, name)
                feed.pending, count = 0, count + 1
    except (ijson.JSONError, ArithmeticError, ValueError) as error:
        if isinstance(error, InvalidInputError | UnicodeError):
            raise
        cause = str(error).partition("\n")[0].partition("\\n")[0].removeprefix("b'").rstrip(".")
        raise InvalidInputError(
            f"{name} is not valid JSON at record {count + 1:,} ({cause}). If it was cut short, export it again."
        ) from error


def _built(event: str, value: Any, events: Iterator[tuple[str, Any]], name: str) -> Any:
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


class _Feed:
    """UTF-8 for the parser, less the halves of emoji that JavaScript leaves, which it garbles or dies of."""

    def __init__(self, text: TextIO, name: str) -> None:
        self._text = text
        self._name = name
        self._held = ""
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
            # No escape is split between two reads.
            whole = chunk.rstrip(_IN_AN_ESCAPE)
            if whole or not chunk:
                ready, self._held = self._held + whole, ""
            self._held += chunk[len(whole) :]
            if not chunk:
                break
        self._check_numbers(ready)
        return _ESCAPES.sub(lambda escape: " " if escape[1] else escape[0], ready).encode()

    def _check_numbers(self, text: str) -> None:
        for after_digits, part in enumerate(_ENDLESS_DIGITS.split(text)):
            if after_digits and not self._in_string:
                raise InvalidInputError(f"{self._name} has a number of thousands of digits. Check the file.")
            self._in_string ^= part.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 1
