"""`memory.audit`: who changed what and why, and which memories went into which reply."""

from collections.abc import Callable, Iterator

from factkeep.domain.inputs import checked_count
from factkeep.domain.items import Item, Message, Owner
from factkeep.domain.results import Event
from factkeep.domain.scope import Scope
from factkeep.memory.parts import Parts
from factkeep.memory.twins import twin


class Audit:
    """Changes and replies are read off the memories themselves, so what is forgotten leaves only its id here."""

    def __init__(self, parts: Callable[[], Parts]) -> None:
        self._parts = parts

    def trail(
        self, *, user_id: str, space: str | None = None, limit: int | None = None, offset: int = 0
    ) -> list[Event]:
        """What has happened to a user's memory, or a space's, newest first."""
        start = checked_count(offset, "offset")
        end = None if limit is None else start + checked_count(limit, "limit")
        with self._parts().gate.reading(Scope(user_id, space=space)) as reader:
            events = {**reader.events(end), **dict(_events(reader.audited(end), reader.owner))}
        return [events[key] for key in sorted(events, reverse=True)[start:end]]

    atrail = twin(trail)


def _events(items: list[Item], owner: Owner) -> Iterator[tuple[int, Event]]:
    for item in items:
        if isinstance(item, Message):
            used = tuple(map(owner.id_of, item.used))
            yield item.key, Event(item.at, "assistant", "reply", owner.id_of(item.key), "", item.thread_id, used)
        else:
            action = "retire" if item.retired else "add" if item.key == item.fact else "update"
            why = item.reason or f"Written by: {item.writer}."
            yield item.key, Event(item.recorded_at, item.author, action, owner.id_of(item.fact), why)
