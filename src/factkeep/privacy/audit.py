"""`memory.audit`: who changed what and why, and which memories went into which reply."""

from collections.abc import Iterator

from factkeep.domain.async_methods import async_method
from factkeep.domain.inputs import checked_count
from factkeep.domain.items import Item, Message, Owner
from factkeep.domain.results import Event
from factkeep.domain.scope import Scope
from factkeep.stores.storage import Storage


class Audit:
    """Changes and replies are read off the memories themselves, so what is forgotten leaves only its id here."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def trail(
        self, *, user_id: str, space: str | None = None, limit: int | None = None, offset: int = 0
    ) -> list[Event]:
        """What has happened to a user's memory, or to a space that they are an admin of, newest first."""
        scope, (start, end) = Scope(user_id, space=space), _page(limit, offset)
        with self._storage.reading(scope, "admin") as reader:
            events = {**reader.events(end), **dict(_events(reader.audited(end, facts=True), reader.owner))}
        return [events[key] for key in sorted(events, reverse=True)[start:end]]

    def replies(self, *, user_id: str, limit: int | None = None, offset: int = 0) -> list[Event]:
        """The trail's replies alone, each with the memories that went into it."""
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
