"""Queries for import and export: all of an owner's rows in order, and which of them wait for extraction."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from sqlalchemy import bindparam, insert, select

from factkeep.domain.items import Item
from factkeep.domain.results import Event
from factkeep.stores.ledger import rows
from factkeep.stores.ledger.database import in_values
from factkeep.stores.ledger.jobs import EXTRACT
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import events, items, jobs, threads
from factkeep.stores.ledger.transaction import Transaction

PARKED = "parked"
"""The job kind of an imported message whose extraction waits until someone accepts the cost. No worker runs it."""

_PAGE_SIZE = 1000
# A job with this many attempts, whose next is this far off, has been failing for about a day.
_GIVE_UP_ATTEMPTS = 12
_GIVE_UP_PAUSE = timedelta(hours=1)
# A note's sections are left out, because an import splits the note again.
_EXPORTED = (items.c.owner == bindparam("owner"), items.c.body.is_not(None), items.c.kind != "note")
_NEXT_PAGE = (
    select(items.c.body).where(*_EXPORTED, items.c.key > bindparam("after")).order_by(items.c.key).limit(_PAGE_SIZE)
)
_JOBS = select(jobs.c.item).where(jobs.c.owner == bindparam("owner"), in_values(jobs.c.item))
_PARKED = _JOBS.where(jobs.c.kind == PARKED)
_QUEUED = _JOBS.where(jobs.c.kind.startswith(EXTRACT))


def outline(reader: Reader) -> list[tuple[int, int | None]]:
    """The key of each item that `every_item` yields, with its fact's key if it is a version."""
    statement = select(items.c.key, items.c.fact).where(*_EXPORTED).order_by(items.c.key)
    return [(key, fact) for key, fact in reader.rows(statement)]


def every_item(reader: Reader) -> Iterator[Item]:
    """Messages, passages and versions by key, a page in memory at a time."""
    after = 0
    while page := [rows.item_from(row.body, reader.codec) for row in reader.rows(_NEXT_PAGE, after=after)]:
        yield from page
        after = page[-1].key


def parked(reader: Reader, keys: Collection[int]) -> set[int]:
    return {row.item for row in reader.rows_in(_PARKED, keys)}


def queued(reader: Reader, keys: Collection[int]) -> set[int]:
    """Those of the messages that wait for any extractor."""
    return {row.item for row in reader.rows_in(_QUEUED, keys)}


def awaiting_extraction(reader: Reader, since: datetime) -> set[int]:
    """The messages that are likely to be extracted soon. Leaves out jobs due before `since`, and hopeless ones."""
    statement = select(jobs.c.item).where(
        jobs.c.owner == bindparam("owner"),
        jobs.c.kind.startswith(EXTRACT),
        jobs.c.due > rows.micros(since),
        (jobs.c.attempts < _GIVE_UP_ATTEMPTS) | (jobs.c.due < rows.micros(reader.owner.now + _GIVE_UP_PAUSE)),
    )
    return {row.item for row in reader.rows(statement)}


def private_threads(reader: Reader) -> list[str]:
    statement = select(threads.c.name).where(threads.c.owner == bindparam("owner"), threads.c.private)
    return sorted(rows.decode_json(row.name, reader.codec) for row in reader.rows(statement))


def add_event(tx: Transaction, event: Event) -> None:
    """Like `Transaction.log`, but keeps the event's own time."""
    body = rows.event_body(event, tx.codec)
    tx.connection.execute(insert(events), {"owner": tx.owner.key, "key": tx.new_key(), "body": body})
