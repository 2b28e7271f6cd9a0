"""factkeep's own export format: JSON Lines of the ledger's records, which refer to each other by number.

A header comes first, then the records in the order of `_TYPES`, and then an end line that shows the file is complete.
The field names of the classes here are the file's field names.
"""

import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args

import orjson
from pydantic import Field, TypeAdapter, ValidationError

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import MAX_TEXT_CHARS, checked_id, clean_metadata, to_datetime
from factkeep.domain.items import Consent, Message, PendingReview, Version
from factkeep.domain.notes import Note, checked_path
from factkeep.domain.results import Event, plain_data
from factkeep.interchange.files import File
from factkeep.notes.writes import Filing
from factkeep.stores.ledger.tombstones import TOMBSTONE_BYTES

FORMAT = "factkeep"
VERSION = 1

_HEADER = re.compile(rf'\s*\{{[^\n]*"format" *: *"{FORMAT}"')
_ID_FIELDS = (
    "source_id",
    "thread_id",
    "speaker",
    "author",
    "creator",
    "writer",
    "category",
    "actor",
    "action",
    "subject",
    "space",
)


class MessageLine(NamedTuple):
    """A message, and the jobs that it had."""

    message: Message
    queued: bool = False
    parked: bool = False


class EventLine(NamedTuple):
    event: Event
    item: int | None = None
    """The number of the record that the event is about."""


ExportEntry: TypeAlias = MessageLine | Version | EventLine


class Header(NamedTuple):
    user: str
    consent: Consent


class PrivateThread(NamedTuple):
    thread_id: str


class SharedFact(NamedTuple):
    """A fact in a shared space whose present wording is the user's."""

    version: Version
    space: str
    admin: bool = False


@dataclass(frozen=True, slots=True)
class StoreItem:
    """What one of the user's runs put in the LangGraph store."""

    namespace: Annotated[tuple[str, ...], Field(min_length=1)]
    key: str
    created_at: datetime
    updated_at: datetime
    value: dict[str, Any] = field(default_factory=dict)
    fact: int = 0
    """If set, the item has no value of its own, and its key points to the fact with this number."""


class TombstoneLine(NamedTuple):
    """The hash of something that was forgotten, rejected or already imported, and must not be stored again."""

    hash: Annotated[str, Field(pattern=f"^[0-9a-f]{{{2 * TOMBSTONE_BYTES}}}$")]


Line: TypeAlias = (
    Header | ExportEntry | Note | PendingReview | Filing | PrivateThread | SharedFact | StoreItem | TombstoneLine
)

# Lines of the first three types are interleaved, in the order that they were stored.
_TYPES: Mapping[str, type] = {
    "message": MessageLine,
    "version": Version,
    "event": EventLine,
    "note": Note,
    "review": PendingReview,
    "filing": Filing,
    "private": PrivateThread,
    "shared": SharedFact,
    "item": StoreItem,
    "mark": TombstoneLine,
}
_NAMES = {kind: name for name, kind in _TYPES.items()}
_STAGES = {name: max(stage, 2) for stage, name in enumerate([*_TYPES, "end"])}
# Each of these wraps another record, whose fields are flattened into the same line.
_INNER: Mapping[type, tuple[str, type]] = {
    MessageLine: ("message", Message),
    EventLine: ("event", Event),
    PendingReview: ("version", Version),
    SharedFact: ("version", Version),
}


def standalone(version: Version) -> Version:
    """A shared fact without its references to the other records of its space, which are not the user's to export."""
    return replace(version, key=0, fact=0, until=version.expires, creator=None, citations=(), parents=())


def recognises_start(head: str) -> bool:
    return bool(_HEADER.match(head))


def render(lines: Iterator[Line]) -> Iterator[str]:
    yield from (_dumped(_encoded(line)) for line in lines)
    yield _dumped({"type": "end"})


def _dumped(record: dict[str, Any]) -> str:
    text = orjson.dumps(record, default=datetime.isoformat, option=orjson.OPT_PASSTHROUGH_DATETIME).decode()
    # Some editors, and Python's splitlines, break a line at these.
    return re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def _encoded(line: Line) -> dict[str, Any]:
    if isinstance(line, Header):
        return {"format": FORMAT, "version": VERSION, **line._asdict()}
    given = _fields(line)
    inner = _fields(given.pop(_INNER[type(line)][0])) if type(line) in _INNER else {}
    return {"type": _NAMES[type(line)], **{name: plain_data(value) for name, value in (inner | given).items()}}


def _fields(record: object) -> dict[str, Any]:
    """The record's fields that differ from their defaults."""
    kind: type = type(record)
    defaults = _defaults(kind).items()
    return {name: value for name, default in defaults if (value := getattr(record, name)) not in (default, {})}


@cache
def _defaults(kind: type) -> dict[str, object]:
    return {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}


def read(file: File) -> Iterator[Line]:
    """Yields the file's records. Raises `InvalidInputError` at the first invalid line, or if the file is cut short."""
    decoder = _LineDecoder()
    for number, text in file.lines():
        try:
            if line := decoder.decode(orjson.loads(text)):
                yield line
        except ValidationError as error:
            first = error.errors()[0]
            raise _invalid_line(file, number, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        except ValueError as error:
            raise _invalid_line(file, number, str(error).rstrip(".")) from None
    if not decoder.ended:
        raise InvalidInputError(f"{file.name} is cut short: its last line is missing. Export it again.")


def _invalid_line(file: File, number: int, cause: str) -> InvalidInputError:
    return InvalidInputError(f"{file.name}, line {number}: {cause}. Nothing was imported; mend it or export again.")


class _LineDecoder:
    """Decodes each record in turn, and checks it against those before."""

    def __init__(self) -> None:
        self._begun = False
        self._stage = 0
        self._number = 0
        self._facts = {0}
        self.ended = False

    def decode(self, record: object) -> Line | None:
        if not isinstance(record, dict):
            raise ValueError("not a JSON object")
        if not self._begun:
            self._begun = True
            return _header(record)
        kind = record.pop("type", None)
        if not isinstance(kind, str) or kind not in _STAGES:
            raise ValueError(f"there is no record type {kind!r:.40}")
        if self.ended or _STAGES[kind] < self._stage:
            raise ValueError("the records are out of order")
        self._stage, self.ended = _STAGES[kind], kind == "end"
        return None if self.ended else self._check_numbering(_decoded(_TYPES[kind], record))

    def _check_numbering(self, line: Line) -> Line:
        item = (
            line.message if isinstance(line, MessageLine) else line.version if isinstance(line, PendingReview) else line
        )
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


def _decoded(kind: type, given: dict[str, Any]) -> Any:
    """Builds a record, with the same checks that `Memory` applies to its arguments."""
    if kind in _INNER:
        name, inner = _INNER[kind]
        own = {key: given.pop(key) for key in _defaults(kind) if key != name and key in given}
        given = {name: _decoded(inner, given), **own}
    if unknown := given.keys() - _defaults(kind).keys():
        raise ValueError(f"there is no field {min(unknown)!r:.40}")
    record = _adapter(kind).validate_python(given)
    for name in given:
        _check_field(name, getattr(record, name), kind)
    match record:
        case Message(origin="note"):
            raise ValueError("a message cannot be part of a note")
        case Message() | Version() | Filing() if not record.text.strip():
            raise ValueError("it needs text")
        case Message() if not all(0 <= start <= end <= len(record.text) for start, end in record.hidden):
            raise ValueError("a hidden span is outside the text")
        case Version() if not all(0 <= cited.start <= cited.end <= MAX_TEXT_CHARS for cited in record.citations):
            raise ValueError("a citation's span is outside the text")
        case Message() | Version():
            return replace(record, metadata=clean_metadata(record.metadata))
    return record


def _check_field(name: str, value: Any, kind: type) -> None:
    if isinstance(value, datetime):
        if not value.tzinfo:
            raise ValueError(f"{name} has no time zone")
        to_datetime(value, name)
    elif name in ("path", "moved_from") and value is not None:
        checked_path(value)
    elif name in _ID_FIELDS or name == "place":
        for id in filter(lambda id: id is not None, value if name == "place" else [value]):
            checked_id(id, name)
    # NULs are allowed only in a message, where they replace forgotten words.
    elif isinstance(value, str) and (len(value) > MAX_TEXT_CHARS or ("\x00" in value and kind is not Message)):
        raise ValueError(f"{name} holds a NUL, or has over {MAX_TEXT_CHARS:,} characters")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
