"""Switches a ledger to a new embedder, by storing its vectors beside the current ones until all are ready."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, exists, func, insert, literal, select, update

from factkeep.domain.items import Item
from factkeep.models.embedder import Embedder
from factkeep.stores.ledger import Ledger, rows
from factkeep.stores.ledger.jobs import EMBED
from factkeep.stores.ledger.schema import embedders, items, jobs, owners, state, vectors

# The page size bounds the work that an interruption loses, and how long a write holds its owner's lock.
_PAGE_SIZE = 256


class UnstagedItem(NamedTuple):
    item: Item
    stamp: int


class Staging:
    """Use from one process at a time. It resumes from what an earlier run staged with the same embedder."""

    def __init__(self, ledger: Ledger, embedder: Embedder) -> None:
        self._db = ledger.db
        self._codec = ledger.codec
        probe = embedder.probe
        with self._db.write() as connection:
            current = connection.execute(select(state.c.embedder)).scalar_one()
            known = connection.execute(select(embedders).where(embedders.c.id >= current)).all()
            same = [row.id for row in known if embedder.matches(row.probe)]
            self._id: int = min(same) if same else max((row.id for row in known), default=0) + 1
            if not same:
                connection.execute(insert(embedders).values(id=self._id, name=embedder.name, probe=probe))
        self.is_current = self._id == current

    def remaining(self) -> dict[int, int]:
        """For each owner who has any, how many items have yet to be staged."""
        query = select(items.c.owner, func.count()).where(self._unstaged).group_by(items.c.owner)
        with self._db.read() as connection:
            return dict(connection.execute(query).all())

    def pages(self, owner: int) -> Iterator[Sequence[UnstagedItem]]:
        query = select(items).where(items.c.owner == owner, self._unstaged).order_by(items.c.key).limit(_PAGE_SIZE)
        after = 0
        while True:
            with self._db.read() as connection:
                page = connection.execute(query.where(items.c.key > after)).all()
            if not page:
                return
            yield [UnstagedItem(rows.item_from(row.body, self._codec), row.stamp) for row in page]
            after = page[-1].key

    def stage(self, owner: int, embedded: Mapping[tuple[int, int], bytes]) -> None:
        """Stores vectors, keyed by item key and stamp. Skips items that have since been changed or removed."""
        present = select(items.c.key, items.c.stamp).where(
            items.c.owner == owner, items.c.key.in_([key for key, _ in embedded])
        )
        with self._db.write() as connection:
            connection.execute(select(owners.c.key).where(owners.c.key == owner).with_for_update())
            staged = [
                {"owner": owner, "embedder": self._id, "item": key, "data": embedded[key, stamp]}
                for key, stamp in connection.execute(present)
                if (key, stamp) in embedded
            ]
            if staged:
                connection.execute(insert(vectors), staged)

    def switch(self) -> None:
        """Makes the staged embedder the current one, and queues embed jobs for items written too late to be staged."""
        late = select(literal(EMBED), items.c.owner, items.c.key, literal(0), literal(0)).where(self._unstaged)
        with self._db.write() as connection:
            if connection.dialect.name == "postgresql":
                # Block all writers, each of which starts by locking a row of this table. SQLite has only one anyway.
                connection.exec_driver_sql(f"LOCK TABLE {owners.name} IN EXCLUSIVE MODE")
            connection.execute(delete(jobs).where(jobs.c.kind == EMBED))
            connection.execute(insert(jobs).from_select(["kind", "owner", "item", "due", "attempts"], late))
            connection.execute(update(state).values(embedder=self._id))
        self.is_current = True

    def discard_others(self) -> None:
        """Deletes every other embedder's vectors, an owner at a time so that no writer waits long."""
        with self._db.read() as connection:
            if not connection.scalar(select(exists().where(embedders.c.id != self._id))):
                return
            keys = connection.scalars(select(owners.c.key)).all()
        for owner in keys:
            with self._db.write() as connection:
                connection.execute(select(owners.c.key).where(owners.c.key == owner).with_for_update())
                connection.execute(delete(vectors).where(vectors.c.owner == owner, vectors.c.embedder != self._id))
        with self._db.write() as connection:
            connection.execute(delete(embedders).where(embedders.c.id != self._id))

    @property
    def _unstaged(self) -> ColumnElement[bool]:
        staged = exists().where(
            vectors.c.owner == items.c.owner, vectors.c.embedder == self._id, vectors.c.item == items.c.key
        )
        return items.c.terms.is_not(None) & ~staged
