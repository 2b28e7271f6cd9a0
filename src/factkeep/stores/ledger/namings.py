"""What the entity graph reads: the names in each fact, in a fraction of the time of the facts themselves."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple, cast

import orjson
from sqlalchemy import bindparam, or_, select

from factkeep.domain.items import Entity, Link, Version
from factkeep.domain.scope import GENERAL, Place
from factkeep.stores.ledger import rows
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import items

_TRUE = (
    select(items.c.body)
    .where(items.c.owner == bindparam("owner"), items.c.fact.is_not(None), ~items.c.retired)
    .where(items.c.at <= bindparam("when"), or_(items.c.until.is_(None), items.c.until > bindparam("when")))
    .order_by(items.c.fact)
)


class Naming(NamedTuple):
    fact: int
    entities: list[Entity]
    links: list[Link]
    body: bytes

    def version(self) -> Version:
        return cast(Version, rows.restored(orjson.loads(self.body)))


def namings(reader: Reader, place: Place, when: datetime) -> Iterator[Naming]:
    """The facts that were true at `when` and that name anything, oldest first."""
    for (sealed,) in reader.rows(_TRUE, when=rows.micros(when)):
        fields = orjson.loads(body := reader.codec.open(sealed))
        entities = [Entity(name, type, tuple(aliases)) for name, type, aliases in fields.get("entities", ())]
        links = list(map(Link._make, fields.get("links", ())))
        if (entities or links) and place.sees(Place._make(fields["place"]) if "place" in fields else GENERAL):
            yield Naming(fields["fact"], entities, links, body)
