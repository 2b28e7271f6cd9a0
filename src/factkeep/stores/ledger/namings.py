"""What the entity graph reads: the names in each fact, in a fraction of the time of the facts themselves."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import NamedTuple

from sqlalchemy import bindparam, case, func, or_, select

from factkeep.domain.items import Entity, Link
from factkeep.domain.scope import Place
from factkeep.stores.ledger import rows
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import items

_WHEN = bindparam("when", type_=items.c.at.type)
_UNENDED = (
    items.c.owner == bindparam("owner"),
    items.c.fact.is_not(None),
    ~items.c.retired,
    or_(items.c.until.is_(None), items.c.until > _WHEN),
)
_TRUE = select(items.c.body).where(*_UNENDED, items.c.at <= _WHEN).order_by(items.c.fact)
_NEXT_CHANGE = select(func.min(case((items.c.at > _WHEN, items.c.at), else_=items.c.until))).where(*_UNENDED)


class Naming(NamedTuple):
    """One version of a fact, without its text."""

    key: int
    fact: int
    entities: tuple[Entity, ...]
    links: tuple[Link, ...]


def namings(reader: Reader, place: Place, when: datetime) -> Iterator[Naming]:
    """The facts that were true at `when` and that name anything, oldest first."""
    # Most names recur, and sharing them spares memory and the garbage collector.
    entity, link = cache(Entity), cache(Link)
    for body in reader.connection.scalars(_TRUE, {"owner": reader.owner.key, "when": rows.micros(when)}):
        fields = rows.unsealed(body, reader.codec)
        entities = tuple([entity(name, type, tuple(aliases)) for name, type, aliases in fields.get("entities", ())])
        links = tuple([link(*one) for one in fields.get("links", ())])
        if (entities or links) and ("place" not in fields or place.sees(Place(*fields["place"]))):
            yield Naming(fields["key"], fields["fact"], entities, links)


def next_change(reader: Reader, when: datetime) -> datetime | None:
    """The first instant after `when` at which a fact starts or stops being true."""
    [(micros,)] = reader.rows(_NEXT_CHANGE, when=rows.micros(when))
    return None if micros is None else rows.from_micros(micros)
