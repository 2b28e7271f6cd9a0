"""Who may use which shared space. A space is an owner like a user, and a grant ties the two."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select

from factkeep.domain.items import Access
from factkeep.domain.scope import SPACE_MARK
from factkeep.stores.ledger import rows
from factkeep.stores.ledger.codec import Codec
from factkeep.stores.ledger.schema import grants, owners

_space, _member = owners.alias("space"), owners.alias("member")
_GRANTS = (
    select(_space.c.name, _member.c.name, grants.c.access)
    .join(_space, _space.c.key == grants.c.owner)
    .join(_member, _member.c.key == grants.c.member)
)
_OF_MEMBER = _GRANTS.where(_member.c.digest == bindparam("digest"))
_OF_SPACE = _GRANTS.where(_space.c.digest == bindparam("digest"))


class Grant(NamedTuple):
    space: str
    member: str
    access: Access | None
    """None once it is revoked."""


def grants_of(connection: Connection, codec: Codec, owner: str) -> list[Grant]:
    """The grants on a space, or those that a user holds or has held, by the ledger's name for either."""
    statement = _OF_SPACE if owner.startswith(SPACE_MARK) else _OF_MEMBER
    found = connection.execute(statement, {"digest": codec.digest("user", owner)})
    return sorted(
        Grant(rows.unsealed(space, codec).removeprefix(SPACE_MARK), rows.unsealed(member, codec), access)
        for space, member, access in found
    )


def set_grant(connection: Connection, space: int, member: int, access: Access | None) -> None:
    connection.execute(delete(grants).where(grants.c.owner == space, grants.c.member == member))
    connection.execute(insert(grants).values(owner=space, member=member, access=access))
