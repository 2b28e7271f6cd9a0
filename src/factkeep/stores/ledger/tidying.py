"""What consolidation asks of the ledger: who is due for it, and what replies have recalled."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select, update

from factkeep.stores.ledger import rows
from factkeep.stores.ledger.ledger import Ledger
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import items, owners


class Use(NamedTuple):
    at: datetime
    used: list[int]


def recalling_replies(reader: Reader) -> Iterator[Use]:
    """When each reply that had memories in its prompt was given, and their keys."""
    replies = select(items.c.at, items.c.body).where(
        items.c.owner == reader.owner.key, items.c.kind == "assistant", items.c.body.is_not(None)
    )
    for at, body in reader.connection.execute(replies):
        if used := rows.unsealed(body, reader.codec).get("used"):
            yield Use(rows.from_micros(at), used)


def due_users(ledger: Ledger, *, quiet_since: datetime, untidied_since: datetime) -> list[str]:
    """The users whose memory has changed since it was last consolidated, longest waiting first."""
    names = select(owners.c.name).where(
        owners.c.kind == "user",
        owners.c.clock > owners.c.consolidated,
        owners.c.clock <= rows.micros(quiet_since),
        owners.c.consolidated <= rows.micros(untidied_since),
    )
    with ledger.db.read() as connection:
        return [rows.unsealed(name, ledger.codec) for name in connection.scalars(names.order_by(owners.c.consolidated))]


def mark_consolidated(ledger: Ledger, user_id: str) -> None:
    with ledger.db.write() as connection:
        if owner := ledger.lock_owner(connection, user_id, create=False):
            marked = update(owners).values(consolidated=rows.micros(owner.now))
            connection.execute(marked.where(owners.c.key == owner.key))
