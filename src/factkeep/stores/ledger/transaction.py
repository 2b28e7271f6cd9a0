"""Changes to one owner's memory, which commit together. The owner's row is locked throughout."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from math import isqrt
from operator import attrgetter

from sqlalchemy import Connection, Executable, Table, bindparam, delete, insert, select, update

from factkeep.domain.items import Consent, Item, Message, Owner, PendingReview, Version
from factkeep.domain.proposals import Extraction
from factkeep.domain.results import Event
from factkeep.stores.ledger import rows
from factkeep.stores.ledger.codec import Codec
from factkeep.stores.ledger.database import in_values
from factkeep.stores.ledger.jobs import CATALOG, EMBED
from factkeep.stores.ledger.reader import LATEST_VERSIONS, Reader
from factkeep.stores.ledger.schema import (
    UNKNOWN_SOURCE,
    bookmarks,
    catalogs,
    embedders,
    events,
    items,
    jobs,
    owners,
    rejections,
    reviews,
    sources,
    threads,
    vectors,
)

_INSERT = {
    table: insert(table) for table in (items, vectors, catalogs, sources, jobs, reviews, bookmarks, rejections, events)
}
_EXISTING_IDENTITIES = [
    select(table.c.identity).where(table.c.owner == bindparam("owner"), in_values(table.c.identity))
    for table in (items, rejections)
]
_UPDATE_ITEM = update(items).where(items.c.owner == bindparam("of"), items.c.key == bindparam("at_key"))
_UPDATE_OWNER = update(owners).where(owners.c.key == bindparam("of"))
_DELETE = {
    column.table: delete(column.table).where(column.table.c.owner == bindparam("of"), column == bindparam("at_key"))
    for column in (vectors.c.item, sources.c.source, jobs.c.item, reviews.c.key)
}
_DELETE_JOB = _DELETE[jobs].where(jobs.c.kind == bindparam("of_kind"))
_DELETE_VECTOR = _DELETE[vectors].where(vectors.c.embedder == bindparam("of_embedder"))
_EMBEDDERS = select(embedders.c.id)
_DELETE_SOURCE = _DELETE[sources].where(sources.c.item == bindparam("of_item"))
_HISTORY_ORDER = attrgetter("at", "key")

SMALLEST_STORED_CATALOG = 128
"""With fewer items, reading them all is as quick as reading a catalog."""


class Transaction(Reader):
    """Writes items, and keeps each one's search terms, vectors and sources consistent with it.

    `embedded` maps texts to their vectors, which are computed beforehand so that no model runs under a lock. An item
    whose text is missing from it gets an embed job.
    """

    def __init__(self, connection: Connection, codec: Codec, owner: Owner, embedded: Mapping[str, bytes]) -> None:
        super().__init__(connection, codec, owner)
        self._embedded = embedded
        self._size = owner.size
        self._changes = 0
        self._words_changed = False
        self._has_reviews = owner.has_reviews
        self.removed: list[Item] = []
        self.overwritten: dict[int, Item] = {}
        """Each item that has been replaced or removed, as it first was. The trash takes its copies from here."""
        self._buffered_inserts: defaultdict[Table, list[Mapping[str, object]]] = defaultdict(list)
        self._new_identities: set[object] = set()
        self._histories: dict[int, list[Version]] = {}

    @property
    def connection(self) -> Connection:
        """The connection, after flushing buffered inserts. Buffering turns many inserts into one call per table."""
        self._flush()
        return self._connection

    def _flush(self) -> None:
        while self._buffered_inserts:
            table, buffered = self._buffered_inserts.popitem()
            self._connection.execute(_INSERT[table], buffered)

    def prefetch_identities(self, drafts: Iterable[Version]) -> None:
        """Looks up in bulk which drafts were never stored or rejected, which saves two queries for each later."""
        identities = {rows.fact_identity(draft, self.codec) for draft in drafts}
        self._new_identities = set[object](identities) - {
            row.identity for statement in _EXISTING_IDENTITIES for row in self.rows_in(statement, identities)
        }

    def versions_with_text(self, draft: Version) -> list[Version]:
        return (
            [] if rows.fact_identity(draft, self.codec) in self._new_identities else super().versions_with_text(draft)
        )

    def was_rejected(self, draft: Version) -> bool:
        return rows.fact_identity(draft, self.codec) not in self._new_identities and super().was_rejected(draft)

    def history(self, fact: int) -> list[Version]:
        """Cached and updated with each write, so that repeated changes to one fact do not reread its history."""
        if fact not in self._histories:
            self._histories[fact] = super().history(fact)
        return list(self._histories[fact])

    def _latest_versions(self, fact: int) -> list[Version]:
        if fact not in self._histories:
            if len(latest := super()._latest_versions(fact)) == LATEST_VERSIONS:
                return latest
            self._histories[fact] = latest
        return self._histories[fact][-LATEST_VERSIONS:]

    def new_key(self) -> int:
        self._size += 1
        return self._size

    def insert(self, new: Sequence[Item]) -> None:
        def content(item: Item) -> bytes | None:
            return self.codec.digest(item.text) if isinstance(item, Message) else None

        self._insert(items, [{"key": i.key, "content": content(i), **self._columns(i)} for i in new])
        self._insert(sources, [{"source": source, "item": item.key} for item in new for source in _sources(item)])
        self._embed(new)
        for item in new:
            self._update_cached_history(None, item)

    def insert_removed(self, messages: Sequence[Message]) -> None:
        """Stores only that these messages were seen, as if they had been forgotten at once."""
        emptied = {"body": None, "terms": None}
        self._insert(
            items,
            [{"key": m.key, "content": self.codec.digest(m.text), **self._columns(m), **emptied} for m in messages],
        )

    def replace(self, old: Item | None, new: Item, *, edited: bool = False) -> None:
        """Overwrites an item. If `old` is None, restores a removed one. `edited` means the caller sent new text."""
        if old:
            self.overwritten.setdefault(old.key, old)
            self._words_changed |= _words_of(old) != _words_of(new)
        content = {"content": self.codec.digest(new.text)} if edited else {}
        self._execute_for_keys(_UPDATE_ITEM, [new.key], **self._columns(new), **content)
        self._update_cached_history(old, new)
        before, after = _sources(old) if old else set(), _sources(new)
        self._execute_for_keys(_DELETE_SOURCE, before - after, of_item=new.key)
        self._insert(sources, [{"source": source, "item": new.key} for source in after - before])
        if old is None or old.visible != new.visible:
            self._delete_vectors([new.key])
            self.dequeue(EMBED, [new.key])
            self._embed([new])

    def remove(self, removed: Collection[Item]) -> None:
        """Removes items, leaving an empty row for each to mark the removal."""
        self.removed += removed
        for item in removed:
            self.overwritten.setdefault(item.key, item)
            cleared = dict.fromkeys(("body", "terms", "fact", "until", "recorded_at", "retired"))
            # Chat messages keep their identity, so that one that is added again stays forgotten. A fact or a passage
            # loses it, so that stating it again stores it anew.
            if not isinstance(item, Message) or item.origin in ("document", "note"):
                cleared["identity"] = None
            self._execute_for_keys(_UPDATE_ITEM, [item.key], stamp=self._stamp(), **cleared)
            self._execute_for_keys(_DELETE_SOURCE, _sources(item), of_item=item.key)
            self._update_cached_history(item, None)
        keys = [item.key for item in removed]
        self._delete_vectors(keys)
        self._execute_for_keys(_DELETE[jobs], keys)

    def attach_vectors(self, keys: Collection[int]) -> None:
        """Finishes the embed jobs of those items whose text is still what was embedded."""
        ready = [item for item in self.items(keys).values() if item.visible in self._embedded]
        done = [item.key for item in ready]
        self._execute_for_keys(_DELETE_VECTOR, done, of_embedder=self.owner.embedder)
        self._embed(ready)
        self.dequeue(EMBED, done)
        self._execute_for_keys(_UPDATE_ITEM, done, stamp=self._stamp(len(done)))

    def store_catalog(self, data: bytes) -> None:
        """`data` must be the catalog of the owner's items as they stand in this transaction."""
        self._delete_catalog()
        self._insert(catalogs, [{"version": self.owner.version, "body": self.codec.encrypt(data)}])

    def enqueue(self, kind: str, keys: Iterable[int]) -> None:
        due = rows.micros(self.owner.now)
        self._insert(jobs, [{"kind": kind, "item": key, "due": due, "attempts": 0} for key in keys])

    def dequeue(self, kind: str, keys: Collection[int]) -> int:
        """Deletes the jobs, and returns how many of them still existed."""
        return self._execute_for_keys(_DELETE_JOB, keys, of_kind=kind)

    def add_review(self, held: PendingReview) -> None:
        key, body = held.version.key, rows.encode_json([rows.to_dict(held.version), held.why], self.codec)
        self._insert(reviews, [{"key": key, "body": body}])
        self._insert(sources, [{"source": source, "item": key} for source in self._sources_of_review(held)])
        self._has_reviews = True

    def reviews_on(self, keys: Collection[int]) -> list[PendingReview]:
        return super().reviews_on(keys) if self._has_reviews else []

    def remove_reviews(self, taken: Collection[PendingReview]) -> None:
        """Takes items out of the review queue."""
        for held in taken:
            listed_under = {*self._sources_of_review(held), UNKNOWN_SOURCE}
            self._execute_for_keys(_DELETE_SOURCE, listed_under, of_item=held.version.key)
        self._execute_for_keys(_DELETE[reviews], [held.version.key for held in taken])

    def reject(self, version: Version) -> None:
        if not self.was_rejected(version):
            self._insert(rejections, [{"identity": rows.fact_identity(version, self.codec)}])

    def set_consent(self, consent: Consent) -> None:
        self.connection.execute(_UPDATE_OWNER, {"of": self.owner.key, "consent": consent})

    def make_private(self, thread_id: str) -> None:
        mine = (threads.c.owner == self.owner.key, threads.c.digest == self.codec.digest("thread", thread_id))
        self.connection.execute(update(threads).where(*mine).values(private=True))

    def log(self, actor: str, action: str, subject: str | None = None) -> None:
        """Adds an event to the audit trail. Does nothing if the owner does not exist."""
        if self.owner.key:
            body = rows.event_body(Event(self.owner.now, actor, action, subject), self.codec)
            self._insert(events, [{"key": self.new_key(), "body": body}])

    def rename_in_log(self, old: str, new: str) -> None:
        for key, event in self.events().items():
            if old in (event.actor, event.subject):
                actor = new if event.actor == old else event.actor
                subject = new if event.subject == old else event.subject
                body = rows.event_body(Event(event.at, actor, event.action, subject), self.codec)
                mine = (events.c.owner == self.owner.key, events.c.key == key)
                self.connection.execute(update(events).where(*mine).values(body=body))

    def set_bookmark(self, name: str, value: object) -> None:
        """Stores a JSON value under `name`; None deletes it."""
        self.connection.execute(delete(bookmarks).where(bookmarks.c.owner == self.owner.key, bookmarks.c.name == name))
        if value is not None:
            self._insert(bookmarks, [{"name": name, "body": rows.encode_json(value, self.codec)}])
            self._has_bookmarks = True

    def record_usage(self, extraction: Extraction, refused: int) -> None:
        amounts = {
            "calls": extraction.calls,
            "input_tokens": extraction.input_tokens,
            "output_tokens": extraction.output_tokens,
            "refused": extraction.malformed + refused,
        }
        if any(amounts.values()):
            totals = {name: owners.c[name] + amount for name, amount in amounts.items()}
            self.connection.execute(_UPDATE_OWNER.values(totals), {"of": self.owner.key})

    def finish(self) -> None:
        """Publishes the changes under the owner's next version."""
        if self._changes or self._size != self.owner.size:
            self._renew_catalog()
            published = {"version": self.owner.version + 1, "size": self._size, "clock": rows.micros(self.owner.now)}
            self.connection.execute(_UPDATE_OWNER, {"of": self.owner.key, **published})
        self._flush()

    def _renew_catalog(self) -> None:
        """Queues the storing of a new catalog, if the old one has words that are gone or has fallen well behind."""
        if self._size < SMALLEST_STORED_CATALOG:
            return
        if stale := self.removed or self._words_changed:
            self._delete_catalog()
        # Storing takes time in the size, and each read pays for the changes since. The square root balances the two.
        step = max(2 ** isqrt(self._size).bit_length(), SMALLEST_STORED_CATALOG // 2)
        # The size counts new items and the version counts writes, so their sum grows with every kind of change.
        before, after = self.owner.size + self.owner.version, self._size + self.owner.version + 1
        is_bulk_write = self._changes >= step // 8
        if stale or is_bulk_write or before // step != after // step:
            self.connection.execute(delete(jobs).where(jobs.c.kind == CATALOG, jobs.c.owner == self.owner.key))
            self.enqueue(CATALOG, [self._size])

    def _delete_catalog(self) -> None:
        self.connection.execute(delete(catalogs).where(catalogs.c.owner == self.owner.key))

    def _delete_vectors(self, keys: Collection[int]) -> None:
        """The embedder comes before the item in the table's key. Unless it is named, each delete scans the owner."""
        for embedder in self._embedders if keys else ():
            self._execute_for_keys(_DELETE_VECTOR, keys, of_embedder=embedder)

    @cached_property
    def _embedders(self) -> Sequence[int]:
        return self._connection.scalars(_EMBEDDERS).all()

    def _update_cached_history(self, old: Item | None, new: Item | None) -> None:
        if isinstance(old, Version) and (history := self._histories.get(old.fact)):
            position = bisect_left(history, _HISTORY_ORDER(old), key=_HISTORY_ORDER)
            if [version.key for version in history[position : position + 1]] == [old.key]:
                del history[position]
            else:
                del self._histories[old.fact]
        if isinstance(new, Version) and new.fact in self._histories:
            insort(self._histories[new.fact], new, key=_HISTORY_ORDER)

    def _stamp(self, count: int = 1) -> int:
        """The stamp for `count` items that change."""
        self._changes += count
        return self.owner.version + 1

    def _columns(self, item: Item) -> dict[str, object]:
        columns = rows.columns_of(item, self.codec)
        self._new_identities.discard(columns["identity"])
        return {"stamp": self._stamp(), **columns}

    def _embed(self, new: Sequence[Item]) -> None:
        packed = {item.key: self._embedded.get(text) for item in new if (text := item.visible)}
        embedder = self.owner.embedder
        self._insert(vectors, [{"embedder": embedder, "item": k, "data": v} for k, v in packed.items() if v])
        self.enqueue(EMBED, [key for key, data in packed.items() if not data])

    def _insert(self, table: Table, new: Sequence[Mapping[str, object]]) -> None:
        if new:
            self._buffered_inserts[table] += ({"owner": self.owner.key, **row} for row in new)

    def _execute_for_keys(self, statement: Executable, keys: Collection[int], **params: object) -> int:
        param_sets = [{"of": self.owner.key, "at_key": key, **params} for key in keys]
        return self.connection.execute(statement, param_sets).rowcount if param_sets else 0


def _words_of(item: Item) -> object:
    """All that a catalog takes from an item and that a user may have written."""
    names = (item.entities, item.author, item.category) if isinstance(item, Version) else item.speaker
    return item.text, item.metadata, item.place, names


def _sources(item: Item) -> set[int]:
    if isinstance(item, Message):
        return {*item.used, *([item.answers] if item.answers else [])}
    return {*item.parents, *(citation.message for citation in item.citations)}
