"""The knowledge graph of MCP's reference memory server: its file of lines, or what `read_graph` returns."""

import json
import re
from collections.abc import Iterator

from pydantic import AliasChoices, Field

from factkeep.domain.items import Entity, Link
from factkeep.interchange.files import File, members
from factkeep.interchange.formats import shapes
from factkeep.interchange.formats.shapes import LenientModel
from factkeep.interchange.records import Record, Skipped, SourceFact

_KINDS = {"entities": "entity", "relations": "relation"}
_TYPED_LINE = re.compile(r'^\{(?:[^\n{]*,)? *"type" *: *"(?:entity|relation)"', re.MULTILINE)
_NEXT = re.compile(r"\S")


class _Entity(LenientModel):
    name: str = Field(validation_alias=AliasChoices("name", "entityName", "id"), pattern=r"\S")
    type: str | None = Field(default=None, validation_alias="entityType")
    observations: list[str] = Field(default_factory=list)


class _Relation(LenientModel):
    subject: str = Field(validation_alias=AliasChoices("from", "from_id"), pattern=r"\S")
    relation: str = Field(validation_alias=AliasChoices("relationType", "relation_type"), pattern=r"\S")
    object: str = Field(validation_alias=AliasChoices("to", "to_id"), pattern=r"\S")


def recognises_start(head: str) -> bool:
    """Whether a file that starts with `head` is the server's own. Any valid line counts, as some may be corrupt."""
    return not head.lstrip().startswith("[") and bool(_TYPED_LINE.search(head))


def recognises(key: str, value: object) -> bool:
    return key in ("", *_KINDS) and isinstance(value, dict) and ("observations" in value or "relationType" in value)


def read_lines(file: File) -> Iterator[Record]:
    decoder = json.JSONDecoder()
    for number, line in file.lines():
        where, text, end = f"{file.name}, line {number}", line.strip(), 0
        # The server writes no final newline, so appending glues two objects into one line.
        while end < len(text):
            try:
                value, end = decoder.raw_decode(text, end)
            except (ValueError, RecursionError):
                yield Skipped("lines that are not valid JSON", where)
                break
            end = following.start() if (following := _NEXT.search(text, end)) else len(text)
            yield from _records(value, where)


def read(file: File) -> Iterator[Record]:
    for number, (key, value) in enumerate(members(file), start=1):
        if key in ("", *_KINDS):
            yield from _records(value, f"{file.name}, record {number}", _KINDS.get(key))
        else:
            yield from shapes.unread(file.name, key, value)


def _records(value: object, where: str, kind: str | None = None) -> Iterator[Record]:
    kind = kind or (str(value.get("type")).strip().lower() if isinstance(value, dict) else None)
    if kind not in ("entity", "relation"):
        yield Skipped("records that are neither an entity nor a relation", where)
        return
    record = (_Entity if kind == "entity" else _Relation).of(value, where)
    if isinstance(record, Skipped):
        yield record
    elif isinstance(record, _Relation):
        yield SourceFact.relating(Link(record.subject, record.relation, record.object), where)
    elif observations := list(filter(str.strip, record.observations)):
        # An observation seldom names its subject, so the entity's name is put in front.
        entities = (Entity(record.name, record.type),)
        yield from (SourceFact(f"{record.name}: {text}", where, entities=entities) for text in observations)
        yield from [Skipped("empty observations", where)] * (len(record.observations) - len(observations))
    else:
        yield Skipped("entities with no observations", where)
