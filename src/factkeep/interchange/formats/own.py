"""Our own export: JSON Lines of the ledger's records, which refer to each other by number.

A header comes first. Then messages, versions and audit events in the order they were stored, the revisions of
notes, review items, the facts behind filed lines, private threads, and a last line that proves the
file whole.
"""

import re
from collections.abc import Iterator
from dataclasses import fields, replace
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias, TypeVar, get_args

import orjson
from pydantic import TypeAdapter, ValidationError

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import MAX_TEXT_CHARS, checked_id, clean_metadata, moment, statement
from factkeep.domain.items import Consent, Held, Message, Version
from factkeep.domain.notes import Note, checked_path
from factkeep.domain.results import Event, plain_data
from factkeep.gate.filings import Filing
from factkeep.gate.imports.restorer import Entry, Logged, Stored
from factkeep.interchange.files import File

FORMAT = "factkeep"
VERSION = 1

T = TypeVar("T")

_HEADER = re.compile(rf'\s*\{{[^\n]*"format" *: *"{FORMAT}"')
_ADAPTERS: dict[type, TypeAdapter[Any]] = {
    kind: TypeAdapter(kind) for kind in (Message, Version, Note, Event, Filing, int, str)
}
_ORDER = {"message": 0, "version": 0, "event": 0, "note": 1, "review": 2, "filing": 3, "private": 4, "end": 5}
_IDS = ("source_id", "thread_id", "speaker", "author", "creator", "writer", "category", "actor", "action", "subject")


class Header(NamedTuple):
    user: str
    consent: Consent


class Private(NamedTuple):
    thread_id: str


Line: TypeAlias = Header | Entry | Note | Held | Filing | Private


def opens(head: str) -> bool:
    return bool(_HEADER.match(head))


def written(lines: Iterator[Line]) -> Iterator[str]:
    yield from (_dumped(_encoded(line)) for line in lines)
    yield _dumped({"type": "end"})


def _dumped(record: dict[str, Any]) -> str:
    text = orjson.dumps(record, default=datetime.isoformat, option=orjson.OPT_PASSTHROUGH_DATETIME).decode()
    # Some editors, and Python's splitlines, break a line at these.
    return re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def _encoded(line: Line) -> dict[str, Any]:
    match line:
        case Header():
            return {"format": FORMAT, "version": VERSION, **line._asdict()}
        case Stored(message, queued, parked):
            jobs = {name: True for name, has in (("queued", queued), ("parked", parked)) if has}
            return {"type": "message", **_fields(message), **jobs}
        case Logged(event, item):
            return {"type": "event", **_fields(event), **({"item": item} if item else {})}
        case Held(version, why):
            return {"type": "review", **_fields(version), "why": why}
        case Filing() | Private():
            return {"type": type(line).__name__.lower(), **line._asdict()}
    return {"type": "note" if isinstance(line, Note) else "version", **_fields(line)}


def _fields(record: Message | Version | Note | Event) -> dict[str, Any]:
    """Those that are not at their defaults."""
    values = ((field, getattr(record, field.name)) for field in fields(record))
    return {field.name: plain_data(value) for field, value in values if value not in (field.default, {})}


def read(file: File) -> Iterator[Line]:
    """Raises at the first line that no export of ours could hold, and at the end if the file was cut short."""
    order = _Order()
    for number, text in file.lines():
        try:
            if line := order.next(orjson.loads(text)):
                yield line
        except ValidationError as error:
            first = error.errors()[0]
            raise _refusal(file, number, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        except ValueError as error:
            raise _refusal(file, number, str(error).rstrip(".")) from None
    if not order.ended:
        raise InvalidInputError(f"{file.name} is cut short: its last line is missing. Export it again.")


def _refusal(file: File, number: int, cause: str) -> InvalidInputError:
    return InvalidInputError(f"{file.name}, line {number}: {cause}. Nothing was imported; mend it or export again.")


class _Order:
    """Decodes each record in turn, and checks it against those before."""

    def __init__(self) -> None:
        self._begun = False
        self._stage = 0
        self._number = 0
        self._facts = {0}
        self.ended = False

    def next(self, record: object) -> Line | None:
        if not isinstance(record, dict):
            raise ValueError("not a JSON object")
        if not self._begun:
            self._begun = True
            return _header(record)
        kind = record.pop("type", None)
        if not isinstance(kind, str) or kind not in _ORDER:
            raise ValueError(f"there is no record type {kind!r:.40}")
        if self.ended or _ORDER[kind] < self._stage:
            raise ValueError("the records are out of order")
        self._stage, self.ended = _ORDER[kind], kind == "end"
        return None if self.ended else self._numbered(_decoded(kind, record))

    def _numbered(self, line: Line) -> Line:
        item = line.message if isinstance(line, Stored) else line.version if isinstance(line, Held) else line
        if isinstance(item, Message | Version | Note):
            number = item.revision if isinstance(item, Note) else item.key
            if not self._number < number < 2**53:
                raise ValueError("the records' numbers must rise")
            self._number = number
        if isinstance(line, Version) and line.fact == line.key:
            self._facts.add(line.fact)
        if isinstance(item, Version) and (item.fact not in self._facts or not (item.fact or item is not line)):
            raise ValueError(f"no fact {item.fact} comes before it")
        return line


def _header(record: dict[str, Any]) -> Header:
    if record.get("version") != VERSION:
        raise ValueError(f"it is of format version {record.get('version')!r:.20}, and this factkeep reads {VERSION}")
    if record.get("consent") not in get_args(Consent):
        raise ValueError(f"consent must be one of {', '.join(get_args(Consent))}")
    return Header(checked_id(record.get("user"), "user"), record["consent"])


def _decoded(kind: str, record: dict[str, Any]) -> Line:
    match kind:
        case "message":
            queued, parked = record.pop("queued", False) is True, record.pop("parked", False) is True
            return Stored(_message(record), queued, parked)
        case "event":
            item = _ADAPTERS[int].validate_python(record.pop("item", 0))
            return Logged(_record(Event, record), item)
        case "review":
            why = _ADAPTERS[str].validate_python(record.pop("why", None))
            return Held(_version(record), why.replace("\x00", " "))
        case "note":
            note = _record(Note, record)
            for path in {note.path, note.moved_from} - {None}:
                checked_path(path)
            return note
        case "filing":
            filing: Filing = _ADAPTERS[Filing].validate_python(record)
            return filing._replace(path=checked_path(filing.path), text=statement(filing.text))
        case "private":
            return Private(checked_id(record.get("thread_id"), "thread_id"))
    return _version(record)


def _message(record: dict[str, Any]) -> Message:
    message = _record(Message, record)
    if message.origin == "note" or not message.text.strip():
        raise ValueError("a message needs text, and cannot be part of a note")
    if not all(0 <= start <= end <= len(message.text) for start, end in message.hidden):
        raise ValueError("a hidden span is outside the text")
    return replace(message, metadata=clean_metadata(message.metadata))


def _version(record: dict[str, Any]) -> Version:
    version = _record(Version, record)
    if not version.text.strip():
        raise ValueError("a fact needs text")
    if not all(0 <= citation.start <= citation.end <= MAX_TEXT_CHARS for citation in version.citations):
        raise ValueError("a citation's span is outside the text")
    return replace(version, metadata=clean_metadata(version.metadata))


def _record(kind: type[T], given: dict[str, Any]) -> T:
    """The record, once its fields have passed the checks that they would have passed on the way in."""
    if unknown := given.keys() - {field.name for field in fields(kind)}:  # type: ignore[arg-type]
        raise ValueError(f"there is no field {min(unknown)!r:.40}")
    record: T = _ADAPTERS[kind].validate_python(given)
    for name in given:
        value = getattr(record, name)
        if isinstance(value, datetime):
            if not value.tzinfo:
                raise ValueError(f"{name} has no time zone")
            moment(value, name)
        elif name in _IDS or name == "place":
            for id in filter(lambda id: id is not None, value if name == "place" else [value]):
                checked_id(id, name)
        # Only in a message do NULs belong, where they stand for forgotten words.
        elif isinstance(value, str) and (len(value) > MAX_TEXT_CHARS or ("\x00" in value and kind is not Message)):
            raise ValueError(f"{name} holds a NUL, or has over {MAX_TEXT_CHARS:,} characters")
    return record
