"""What concerns a user as a whole: their threads, their totals, and erasing them."""

from sqlalchemy import ColumnElement, Table, delete, distinct, func, insert, select, true

from factkeep.domain.errors import NotFoundError
from factkeep.domain.results import Receipt, Status
from factkeep.stores.ledger import Ledger, rows
from factkeep.stores.ledger.jobs import EMBED, EXTRACT, PURGE
from factkeep.stores.ledger.schema import documents, items, jobs, metadata, owners, threads

_LIVE_MESSAGE = (items.c.kind != rows.FACT) & items.c.body.is_not(None)


def claim_thread(ledger: Ledger, user_id: str, thread_id: str) -> None:
    """Makes a checkpointer thread the user's if it is nobody's. Another user's thread does not exist."""
    digest = ledger.codec.digest("thread", thread_id)
    holder = select(owners.c.digest).join(threads, threads.c.owner == owners.c.key).where(threads.c.digest == digest)
    with ledger.db.read() as connection:
        found = connection.scalar(holder)
    if found is None:
        with ledger.db.write() as connection:
            owner = ledger.lock_owner(connection, user_id, create=True)
            claim = {
                "private": False,
                "digest": digest,
                "owner": owner and owner.key,
                "name": rows.sealed(thread_id, ledger.codec),
            }
            connection.execute(ledger.db.insert(threads).values(claim).on_conflict_do_nothing())
            found = connection.scalar(holder)
    if found != ledger.codec.digest("user", user_id):
        raise NotFoundError("thread", thread_id)


def thread_ids(ledger: Ledger, user_id: str) -> list[str]:
    """The checkpointer threads that the user owns."""
    with ledger.db.read() as connection:
        names = connection.scalars(select(threads.c.name).where(_owned(ledger, threads, user_id)))
        return [rows.unsealed(name, ledger.codec) for name in names]


def erase(ledger: Ledger, user_id: str) -> Receipt:
    """Deletes every row of the user's, and queues the purge of their vectors from the store."""
    with ledger.db.write() as connection:
        owner = ledger.lock_owner(connection, user_id, create=False)
        connection.execute(delete(documents).where(documents.c.user == ledger.codec.digest("user", user_id)))
        if owner is None:
            return Receipt()
        counts = select(func.count(distinct(items.c.fact)), func.count().filter(_LIVE_MESSAGE))
        facts, messages = connection.execute(counts.where(items.c.owner == owner.key)).one()
        for table in metadata.tables.values():
            if "owner" in table.c:
                connection.execute(delete(table).where(table.c.owner == owner.key))
        connection.execute(delete(owners).where(owners.c.key == owner.key))
        connection.execute(insert(jobs).values(kind=PURGE, owner=owner.key, item=0, due=0, attempts=0))
    return Receipt(facts=facts, messages=messages)


def status(ledger: Ledger, user_id: str | None) -> Status:
    """The totals of one user, or of all."""
    extracting = jobs.c.kind.startswith(EXTRACT)
    my_jobs = _owned(ledger, jobs, user_id)
    stored = select(func.count(distinct(items.c.fact)), func.count().filter(_LIVE_MESSAGE))
    waiting = select(
        func.count().filter(extracting),
        func.count().filter(extracting, jobs.c.attempts > 0),
        func.count().filter(jobs.c.kind == EMBED),
    ).select_from(jobs)
    latest = select(jobs.c.error).where(my_jobs, jobs.c.error.is_not(None)).order_by(jobs.c.due.desc()).limit(1)
    spent = select(*map(func.sum, owners.c["calls", "input_tokens", "output_tokens", "refused"]))
    if user_id is not None:
        spent = spent.where(owners.c.digest == ledger.codec.digest("user", user_id))
    with ledger.db.read() as connection:
        facts, messages = connection.execute(stored.where(_owned(ledger, items, user_id))).one()
        queued, failed, unembedded = connection.execute(waiting.where(my_jobs)).one()
        error = connection.scalar(latest)
        calls, input_tokens, output_tokens, refused = (int(n or 0) for n in connection.execute(spent).one())
    last_error = rows.unsealed(error, ledger.codec) if error else None
    return Status(facts, messages, queued, failed, unembedded, last_error, calls, input_tokens, output_tokens, refused)


def _owned(ledger: Ledger, table: Table, user_id: str | None) -> ColumnElement[bool]:
    if user_id is None:
        return true()
    key = select(owners.c.key).where(owners.c.digest == ledger.codec.digest("user", user_id))
    return table.c.owner == key.scalar_subquery()
