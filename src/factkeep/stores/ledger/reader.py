"""Reads one owner's messages, facts and grants."""

import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple, TypeVar, cast

from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam, case, delete, func, insert, or_, select

from factkeep.domain.errors import NotFoundError
from factkeep.domain.items import (
    Access,
    Entity,
    FactNames,
    Item,
    Link,
    Message,
    Owner,
    PendingReview,
    Version,
    with_end_dates,
)
from factkeep.domain.results import Event
from factkeep.domain.scope import GENERAL, SPACE_MARK, Place
from factkeep.domain.subsets import has_all_of_one
from factkeep.stores.ledger import rows
from factkeep.stores.ledger.codec import Codec
from factkeep.stores.ledger.database import in_values
from factkeep.stores.ledger.schema import (
    UNKNOWN_SOURCE,
    bookmarks,
    events,
    grants,
    items,
    jobs,
    owners,
    rejections,
    reviews,
    sources,
    threads,
)

_space, _member = owners.alias("space"), owners.alias("member")
_GRANTS = (
    select(_space.c.name, _member.c.name, grants.c.access)
    .join(_space, _space.c.key == grants.c.owner)
    .join(_member, _member.c.key == grants.c.member)
)
_OF_MEMBER = _GRANTS.where(_member.c.digest == bindparam("digest"))
_OF_SPACE = _GRANTS.where(_space.c.digest == bindparam("digest"))

EVERYONE = 0
"""The `member` of the grant that makes a space public. No owner has this key."""
_PUBLIC = select(_space.c.name).join(grants, grants.c.owner == _space.c.key).where(grants.c.member == EVERYONE)

T = TypeVar("T")

# SQLite allows 32,766 parameters per statement, and Postgres 65,535.
_MAX_IN_VALUES = 10_000
_NO_LIMIT = 2**31 - 1

# Most changes to a fact touch no version but its last few, however long its history is.
LATEST_VERSIONS = 6

# Statements that run on every turn are built once, because building one costs more than running it.
_OWNED = items.c.owner == bindparam("owner")
_ITEMS = select(items.c.body).where(_OWNED, items.c.body.is_not(None))
_BY_KEY = _ITEMS.where(in_values(items.c.key))
_LIVE = _BY_KEY.with_only_columns(items.c.key)
_BY_IDENTITY = _ITEMS.where(items.c.identity == bindparam("identity"))
_BY_FACT = _ITEMS.where(items.c.fact == bindparam("fact"))
_LATEST = _BY_FACT.order_by(items.c.at.desc(), items.c.key.desc()).limit(LATEST_VERSIONS)
_KNOWN = select(items.c.identity, items.c.key, items.c.content).where(_OWNED, in_values(items.c.identity))
_THREAD = _ITEMS.where(items.c.thread == bindparam("thread"), items.c.kind != rows.FACT)
_BEFORE = _THREAD.where(items.c.key < bindparam("key")).order_by(items.c.key.desc()).limit(bindparam("count"))
_SINCE = _THREAD.where(items.c.key >= bindparam("key")).order_by(items.c.key).limit(bindparam("count"))
_LAST_FROM_USER = (
    select(items.c.key)
    .where(_OWNED, items.c.thread == bindparam("thread"), items.c.kind == "user")
    .order_by(items.c.key.desc())
    .limit(1)
)
_LAST_USER_MESSAGE = _LAST_FROM_USER.with_only_columns(items.c.body)
_IS_PRIVATE = select(threads.c.private).where(
    threads.c.owner == bindparam("owner"), threads.c.digest == bindparam("digest")
)
_REJECTED = select(rejections.c.owner).where(
    rejections.c.owner == bindparam("owner"), rejections.c.identity == bindparam("identity")
)
_BOOKMARK = select(bookmarks.c.body).where(
    bookmarks.c.owner == bindparam("owner"), bookmarks.c.name == bindparam("name")
)
_REVIEWS = select(reviews.c.body).where(reviews.c.owner == bindparam("owner")).order_by(reviews.c.key)
_REVIEWS_BY_KEY = _REVIEWS.where(in_values(reviews.c.key))
_DEPENDENTS = select(sources.c.item).where(sources.c.owner == bindparam("owner"), in_values(sources.c.source))

_WHEN = bindparam("when", type_=items.c.at.type)
_NOT_ENDED = (
    items.c.owner == bindparam("owner"),
    items.c.fact.is_not(None),
    ~items.c.retired,
    or_(items.c.until.is_(None), items.c.until > _WHEN),
)
_TRUE_FACTS = select(items.c.body).where(*_NOT_ENDED, items.c.at <= _WHEN).order_by(items.c.fact)
_NEXT_CHANGE = select(func.min(case((items.c.at > _WHEN, items.c.at), else_=items.c.until))).where(*_NOT_ENDED)


class Grant(NamedTuple):
    space: str
    member: str
    access: Access | None
    """None once it is revoked."""


def grants_of(connection: Connection, codec: Codec, owner: str) -> list[Grant]:
    """The grants on a space, or a user's current and revoked grants. `owner` is the ledger's name for either."""
    statement = _OF_SPACE if owner.startswith(SPACE_MARK) else _OF_MEMBER
    found = connection.execute(statement, {"digest": codec.digest("user", owner)})
    return sorted(
        Grant(rows.decode_json(space, codec).removeprefix(SPACE_MARK), rows.decode_json(member, codec), access)
        for space, member, access in found
    )


def public_spaces(connection: Connection, codec: Codec) -> list[str]:
    return sorted(rows.decode_json(name, codec).removeprefix(SPACE_MARK) for name in connection.scalars(_PUBLIC))


def access_of(connection: Connection, codec: Codec, user_id: str) -> dict[str, Access]:
    """What the user may do in each space, by its name: what their own grant says, or else read a public one."""
    public: dict[str, Access] = dict.fromkeys(public_spaces(connection, codec), "read")
    return public | {grant.space: grant.access for grant in grants_of(connection, codec, user_id) if grant.access}


def set_public(connection: Connection, space: int, public: bool) -> None:
    connection.execute(delete(grants).where(grants.c.owner == space, grants.c.member == EVERYONE))
    if public:
        connection.execute(insert(grants).values(owner=space, member=EVERYONE, access="read"))


def set_grant(connection: Connection, space: int, member: int, access: Access | None) -> None:
    connection.execute(delete(grants).where(grants.c.owner == space, grants.c.member == member))
    connection.execute(insert(grants).values(owner=space, member=member, access=access))


class KnownMessage(NamedTuple):
    """A message whose id the ledger has seen, even if it has been forgotten since."""

    key: int
    same_text: bool


class Reader:
    def __init__(self, connection: Connection, codec: Codec, owner: Owner) -> None:
        self._connection = connection
        self.codec = codec
        self.owner = owner
        self._has_bookmarks = owner.has_bookmarks

    @property
    def connection(self) -> Connection:
        return self._connection

    def items(self, keys: Collection[int]) -> dict[int, Item]:
        """Those of the items that still exist, by key."""
        found = (rows.item_from(row.body, self.codec) for row in self.rows_in(_BY_KEY, keys))
        return {item.key: item for item in found}

    def live(self, keys: Collection[int]) -> set[int]:
        """Those of the keys whose items still exist. It is cheaper than `items`, which decodes them."""
        return {row.key for row in self.rows_in(_LIVE, keys)}

    def messages(self, keys: Collection[int]) -> dict[int, Message]:
        return {key: item for key, item in self.items(keys).items() if isinstance(item, Message)}

    def message(self, key: int | None) -> Message | None:
        return self.messages([key]).get(key) if key else None

    def known(self, drafts: Sequence[Message]) -> list[KnownMessage | None]:
        """For each draft, the stored message with its thread and id."""
        identities = [rows.message_identity(draft, self.codec) for draft in drafts]
        found = {row.identity: row for row in self.rows_in(_KNOWN, identities)}
        return [
            KnownMessage(row.key, row.content == self.codec.digest(draft.text))
            if (row := found.get(identity))
            else None
            for draft, identity in zip(drafts, identities, strict=True)
        ]

    def thread(self, thread_id: str, *, since: int, limit: int | None) -> list[Message]:
        """A thread's messages from the key `since` on."""
        count = _NO_LIMIT if limit is None else limit
        return self._all(Message, _SINCE, thread=self.codec.short(thread_id), key=since, count=count)

    def before(self, message: Message, count: int) -> list[Message]:
        """Up to `count` messages that come just before `message` in its thread, oldest first."""
        thread = self.codec.short(message.thread_id)
        return self._all(Message, _BEFORE, thread=thread, key=message.key, count=count)[::-1]

    def last_from_user(self, thread_id: str) -> int | None:
        """The key of the user's last message in the thread, even if it has been forgotten."""
        return next((row.key for row in self.rows(_LAST_FROM_USER, thread=self.codec.short(thread_id))), None)

    def last_user_message(self, thread_id: str) -> Message | None:
        """None also if it has been forgotten."""
        found = self.rows(_LAST_USER_MESSAGE, thread=self.codec.short(thread_id))
        return next((cast(Message, rows.item_from(row.body, self.codec)) for row in found if row.body), None)

    def is_private(self, thread_id: str) -> bool | None:
        """Whether the thread is kept out of long-term memory, or None if this owner has not claimed it."""
        found = self.rows(_IS_PRIVATE, digest=self.codec.digest("thread", thread_id))
        return any(row.private for row in found) if found else None

    def was_rejected(self, draft: Version) -> bool:
        return bool(self.rows(_REJECTED, identity=rows.fact_identity(draft, self.codec)))

    def said_before(self, when: datetime | None) -> list[Message]:
        chat = _ITEMS.where(items.c.kind.in_(("user", "assistant", "tool")))
        return self._all(Message, chat.where(items.c.at < rows.micros(when))) if when else []

    def recorded_before(self, when: datetime | None) -> list[Version]:
        return self._all(Version, _ITEMS.where(items.c.recorded_at < rows.micros(when))) if when else []

    def events(self) -> dict[int, Event]:
        """The events that `Transaction.log` recorded, by key. Events and items share one sequence of keys."""
        statement = select(events.c.key, events.c.body).where(events.c.owner == bindparam("owner"))
        return {key: rows.event_from(body, self.codec) for key, body in self.rows(statement)}

    def messages_containing(self, wanted: Sequence[Collection[int]]) -> list[Message]:
        """The user and assistant messages that contain all the term hashes of at least one of `wanted`."""
        is_wanted = has_all_of_one(wanted)
        chat = select(items.c.key, items.c.terms).where(_OWNED, items.c.kind.in_(("user", "assistant")))
        found = ((key, self.codec.decrypt(terms)) for key, terms in (self.rows(chat) if wanted else ()) if terms)
        keys = [key for key, terms in found if is_wanted(set(struct.unpack(f"<{len(terms) // 4}I", terms)))]
        return list(self.messages(keys).values())

    def history(self, fact: int) -> list[Version]:
        """A fact's versions in the order they were true; empty if there is no such fact."""
        return sorted(self._all(Version, _BY_FACT, fact=fact), key=lambda version: (version.at, version.key))

    def history_back_to(self, fact: int, far_enough: Callable[[Version], bool]) -> list[Version]:
        """The end of a fact's history. It includes a version that is `far_enough` back, or else all of them."""
        latest = self._latest_versions(fact)
        return latest if len(latest) < LATEST_VERSIONS or any(map(far_enough, latest)) else self.history(fact)

    def history_since(self, fact: int, when: datetime) -> list[Version]:
        """The end of a fact's history, from no later than the version that was true at `when`, or last before it."""
        return self.history_back_to(fact, lambda version: version.at <= when and not version.retired)

    def history_in(self, place: Place, id: str, since: datetime | None = None) -> list[Version]:
        """The history of the fact with this public id. Raises `NotFoundError` if `place` cannot see it."""
        fact = self.owner.key_of(id) or 0
        history = self.history_since(fact, since) if since else self.history(fact)
        if not history or not place.sees(history[-1].place):
            raise NotFoundError("fact", id)
        return history

    def items_for_id(self, place: Place, id: str) -> Sequence[Item]:
        """The message, or every version of the fact, that has this public id."""
        key = self.owner.key_of(id) or 0
        found: Sequence[Item] = self.history(key) or list(self.messages([key]).values())
        if not found or not place.sees(found[-1].place):
            raise NotFoundError("fact or message", id)
        return found

    def versions_with_text(self, draft: Version) -> list[Version]:
        """The versions in which the draft's author said the same thing."""
        return self._all(Version, _BY_IDENTITY, identity=rows.fact_identity(draft, self.codec))

    def dependents_of(self, keys: Collection[int]) -> list[Item]:
        """The items that depend on these: versions that cite or derive from them, and replies that recalled them."""
        return list(self.items({row.item for row in self.rows_in(_DEPENDENTS, keys)}).values())

    def items_in(self, place: Place = GENERAL) -> list[Item]:
        """The items stored under the agent and project that `place` names. By default it names neither, so all."""
        statement = _ITEMS.where(*(column == value for column, value in self._place_columns(place)))
        return [rows.item_from(row.body, self.codec) for row in self.rows(statement)]

    def facts(
        self, place: Place, when: datetime, limit: int | None = None, offset: int = 0, *, newest_first: bool = False
    ) -> list[Version]:
        """The facts that were true at `when`, in the order created or, with `newest_first`, by when they began."""
        instant = rows.micros(when)
        holds = (
            ~items.c.retired,
            items.c.at <= instant,
            or_(items.c.until.is_(None), items.c.until > instant),
        )
        order = (items.c.at.desc(), items.c.fact.desc()) if newest_first else (items.c.fact,)
        statement = self._versions(place).where(*holds).order_by(None).order_by(*order)
        return self._all(Version, statement.limit(limit).offset(offset))

    def facts_as_known(self, place: Place, when: datetime, known_at: datetime) -> list[Version]:
        """What was believed at `known_at` to be true at `when`."""
        known = self._all(Version, self._versions(place).where(items.c.recorded_at <= rows.micros(known_at)))
        histories = (with_end_dates(versions) for _, versions in groupby(known, key=lambda version: version.fact))
        return [version for history in histories for version in history if version.holds_at(when)]

    def pending_reviews(self) -> list[PendingReview]:
        """The review queue, oldest first."""
        return self._reviews(self.rows(_REVIEWS))

    def reviews(self, keys: Collection[int]) -> list[PendingReview]:
        """Those of the queue's items that still wait, oldest first."""
        return self._reviews(self.rows_in(_REVIEWS_BY_KEY, sorted(keys)))

    def reviews_on(self, keys: Collection[int]) -> list[PendingReview]:
        """The waiting items that cite one of these messages, or would change one of these facts, oldest first."""
        wanted = set(keys)
        found = self.reviews({row.item for row in self.rows_in(_DEPENDENTS, {*wanted, UNKNOWN_SOURCE})})
        return [held for held in found if not wanted.isdisjoint(self._sources_of_review(held))]

    def reviews_about(self, version: Version) -> list[PendingReview]:
        """The changes that wait for the version's fact or, if it has none yet, the new facts that say the same."""
        return self.reviews_on([self._subject(version)])

    def grants(self, name: str) -> list[Grant]:
        return grants_of(self.connection, self.codec, name)

    def access(self, user_id: str) -> dict[str, Access]:
        return access_of(self.connection, self.codec, user_id)

    def public_spaces(self) -> list[str]:
        return public_spaces(self.connection, self.codec)

    def bookmark(self, name: str) -> Any:
        """What `Transaction.set_bookmark` last stored under `name`, or None."""
        found = self.rows(_BOOKMARK, name=name) if self._has_bookmarks else ()
        return next((rows.decode_json(row.body, self.codec) for row in found), None)

    def bookmarks_under(self, prefix: str) -> dict[str, Any]:
        """The bookmarks whose names start with `prefix`, in the order of their names."""
        mine = select(bookmarks.c.name, bookmarks.c.body).where(bookmarks.c.owner == bindparam("owner"))
        found = self.rows(mine.where(bookmarks.c.name.startswith(prefix, autoescape=True)))
        return {name: rows.decode_json(body, self.codec) for name, body in sorted(map(tuple, found))}

    def queued(self) -> list[tuple[str, int]]:
        """The kind and the item of each of the owner's jobs."""
        statement = select(jobs.c.kind, jobs.c.item).where(jobs.c.owner == bindparam("owner"))
        return [(kind, item) for kind, item in self.rows(statement)]

    def _latest_versions(self, fact: int) -> list[Version]:
        return self._all(Version, _LATEST, fact=fact)[::-1]

    def _reviews(self, found: Iterable[Row[*tuple[Any, ...]]]) -> list[PendingReview]:
        return [rows.review_from(*rows.decode_json(row.body, self.codec)) for row in found]

    def _sources_of_review(self, held: PendingReview) -> set[int]:
        return {self._subject(held.version), *(citation.message for citation in held.version.citations)}

    def _subject(self, version: Version) -> int:
        return version.fact or self.codec.short(version.gist)

    def _versions(self, place: Place) -> Select[Any]:
        statement = _ITEMS.where(items.c.fact.is_not(None)).order_by(items.c.fact)
        if place == GENERAL:
            return statement
        # This is the SQL equivalent of `Place.sees`.
        named = self._place_columns(place)
        general = (items.c.agent == 0) & (items.c.project == 0)
        return statement.where(
            or_(general, *(column == value for column, value in named)),
            *(column.in_((0, value)) for column, value in named),
        )

    def _place_columns(self, place: Place) -> list[tuple[ColumnElement[int], int]]:
        columns = zip((items.c.agent, items.c.project), place, strict=True)
        return [(column, self.codec.short(name)) for column, name in columns if name]

    def _all(self, _: type[T], statement: Select[Any], **params: object) -> list[T]:
        return [cast(T, rows.item_from(row.body, self.codec)) for row in self.rows(statement, **params)]

    def rows(self, statement: Select[*tuple[Any, ...]], **params: object) -> Sequence[Row[*tuple[Any, ...]]]:
        return self.connection.execute(statement, {"owner": self.owner.key, **params}).all()

    def rows_in(
        self, statement: Select[*tuple[Any, ...]], values: Collection[object]
    ) -> Iterator[Row[*tuple[Any, ...]]]:
        listed = list(values)
        for start in range(0, len(listed), _MAX_IN_VALUES):
            yield from self.rows(statement, in_values=listed[start : start + _MAX_IN_VALUES])


def fact_names(reader: Reader, place: Place, when: datetime) -> Iterator[FactNames]:
    """The entities and links of the facts that were true at `when`, oldest first. Facts with none are skipped."""
    # Most names recur, and sharing them spares memory and the garbage collector.
    entity, link = cache(Entity), cache(Link)
    for body in reader.connection.scalars(_TRUE_FACTS, {"owner": reader.owner.key, "when": rows.micros(when)}):
        fields = rows.decode_json(body, reader.codec)
        entities = tuple([entity(name, type, tuple(aliases)) for name, type, aliases in fields.get("entities", ())])
        links = tuple([link(*one) for one in fields.get("links", ())])
        if (entities or links) and ("place" not in fields or place.sees(Place(*fields["place"]))):
            yield FactNames(fields["key"], fields["fact"], entities, links)


def next_change(reader: Reader, when: datetime) -> datetime | None:
    """The first instant after `when` at which a fact starts or stops being true."""
    [(micros,)] = reader.rows(_NEXT_CHANGE, when=rows.micros(when))
    return None if micros is None else rows.from_micros(micros)


def ingested_files(reader: Reader, place: Place) -> dict[str, str | None]:
    """The files that were ingested at `place`. Maps each path to the digest of the location it was read from."""
    firsts = select(func.min(items.c.key)).where(
        items.c.owner == reader.owner.key,
        items.c.kind == "document",
        items.c.body.is_not(None),
        items.c.agent == reader.codec.short(place.agent_id),
        items.c.project == reader.codec.short(place.project_id),
    )
    found = reader.messages(reader.connection.scalars(firsts.group_by(items.c.thread)).all()).values()
    files = (first.metadata for first in found if (first.thread_id or "").startswith("document:"))
    return {file["path"]: file.get("read_from") for file in files if "path" in file}
