"""`memory.audit`: who changed what and why, and which memories went into which reply."""

from collections.abc import Iterator

from factkeep.domain.async_methods import async_method
from factkeep.domain.inputs import checked_count
from factkeep.domain.items import Item, Message, Owner
from factkeep.domain.results import Event
from factkeep.domain.scope import Scope
from factkeep.stores.storage import Storage


class Audit:
    """Reads the audit trail.

    The events for changes and replies are derived from the stored facts and messages, and are not logged separately. So
    when something is forgotten, only its id stays in the trail.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def trail(
        self, *, user_id: str, space: str | None = None, limit: int | None = None, offset: int = 0
    ) -> list[Event]:
        """Lists each change to a fact, reply, forget, review decision, change of consent and grant.

        Args:
            user_id: The user whose memory this is.
            space: Read this shared space's trail instead. The user must be its admin.
            limit: The most events to return. By default there is no limit.
            offset: How many events to skip, for paging.

        Returns:
            The events, newest first.

        Raises:
            NotFoundError: The user is not a member of the space.
            NotAllowedError: The user is not an admin of the space.
        """
        scope, (start, end) = Scope(user_id, space=space), _page(limit, offset)
        with self._storage.reading(scope, "admin") as reader:
            events = {**reader.events(end), **dict(_events(reader.audited(end, facts=True), reader.owner))}
        return [events[key] for key in sorted(events, reverse=True)[start:end]]

    def replies(self, *, user_id: str, limit: int | None = None, offset: int = 0) -> list[Event]:
        """Lists only the assistant's replies from the trail.

        Args:
            user_id: The user whose memory this is.
            limit: The most events to return. By default there is no limit.
            offset: How many events to skip, for paging.

        Returns:
            The events, newest first. Each one's `used` has the ids of the memories that went into the reply.
        """
        start, end = _page(limit, offset)
        with self._storage.reading(Scope(user_id)) as reader:
            return [event for _, event in _events(reader.audited(end, facts=False)[start:], reader.owner)]

    atrail = async_method(trail)
    areplies = async_method(replies)


def _page(limit: int | None, offset: int) -> tuple[int, int | None]:
    start = checked_count(offset, "offset")
    return start, None if limit is None else min(start + checked_count(limit, "limit"), 2**63 - 1)


def _events(items: list[Item], owner: Owner) -> Iterator[tuple[int, Event]]:
    for item in items:
        if isinstance(item, Message):
            used = tuple(map(owner.id_of, item.used))
            yield item.key, Event(item.at, "assistant", "reply", owner.id_of(item.key), "", item.thread_id, used)
        else:
            action = "retire" if item.retired else "add" if item.key == item.fact else "update"
            why = item.reason or f"Written by: {item.writer}."
            yield item.key, Event(item.recorded_at, item.author, action, owner.id_of(item.fact), why)
