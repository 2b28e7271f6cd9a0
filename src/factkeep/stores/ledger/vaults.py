"""Queries behind vaults. The first is on the path of every turn, so it is a single statement."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from factkeep.stores.ledger import rows
from factkeep.stores.ledger.ledger import Ledger
from factkeep.stores.ledger.schema import ATTACHMENT, bookmarks, notes, owners

_STANDING = select(
    owners.c.key,
    select(func.max(notes.c.key)).where(notes.c.owner == owners.c.key).scalar_subquery(),
    select(bookmarks.c.body).where(bookmarks.c.owner == owners.c.key, bookmarks.c.name == ATTACHMENT).scalar_subquery(),
).where(owners.c.digest == bindparam("digest"))


class Standing(NamedTuple):
    owner: int = 0
    revision: int = 0
    """The latest of any of the owner's notes."""
    attachment: Any = None


def standing(ledger: Ledger, owner: str) -> Standing:
    with ledger.db.read() as connection:
        row = connection.execute(_STANDING, {"digest": ledger.codec.digest("user", owner)}).first()
    if row is None:
        return Standing()
    key, revision, body = row
    return Standing(key, revision or 0, body and rows.unsealed(body, ledger.codec))


def attachments(ledger: Ledger) -> list[Any]:
    """Those of all owners."""
    with ledger.db.read() as connection:
        bodies = connection.scalars(select(bookmarks.c.body).where(bookmarks.c.name == ATTACHMENT))
        return [rows.unsealed(body, ledger.codec) for body in bodies]
