"""Queries about a user as a whole: thread ownership, totals, consolidation times and erasure."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, bindparam, delete, distinct, func, insert, or_, select, true, update

from factkeep.domain.errors import NotFoundError
from factkeep.domain.results import Receipt, Status
from factkeep.stores.ledger import rows
from factkeep.stores.ledger.jobs import EMBED, EXTRACT, PURGE
from factkeep.stores.ledger.ledger import Ledger
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import bookmarks, documents, grants, items, jobs, metadata, owners, threads

ITEM_COUNTS = (
    func.count(distinct(items.c.fact)).label("facts"),
    func.count().filter(items.c.kind != rows.FACT, items.c.body.is_not(None)).label("messages"),
)


_THREAD_OWNER = (
    select(owners.c.name, threads.c.private)
    .join(threads, threads.c.owner == owners.c.key)
    .where(threads.c.digest == bindparam("thread"))
)
_BOOKMARK_OF = (
    select(owners.c.name, bookmarks.c.body)
    .join(bookmarks, bookmarks.c.owner == owners.c.key)
    .where(owners.c.key == bindparam("owner"), bookmarks.c.name == bindparam("name"))
)


def claim_thread(
    ledger: Ledger, user_id: str, thread_id: str, *, started_by: Callable[[], object] = lambda: None
) -> bool:
    """Assigns an unclaimed checkpointer thread to the user, and returns whether the thread is private.

    Raises `NotFoundError` if another user owns the thread, or if it is unclaimed and `started_by` returns another user.
    """
    digest = ledger.codec.digest("thread", thread_id)
    with ledger.db.read() as connection:
        found = connection.execute(_THREAD_OWNER, {"thread": digest}).first()
    if found is None:
        if started_by() not in (None, user_id):
            raise NotFoundError("thread", thread_id)
        with ledger.db.write() as connection:
            owner = ledger.lock_owner(connection, user_id, create=True)
            claim = {"digest": digest, "owner": owner and owner.key, "name": rows.encode_json(thread_id, ledger.codec)}
            connection.execute(ledger.db.insert(threads).values(private=False, **claim).on_conflict_do_nothing())
            found = connection.execute(_THREAD_OWNER, {"thread": digest}).one()
    if rows.decode_json(found.name, ledger.codec) != user_id:
        raise NotFoundError("thread", thread_id)
    return bool(found.private)


def thread_user(ledger: Ledger, thread_id: str) -> str | None:
    """Who has claimed the thread, if anyone has."""
    with ledger.db.read() as connection:
        found = connection.execute(_THREAD_OWNER, {"thread": ledger.codec.digest("thread", thread_id)}).first()
    return rows.decode_json(found.name, ledger.codec) if found else None


def owners_with_items_before(ledger: Ledger, messages: datetime | None, facts: datetime | None) -> list[str]:
    """The owners who have a message older than `messages`, or a fact version recorded before `facts`."""
    spoken = items.c.kind.in_(("user", "assistant", "tool"))
    cutoffs = ((spoken, items.c.at, messages), (true(), items.c.recorded_at, facts))
    older = (kind & (column < rows.micros(when)) for kind, column, when in cutoffs if when)
    owner_keys = select(items.c.owner).where(items.c.body.is_not(None), or_(*older))
    with ledger.db.read() as connection:
        names = connection.scalars(select(owners.c.name).where(owners.c.key.in_(owner_keys)))
        return [rows.decode_json(name, ledger.codec) for name in names]


def owners_with_bookmarks(ledger: Ledger, prefix: str) -> list[str]:
    holders = select(bookmarks.c.owner).where(bookmarks.c.name.startswith(prefix, autoescape=True))
    with ledger.db.read() as connection:
        names = connection.scalars(select(owners.c.name).where(owners.c.key.in_(holders)))
        return [rows.decode_json(name, ledger.codec) for name in names]


def bookmark_of(ledger: Ledger, owner_key: int, name: str) -> tuple[str, Any] | None:
    """The name of the owner with this key and the value of their bookmark, if they have it."""
    with ledger.db.read() as connection:
        found = connection.execute(_BOOKMARK_OF, {"owner": owner_key, "name": name}).first()
    return found and (rows.decode_json(found.name, ledger.codec), rows.decode_json(found.body, ledger.codec))


def thread_ids(ledger: Ledger, user_id: str) -> list[str]:
    """The checkpointer threads that the user owns."""
    with ledger.db.read() as connection:
        names = connection.scalars(select(threads.c.name).where(owned(ledger, threads, user_id)))
        return [rows.decode_json(name, ledger.codec) for name in names]


def erase(ledger: Ledger, user_id: str) -> Receipt:
    """Deletes all of the user's rows, and queues the removal of their vectors from the vector store."""
    with ledger.db.write() as connection:
        owner = ledger.lock_owner(connection, user_id, create=False)
        connection.execute(delete(documents).where(documents.c.user == ledger.codec.digest("user", user_id)))
        if owner is None:
            return Receipt()
        counts = select(*ITEM_COUNTS)
        facts, messages = connection.execute(counts.where(items.c.owner == owner.key)).one()
        for table in metadata.tables.values():
            if "owner" in table.c:
                connection.execute(delete(table).where(table.c.owner == owner.key))
        connection.execute(delete(grants).where(grants.c.member == owner.key))
        connection.execute(delete(owners).where(owners.c.key == owner.key))
        connection.execute(insert(jobs).values(kind=PURGE, owner=owner.key, item=0, due=0, attempts=0))
    return Receipt(facts=facts, messages=messages)


def status(ledger: Ledger, user_id: str | None) -> Status:
    """The totals of one user, or of all."""
    extracting = jobs.c.kind.startswith(EXTRACT)
    my_jobs = owned(ledger, jobs, user_id)
    per_owner = select(*ITEM_COUNTS).where(owned(ledger, items, user_id)).group_by(items.c.owner).subquery()
    waiting = select(
        func.count().filter(extracting),
        func.count().filter(extracting, jobs.c.attempts > 0),
        func.count().filter(jobs.c.kind == EMBED),
    ).select_from(jobs)
    latest = select(jobs.c.error).where(my_jobs, jobs.c.error.is_not(None)).order_by(jobs.c.due.desc()).limit(1)
    usage = select(*map(func.sum, owners.c["calls", "input_tokens", "output_tokens", "refused"]))
    if user_id is not None:
        usage = usage.where(owners.c.digest == ledger.codec.digest("user", user_id))
    with ledger.db.read() as connection:
        facts, messages = (int(n or 0) for n in connection.execute(select(*map(func.sum, per_owner.c))).one())
        queued, failed, unembedded = connection.execute(waiting.where(my_jobs)).one()
        error = connection.scalar(latest)
        calls, input_tokens, output_tokens, refused = (int(n or 0) for n in connection.execute(usage).one())
    last_error = rows.decode_json(error, ledger.codec) if error else None
    return Status(facts, messages, queued, failed, unembedded, last_error, calls, input_tokens, output_tokens, refused)


def owned(ledger: Ledger, table: Table, user_id: str | None) -> ColumnElement[bool]:
    """Matches the table's rows of one user, or with None those of all."""
    if user_id is None:
        return true()
    key = select(owners.c.key).where(owners.c.digest == ledger.codec.digest("user", user_id))
    return table.c.owner == key.scalar_subquery()


class RecallUse(NamedTuple):
    at: datetime
    used: list[int]


def recalling_replies(reader: Reader) -> Iterator[RecallUse]:
    """For each reply that had memories in its prompt, its time and the keys of those memories."""
    replies = select(items.c.at, items.c.body).where(
        items.c.owner == reader.owner.key, items.c.kind == "assistant", items.c.body.is_not(None)
    )
    for at, body in reader.connection.execute(replies):
        if used := rows.decode_json(body, reader.codec).get("used"):
            yield RecallUse(rows.from_micros(at), used)


def users_to_consolidate(ledger: Ledger, *, quiet_since: datetime, consolidated_before: datetime) -> list[str]:
    """The users whose memory has changed since it was last consolidated, longest waiting first."""
    names = select(owners.c.name).where(
        owners.c.kind == "user",
        owners.c.clock > owners.c.consolidated,
        owners.c.clock <= rows.micros(quiet_since),
        owners.c.consolidated <= rows.micros(consolidated_before),
    )
    with ledger.db.read() as connection:
        return [
            rows.decode_json(name, ledger.codec) for name in connection.scalars(names.order_by(owners.c.consolidated))
        ]


def mark_consolidated(ledger: Ledger, user_id: str) -> None:
    with ledger.db.write() as connection:
        if owner := ledger.lock_owner(connection, user_id, create=False):
            marked = update(owners).values(consolidated=rows.micros(owner.now))
            connection.execute(marked.where(owners.c.key == owner.key))
