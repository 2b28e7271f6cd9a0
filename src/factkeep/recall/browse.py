"""`memory.browse`: lists of what is stored, filtered and a page at a time, for a screen that shows a user's memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Literal, TypeAlias, get_args

import numpy as np

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import When, checked_count, checked_id, to_datetime
from factkeep.domain.items import Message, Owner
from factkeep.domain.results import Hit, Table
from factkeep.domain.scope import GENERAL, Place, Scope
from factkeep.recall.arrays import Keys, Mask
from factkeep.recall.catalog import Catalog
from factkeep.recall.digests import thread_digest
from factkeep.recall.filters import kind_filter
from factkeep.recall.recall import Recall
from factkeep.recall.user_index import UserIndex
from factkeep.recall.view import View
from factkeep.stores.ledger.rows import micros
from factkeep.stores.storage import Storage

State: TypeAlias = Literal["current", "pinned", "archived", "upcoming", "ended"]


@dataclass(frozen=True, slots=True)
class Labels:
    """The names that a user's memory can be filtered by, each in alphabetical order."""

    agents: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ThreadSummary:
    """A conversation, as far as long-term memory has it."""

    thread_id: str
    at: datetime
    """When its last message was said."""
    messages: int
    digest: tuple[Hit, ...]
    """As `memory.threads.digest` gives it."""


class Browse:
    """Lists what is stored. It reads the index that search uses, so only the items on a page are decoded."""

    def __init__(self, storage: Storage, recall: Recall) -> None:
        self._storage = storage
        self._recall = recall

    def items(
        self,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        kind: str = "fact",
        category: str | None = None,
        state: State = "current",
        thread_id: str | None = None,
        as_of: When | None = None,
        newest_first: bool = True,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Hit]:
        """Lists facts, messages or passages by date.

        Args:
            user_id: The user whose memory this is.
            agent_id: List only what is stored under this agent. Unlike a search, it leaves out general memories.
            project_id: List only what is stored under this project.
            space: List this shared space instead of the user's own memory.
            kind: A kind of hit or of fact, as in `Memory.search`.
            category: List only the facts of this category.
            state: "current" for what is true, "pinned" or "archived" for a part of that, "upcoming" for what has yet to
                start, or "ended" for the versions that were true once.
            thread_id: List only the messages of this thread.
            as_of: The time that `state` refers to, by default now.
            newest_first: False reverses the order.
            limit: The most hits to return.
            offset: How many hits to skip, for paging.

        Returns:
            The hits, ordered by when each was said or became true.
        """
        scope, when = Scope(user_id, agent_id, project_id, space), to_datetime(as_of, "as_of", end_of_day=True)
        page, kinds = _page(limit, offset), kind_filter(kind)
        if state not in get_args(State):
            raise InvalidInputError(f"state must be one of {', '.join(get_args(State))}, not {state!r:.40}.")
        category = None if category is None else checked_id(category, "category")
        with self._index(scope) as (index, owner), index.lock:
            catalog = index.catalog
            wanted = catalog.visible & _of_kind(catalog, category, **kinds) & _stored_at(catalog, scope.place)
            wanted &= _in_state(catalog, state, when, owner.now)
            if thread_id is not None:
                wanted &= catalog.thread == self._storage.ledger.codec.short(checked_id(thread_id, "thread_id"))
            keys = _by_date(catalog, wanted)[:: -1 if newest_first else 1][page]
            return Table(Hit.of(one.item, owner, space=space) for one in index.load_items(keys.tolist()).values())

    def labels(self, *, user_id: str, space: str | None = None) -> Labels:
        """Lists the agents, projects and categories that are in use.

        Args:
            user_id: The user whose memory this is.
            space: Look at this shared space instead of the user's own memory.

        Returns:
            The names that something is still stored under.
        """
        with self._index(Scope(user_id, space=space)) as (index, _), index.lock:
            catalog = index.catalog
            places, labels = list(catalog.places), list(catalog.labels)
            used = [Place(*places[code]) for code in np.unique(catalog.place[catalog.visible])]
            categories = [labels[code][1] for code in np.unique(catalog.label[catalog.visible])]
        names = ([place.agent_id for place in used], [place.project_id for place in used], categories)
        return Labels(*(tuple(sorted(set(filter(None, some)), key=str.casefold)) for some in names))

    def threads(self, *, user_id: str, limit: int = 100, offset: int = 0) -> list[ThreadSummary]:
        """Lists the conversations that have left messages in long-term memory.

        Args:
            user_id: The user whose memory this is.
            limit: The most threads to return.
            offset: How many threads to skip, for paging.

        Returns:
            The threads with their digests, the most recently used first.
        """
        page = _page(limit, offset)
        with self._index(Scope(user_id)) as (index, owner):
            with index.lock:
                catalog = index.catalog
                spoken = catalog.visible & (catalog.is_user_message | catalog.is_reply) & (catalog.thread != 0)
                keys = _by_date(catalog, spoken)[::-1]
                threads, latest, counts = np.unique(catalog.thread[keys], return_index=True, return_counts=True)
                chosen = np.argsort(latest)[page]
                last_keys = keys[latest[chosen]].tolist()
                last = index.load_items(last_keys)
            view = View(GENERAL, owner.now, owner.now)
            return [
                ThreadSummary(
                    message.thread_id or "",
                    message.at,
                    count,
                    tuple(Hit.of(one.item, owner) for one in thread_digest(index, view, thread)),
                )
                for key, thread, count in zip(last_keys, threads[chosen].tolist(), counts[chosen].tolist(), strict=True)
                if key in last and isinstance(message := last[key].item, Message)
            ]

    aitems = async_method(items)
    alabels = async_method(labels)
    athreads = async_method(threads)

    @contextmanager
    def _index(self, scope: Scope) -> Iterator[tuple[UserIndex, Owner]]:
        with self._storage.reading(scope) as reader:
            owner = reader.owner
        with self._recall.index(owner) as index:
            yield index, owner


def _page(limit: int, offset: int) -> slice:
    return slice(checked_count(offset, "offset"), offset + checked_count(limit, "limit"))


def _by_date(catalog: Catalog, wanted: Mask) -> Keys:
    keys = np.flatnonzero(wanted)
    return keys[np.argsort(catalog.at[keys], kind="stable")]


def _of_kind(
    catalog: Catalog, category: str | None, origins: tuple[str, ...] = ("fact",), fact_kind: str | None = None
) -> Mask:
    labelled = catalog.labels.mask_where(lambda has: fact_kind in (None, has[0]) and category in (None, has[1]))
    return catalog.kinds.mask_where(origins.__contains__)[catalog.kind] & labelled[catalog.label]


def _stored_at(catalog: Catalog, place: Place) -> Mask:
    matching = catalog.places.mask_where(lambda has: all(a in (None, b) for a, b in zip(place, has, strict=True)))
    return matching[catalog.place]


def _in_state(catalog: Catalog, state: State, as_of: datetime | None, now: datetime) -> Mask:
    instant = micros(as_of or now)
    begun, ended = catalog.at <= instant, catalog.until <= instant
    if as_of is None:
        begun |= ~catalog.is_fact
    elif as_of.time() == time.max and as_of.year < datetime.max.year:  # noqa: DTZ901 - Only its year is read.
        # A bare date is stored as midnight here, which for a reader further west is still the day before.
        next_day = micros(datetime.combine(as_of.date() + timedelta(days=1), time.min).astimezone())
        begun, ended = begun & (catalog.at != next_day), ended & (catalog.until != next_day)
    # A version that lasted no time was wrong, or was only pinned or unpinned.
    lasts, current = catalog.at < catalog.until, begun & ~ended
    return {
        "current": current,
        "pinned": current & catalog.pinned,
        "archived": current & catalog.archived,
        "upcoming": lasts & ~begun,
        "ended": lasts & ended,
    }[state]
