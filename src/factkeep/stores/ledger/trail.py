"""Queries for the audit trail. Items, logged events and revisions of notes share one sequence of keys."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sqlalchemy import Select, bindparam, select

from factkeep.domain.items import Item, Version
from factkeep.domain.notes import Note
from factkeep.domain.results import Event
from factkeep.stores.ledger import rows
from factkeep.stores.ledger.database import in_values
from factkeep.stores.ledger.notes import note_from
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import events, items, notes

_FIRST_PAGE, _LARGEST_PAGE = 32, 1024

_ITEMS, _EVENTS, _NOTES = (
    select(table.c.key, table.c.body)
    .where(table.c.owner == bindparam("owner"), table.c.key < bindparam("before"), table.c.body.is_not(None))
    .order_by(table.c.key.desc())
    .limit(bindparam("count"))
    for table in (items, events, notes)
)
_MINE = items.c.owner == bindparam("owner")
_KINDS = select(items.c.key, items.c.kind).where(_MINE, in_values(items.c.key))
_VERSION_KEYS = select(items.c.fact, items.c.key).where(_MINE, in_values(items.c.fact))
_REMOVED_SECTION = select(items.c.thread, items.c.content).where(
    _MINE, items.c.key == bindparam("key"), items.c.kind == "note"
)
_CONTENTS = select(items.c.content).where(
    _MINE, items.c.thread == bindparam("thread"), items.c.key < bindparam("before")
)


def items_before(reader: Reader, before: int, kinds: Collection[str]) -> Iterator[tuple[int, Item]]:
    """By key, newest first. A kind is a message's origin, or "fact"."""
    for key, body in _newest_first(reader, _ITEMS.where(items.c.kind.in_(kinds)), before):
        yield key, rows.item_from(body, reader.codec)


def events_before(reader: Reader, before: int) -> Iterator[tuple[int, Event]]:
    for key, body in _newest_first(reader, _EVENTS, before):
        yield key, rows.event_from(body, reader.codec)


def notes_before(reader: Reader, before: int) -> Iterator[tuple[int, Note]]:
    for key, body in _newest_first(reader, _NOTES, before):
        yield key, note_from(body, reader.codec)


def versions_before(reader: Reader, facts: Mapping[int, int]) -> dict[int, Version]:
    """For each key in `facts`, the last version of the fact under it that was stored before that key."""
    stored = defaultdict(list)
    for fact, key in sorted(map(tuple, reader.rows_in(_VERSION_KEYS, set(facts.values())))):
        stored[fact].append(key)
    last = {key: stored[fact][n - 1] for key, fact in facts.items() if (n := bisect_left(stored[fact], key))}
    found = reader.items(set(last.values()))
    return {key: version for key, before in last.items() if isinstance(version := found.get(before), Version)}


def kinds_of(reader: Reader, keys: Collection[int]) -> dict[int, str]:
    """The kind of each item, even if it has been removed."""
    return {row.key: row.kind for row in reader.rows_in(_KINDS, keys)}


def removed_section(reader: Reader, key: int) -> tuple[int, bytes] | None:
    """All that is kept of a note's section once it is removed: the digests of its thread id and of its text."""
    return next(((thread, bytes(content)) for thread, content in reader.rows(_REMOVED_SECTION, key=key)), None)


def section_digests(reader: Reader, thread: int, before: int) -> set[bytes]:
    """The digests of every section that a note had before this key."""
    return {bytes(row.content) for row in reader.rows(_CONTENTS, thread=thread, before=before) if row.content}


def _newest_first(reader: Reader, statement: Select[Any, Any], before: int) -> Iterator[tuple[int, bytes]]:
    count = _FIRST_PAGE
    while True:
        page = reader.rows(statement, before=before, count=count)
        yield from ((key, body) for key, body in page)
        if len(page) < count:
            return
        before, count = page[-1].key, min(2 * count, _LARGEST_PAGE)
