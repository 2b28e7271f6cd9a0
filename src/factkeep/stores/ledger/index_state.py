"""The ledger's record of the vector index: which generation is current, and which changes it still lacks.

A generation is one build of the index. An owner's watermark, `indexed`, is the version up to which the index has that
owner's changes.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, and_, bindparam, delete, exists, func, null, select, true, tuple_, union_all, update

from factkeep.domain.items import Owner
from factkeep.stores.ledger.database import Database
from factkeep.stores.ledger.jobs import PURGE
from factkeep.stores.ledger.schema import VECTOR_OF_ITEM, behind, embedders, items, jobs, owners, state, vectors

_PAGE_SIZE = 5_000


class Generation(NamedTuple):
    """One build of the vector index, as the ledger records it."""

    backend: str | None
    """None until the data is first opened."""
    name: str | None
    """None when the next write to the index must start a new one."""
    embedder: int
    width: int
    """0 until the first vector is stored."""


class OwnerLag(NamedTuple):
    """An owner's watermark and current version. The index lacks the changes between the two."""

    owner: int
    indexed: int
    version: int
    size: int


class PendingWork(NamedTuple):
    """All the changes that the index lacks, read at one instant."""

    generation: Generation
    lags: list[OwnerLag]
    erased: list[int]
    """Erased owners, whose vectors must be deleted."""

    @property
    def pending(self) -> bool:
        return bool(self.lags or self.erased)


class VectorChange(NamedTuple):
    stamp: int
    key: int
    data: bytes | None
    """The packed vectors, or None if the item should not be found."""


_GENERATION = select(
    state.c.store, state.c.generation, state.c.embedder, func.coalesce(func.length(embedders.c.probe), 0)
).outerjoin_from(state, embedders, embedders.c.id == state.c.embedder)
_OWNER_STATUS = (
    _GENERATION.add_columns(owners.c.indexed, owners.c.version)
    .join(owners, true())
    .where(owners.c.key == bindparam("owner"))
)
_PURGE = jobs.c.kind == PURGE
_WAITING = union_all(
    select(*owners.c["key", "indexed", "version", "size"]).where(behind),
    select(jobs.c.owner, null(), null(), null()).where(_PURGE),
).subquery()
_WORK = _GENERATION.add_columns(*_WAITING.c).outerjoin(_WAITING, true()).order_by(_WAITING.c.key)
_SET_WATERMARK = (
    update(owners)
    .where(owners.c.key == bindparam("owner"), exists().where(state.c.generation == bindparam("current")))
    .values(indexed=bindparam("mark"))
)
_REMOVED = (
    select(items.c.body.is_(None))
    .join_from(owners, items, and_(items.c.owner == owners.c.key, items.c.stamp > owners.c.indexed))
    .where(behind)
    .limit(bindparam("most"))
)
_CHANGES = (
    select(items.c.stamp, items.c.key, vectors.c.data)
    .outerjoin_from(items, vectors, VECTOR_OF_ITEM)
    .where(items.c.owner == bindparam("owner"), items.c.stamp.between(bindparam("first"), bindparam("last")))
)
_CHANGES_AFTER = (
    _CHANGES.where(tuple_(items.c.stamp, items.c.key) > tuple_(bindparam("first"), bindparam("key")))
    .order_by(items.c.stamp, items.c.key)
    .limit(_PAGE_SIZE)
)
_COUNT_INDEXED = (
    select(func.count())
    .join_from(items, vectors, VECTOR_OF_ITEM)
    .where(items.c.owner == bindparam("owner"), items.c.stamp <= bindparam("indexed"))
)
_VECTORS_AFTER = (
    select(vectors.c.item, vectors.c.data)
    .where(vectors.c.owner == bindparam("owner"), vectors.c.embedder == bindparam("embedder"))
    .where(vectors.c.item > bindparam("key"))
    .order_by(vectors.c.item)
    .limit(_PAGE_SIZE)
)


class IndexState:
    """Reads and updates the index's state. Hold the ledger's "index" lock around any method that writes."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def generation(self) -> Generation:
        with self._db.read() as connection:
            return Generation(*connection.execute(_GENERATION).one())

    def latest_owners(self, min_size: int, limit: int) -> list[OwnerLag]:
        """The indexed owners of at least this size who have written most recently."""
        large = select(*owners.c["key", "indexed", "version", "size"]).where(owners.c.size >= min_size)
        latest = large.where(owners.c.indexed > 0).order_by(owners.c.clock.desc()).limit(limit)
        with self._db.read() as connection:
            return list(map(OwnerLag._make, connection.execute(latest)))

    def work(self) -> PendingWork:
        with self._db.read() as connection:
            rows = connection.execute(_WORK).all()
        lags = [OwnerLag(*row[4:]) for row in rows if row.version]
        return PendingWork(Generation(*rows[0][:4]), lags, [row.key for row in rows if row.key and not row.version])

    def has_backlog_or_removals(self, threshold: int) -> bool:
        """Whether `threshold` items have changed since their owners' watermarks, or any has been removed."""
        with self._db.read() as connection:
            removed = connection.scalars(_REMOVED, {"most": threshold}).all()
        return len(removed) == threshold or any(removed)

    def begin(self, name: str | None) -> None:
        with self._db.write() as connection:
            connection.execute(update(state).values(generation=name))

    def start_over(self, backend: str) -> None:
        with self._db.write() as connection:
            connection.execute(update(state).values(store=backend))
            reset_index(connection)

    def changes(self, lag: OwnerLag, embedder: int) -> Iterator[VectorChange]:
        """The owner's unindexed changes, oldest first.

        An item that changes again meanwhile is left for the next sync.
        """
        page = {"owner": lag.owner, "embedder": embedder, "first": lag.indexed + 1, "key": -1, "last": lag.version}
        while True:
            with self._db.read() as connection:
                changes = [VectorChange(*row) for row in connection.execute(_CHANGES_AFTER, page)]
            yield from changes
            if len(changes) < _PAGE_SIZE:
                return
            page |= {"first": changes[-1].stamp, "key": changes[-1].key}

    def set_watermarks(self, generation: Generation, indexed: Mapping[int, int]) -> None:
        """Sets owners' watermarks.

        Does nothing if the generation was replaced, which can happen if the lock was lost.
        """
        if params := [
            {"owner": owner, "mark": indexed[owner], "current": generation.name} for owner in sorted(indexed)
        ]:
            with self._db.write() as connection:
                connection.execute(_SET_WATERMARK, params)

    def finish_purge(self, owner: int) -> None:
        with self._db.write() as connection:
            connection.execute(delete(jobs).where(_PURGE, jobs.c.owner == owner))

    def owner_status(self, owner: Owner) -> tuple[Generation, OwnerLag] | None:
        """The generation and the owner's watermark in it, read together. None for an erased owner."""
        with self._db.read() as connection:
            row = connection.execute(_OWNER_STATUS, {"owner": owner.key}).first()
        return (Generation(*row[:-2]), OwnerLag(owner.key, row.indexed, row.version, owner.size)) if row else None

    def count_indexed(self, lag: OwnerLag, embedder: int) -> int:
        """How many of the owner's vectors the index must hold: those unchanged since the watermark."""
        with self._db.read() as connection:
            values = {"owner": lag.owner, "embedder": embedder, "indexed": lag.indexed}
            return int(connection.execute(_COUNT_INDEXED, values).scalar_one())

    def unindexed(self, lag: OwnerLag, embedder: int) -> dict[int, bytes | None]:
        """Every item changed since the owner's watermark, with its packed vectors if it has any."""
        values = {"owner": lag.owner, "embedder": embedder, "first": lag.indexed + 1, "last": 2**62}
        with self._db.read() as connection:
            return {row.key: row.data for row in connection.execute(_CHANGES, values)}

    def vectors(self, owner: Owner) -> Iterator[dict[int, bytes]]:
        """All of an owner's packed vectors by item, a page at a time."""
        values = {"owner": owner.key, "embedder": owner.embedder, "key": -1}
        while True:
            with self._db.read() as connection:
                page = dict(connection.execute(_VECTORS_AFTER, values).all())
            yield page
            if len(page) < _PAGE_SIZE:
                return
            values["key"] = max(page)


def reset_index(connection: Connection) -> None:
    """Records that there is no index, so that the next sync builds a new one."""
    connection.execute(update(state).values(generation=None))
    connection.execute(update(owners).where(owners.c.indexed > 0).values(indexed=0))
    connection.execute(delete(jobs).where(_PURGE))
