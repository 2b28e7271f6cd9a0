"""What recall reads: an outline of each of an owner's items, their vectors, and a few items in full."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Row, Select, bindparam, literal, select

from factkeep.domain.errors import StorageError
from factkeep.domain.items import Item, Owner, PendingReview
from factkeep.domain.notes import is_on_demand
from factkeep.language import LANGUAGE
from factkeep.stores.ledger import rows
from factkeep.stores.ledger.codec import Codec
from factkeep.stores.ledger.database import Database, in_values
from factkeep.stores.ledger.jobs import CATALOG
from factkeep.stores.ledger.ledger import Ledger
from factkeep.stores.ledger.reader import Reader, access_of
from factkeep.stores.ledger.schema import VECTOR_OF_ITEM, catalogs, items, jobs, owners, vectors

# Bounds the rows in memory during a scan, and the parameters of one statement.
_PAGE_SIZE = 8192

_OUTLINES = select(*items.c["key", "stamp", "kind", "at", "until", "thread", "terms", "body"]).where(
    items.c.owner == bindparam("owner")
)
_EVERY_OUTLINE = _OUTLINES.order_by(items.c.key)
# The `+ 0` makes SQLite use the index on `stamp`. Ordering by the bare key would scan all of the owner's rows.
_CHANGED_OUTLINES = _OUTLINES.where(items.c.stamp > bindparam("since")).order_by(items.c.key + 0)
_CHANGED_WITH_VECTORS = _CHANGED_OUTLINES.add_columns(select(vectors.c.data).where(VECTOR_OF_ITEM).scalar_subquery())
_CATALOG = select(catalogs.c.version, catalogs.c.body).where(catalogs.c.owner == bindparam("owner"))
_EVERY_VECTOR = select(vectors.c.item, vectors.c.data).where(
    vectors.c.owner == bindparam("owner"), vectors.c.embedder == bindparam("embedder")
)
_SOME_VECTORS = _EVERY_VECTOR.where(in_values(vectors.c.item))


class ItemOutline(NamedTuple):
    """The fields needed to filter and shortlist an item. They are much faster to load than the whole item."""

    key: int
    stamp: int
    kind: str
    """A message's origin, or "fact"."""
    at: int
    until: int | None
    thread: int
    """A short digest; 0 for none."""
    terms: bytes | None = None
    """The output of `packed_terms`. None if the item has no visible text, and then the fields below are empty."""
    text: str = ""
    place: tuple[str | None, ...] = (None, None)
    metadata: str = "{}"
    speaker: str | None = None
    source_id: str | None = None
    source: int = 0
    """For a fact, the latest message that it cites."""
    pinned: bool = False
    safety: int = 0
    """The `LANGUAGE.health.safety_rank` of a pinned fact."""
    instruction: bool = False
    archived: bool = False
    on_demand: bool = False
    """Whether it is a note that a search can find, but that is never recalled into a prompt automatically."""
    aliases: Sequence[tuple[str, ...]] = ()
    """For a fact, the names of each of its entities that has several."""
    labels: tuple[str, str | None] = ("", None)
    """A fact's kind and category."""
    vectors: bytes = b""
    """Packed, if they were asked for."""


class OutlineReader:
    def __init__(self, ledger: Callable[[], Ledger]) -> None:
        self._ledger = ledger

    @property
    def _db(self) -> Database:
        return self._ledger().db

    @cached_property
    def _codec(self) -> Codec:
        return self._ledger().codec

    def thread(self, thread_id: str | None) -> int:
        """The value of `ItemOutline.thread` for this thread."""
        return self._codec.short(thread_id)

    def spaces(self, user_id: str) -> list[str]:
        """The shared spaces that the user may read at this instant."""
        with self._db.read() as connection:
            return list(access_of(connection, self._codec, user_id))

    def stored_catalog(self, owner: Owner) -> tuple[int, bytes] | None:
        """What `Transaction.store_catalog` was last given, with the owner's version at the time."""
        with self._db.read() as connection:
            found = connection.execute(_CATALOG, {"owner": owner.key}, execution_options={"binary": True}).first()
        return (found.version, self._codec.decrypt(found.body)) if found else None

    def renew_catalog(self, owner: Owner) -> None:
        """Queues the storing of a new catalog. A read need not fail because the ledger cannot be written to."""
        job = select(literal(CATALOG), owners.c.key, owners.c.size, literal(0), literal(0)).where(
            owners.c.key == owner.key
        )
        with suppress(StorageError), self._db.read() as connection:
            connection.execute(
                self._db.insert(jobs)
                .from_select(["kind", "owner", "item", "due", "attempts"], job)
                .on_conflict_do_nothing()
            )

    def changed(self, owner: Owner, since: int, *, with_vectors: bool = False) -> Iterator[list[ItemOutline]]:
        """Pages of the items written after the owner's version `since`, removed ones included, in key order."""
        statement = _CHANGED_WITH_VECTORS if with_vectors else _CHANGED_OUTLINES if since else _EVERY_OUTLINE
        for page in self._pages(statement, owner=owner.key, since=since, embedder=owner.embedder):
            yield [self._outline(*row) for row in page]

    def vectors(self, owner: Owner, keys: Sequence[int] | None = None) -> Iterator[Sequence[Row[int, bytes]]]:
        """Pages of (key, packed vectors) for the given items, or for all. Items without vectors are left out."""
        owner_params = {"owner": owner.key, "embedder": owner.embedder}
        if keys is None:
            yield from self._pages(_EVERY_VECTOR, **owner_params)
            return
        for start in range(0, len(keys), _PAGE_SIZE):
            yield from self._pages(_SOME_VECTORS, in_values=keys[start : start + _PAGE_SIZE], **owner_params)

    def items(self, owner: Owner, keys: Collection[int]) -> dict[int, Item]:
        """Those of the items that still exist."""
        with self._db.read() as connection:
            return Reader(connection, self._codec, owner).items(keys)

    def pending_reviews(self, owner: Owner) -> list[PendingReview]:
        with self._db.read() as connection:
            return Reader(connection, self._codec, owner).pending_reviews()

    def _pages(
        self, statement: Select[*tuple[Any, ...]], **params: object
    ) -> Iterator[Sequence[Row[*tuple[Any, ...]]]]:
        with self._db.read() as connection:
            yield from connection.execute(statement, params, execution_options={"binary": True}).partitions(_PAGE_SIZE)

    def _outline(
        self,
        key: int,
        stamp: int,
        kind: str,
        at: int,
        until: int | None,
        thread: int,
        terms: bytes | None,
        body: bytes,
        packed: bytes | None = None,
    ) -> ItemOutline:
        if terms is None:
            return ItemOutline(key, stamp, kind, at, until, thread)
        fields = rows.decode_json(body, self._codec)
        field = fields.get
        return ItemOutline(
            key,
            stamp,
            kind,
            at,
            until,
            thread,
            self._codec.decrypt(terms),
            fields["text"],
            tuple(field("place", (None, None))),
            orjson.dumps(fields["metadata"]).decode() if "metadata" in fields else "{}",
            field("speaker") if kind == "user" else field("author"),
            field("source_id"),
            max(fields["citations"])[0] if "citations" in fields else 0,
            field("pinned", False),
            LANGUAGE.health.safety_rank(fields["text"], field("category")) if field("pinned") else 0,
            field("kind") == "procedure",
            field("archived", False),
            kind == "note" and is_on_demand(fields["metadata"]["path"]),
            [(name, *more) for name, _, more in fields["entities"] if more] if "entities" in fields else (),
            (field("kind", "semantic"), field("category")) if kind == rows.FACT else ("", None),
            packed or b"",
        )
