"""`memory.audit`: who changed what and why, and what memory gave the model for each reply."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from operator import itemgetter

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import NotFoundError
from factkeep.domain.explanations import Explanation
from factkeep.domain.inputs import checked_count, checked_id
from factkeep.domain.items import NEW, Item, Message, Version
from factkeep.domain.notes import Note
from factkeep.domain.results import Event
from factkeep.domain.scope import Scope
from factkeep.domain.spans import readable
from factkeep.models.prompting import shortened
from factkeep.notes import front_matter
from factkeep.privacy.explain import given_for
from factkeep.stores.ledger import notes, trail
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.storage import Storage

_LAST_KEY = 2**63 - 2
_LONGEST_TEXT = 1000
# Any other writer is an extractor.
_WRITERS = {
    "direct": "",
    "review": "",
    "tool": "Saved by the assistant.",
    "consolidation": "Written when memory was tidied.",
    "import": "Imported.",
}

_Row = tuple[int, Item | Event | Note]


class Audit:
    """Reads the audit trail.

    The events for facts, notes and replies are derived from what is stored of them, and are not logged separately. So
    when something is forgotten, only its id stays in the trail.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def trail(
        self,
        *,
        user_id: str,
        space: str | None = None,
        limit: int | None = None,
        offset: int = 0,
        before: int | None = None,
    ) -> list[Event]:
        """Lists each change to a fact or a note, reply, forget, review decision, change of consent and grant.

        Args:
            user_id: The user whose memory this is.
            space: Read this shared space's trail instead. The user must be its admin.
            limit: The most events to return. By default there is no limit.
            offset: How many events to skip.
            before: The `position` of the last event of the previous page. Unlike `offset`, it repeats nothing when
                events are added meanwhile.

        Returns:
            The events, the last stored first. Each has its words as they were then, cut to about 1,000 characters.

        Raises:
            NotFoundError: The user is not a member of the space.
            NotAllowedError: The user is not an admin of the space.
        """
        page, before = _page(limit, offset), _position(before)
        with self._storage.reading(Scope(user_id, space=space), "admin") as reader:
            sources: list[Iterable[_Row]] = [
                trail.items_before(reader, before, ("fact", "assistant")),
                trail.events_before(reader, before),
                _note_changes(reader, before),
            ]
            return self._events(reader, list(islice(heapq.merge(*sources, key=itemgetter(0), reverse=True), *page)))

    def replies(
        self, *, user_id: str, limit: int | None = None, offset: int = 0, before: int | None = None
    ) -> list[Event]:
        """Lists only the assistant's replies from the trail.

        Args:
            user_id: The user whose memory this is.
            limit: The most events to return. By default there is no limit.
            offset: How many events to skip.
            before: The `position` of the last event of the previous page.

        Returns:
            The events, the last stored first, each with its `text` and `question`. Pass a `subject` to `explain`.
        """
        page, before = _page(limit, offset), _position(before)
        with self._storage.reading(Scope(user_id)) as reader:
            return self._events(reader, list(islice(trail.items_before(reader, before, ("assistant",)), *page)))

    def explain(self, id: str, *, user_id: str, thread_id: str | None = None) -> Explanation:
        """Shows why the assistant said something: the user's message, and all that memory gave the model for it.

        Everything is in the words that it had then, even if it has been corrected since. What has been forgotten,
        and what is in a space that the user has left, is listed without its words.

        Args:
            id: The reply's id, from `replies` or a search hit. With `thread_id`, the `id` of its `AIMessage` will do.
            user_id: The user whose memory this is.
            thread_id: The reply's thread.

        Returns:
            The reply, its question, and what was given.

        Raises:
            NotFoundError: The user has no such reply, or it has been forgotten.
        """
        with self._storage.reading(Scope(user_id)) as reader:
            owner = reader.owner
            key = owner.key_of(checked_id(id, "id"))
            if key is None and thread_id is not None:
                thread_id = checked_id(thread_id, "thread_id")
                [known] = reader.known([Message(NEW, "", owner.now, "assistant", id, thread_id)])
                key = known.key if known else None
            reply = reader.message(key)
            if not reply or reply.origin != "assistant":
                raise NotFoundError("reply", id)
            question = reader.message(reply.answers)
        return Explanation(
            id=owner.id_of(reply.key),
            text=readable(reply.text),
            at=reply.at,
            question=readable(question.text) if question else "",
            question_id=owner.id_of(question.key) if question else None,
            thread_id=reply.thread_id,
            agent_id=reply.place.agent_id,
            project_id=reply.place.project_id,
            given=given_for(self._storage, user_id, reply),
            complete=reply.given is not None,
        )

    atrail = async_method(trail)
    areplies = async_method(replies)
    aexplain = async_method(explain)

    def _events(self, reader: Reader, page: Sequence[_Row]) -> list[Event]:
        """Gives each row of a page its words."""
        owner, mask = reader.owner, self._storage.masked_text
        questions = reader.messages({row.answers for _, row in page if isinstance(row, Message) and row.answers})
        replaced = notes.at(reader, {row.previous for _, row in page if isinstance(row, Note)})
        facts = {key: row.fact for key, row in page if isinstance(row, Version) and key != row.fact}
        approvals = ((key, row) for key, row in page if isinstance(row, Event) and row.action == "approve")
        facts |= {key: owner.key_of(row.subject or "") or NEW for key, row in approvals}
        stored_before = trail.versions_before(reader, facts)

        def event(key: int, row: Item | Event | Note) -> Event:
            if isinstance(row, Message):
                used, asked = tuple(map(owner.id_of, row.used)), questions.get(row.answers or 0)
                reply = Event(row.at, "assistant", "reply", owner.id_of(key), "", row.thread_id, used)
                return replace(reply, text=readable(row.text), question=readable(asked.text) if asked else "")
            if isinstance(row, Version):
                return _fact_event(row, stored_before.get(key), owner.id_of(row.fact))
            if isinstance(row, Note):
                # A vault's files are stored as they are, with any secrets.
                change = _note_event(row, replaced.get(row.previous))
                return replace(change, text=mask(change.text), previous=mask(change.previous))
            if row.action == "approve":
                return replace(row, text=stored_before[key].text if key in stored_before else "")
            return row

        return [_cut_short(replace(event(key, row), position=key)) for key, row in page]


def _page(limit: int | None, offset: int) -> tuple[int, int | None]:
    start = min(checked_count(offset, "offset"), _LAST_KEY)
    return start, None if limit is None else min(start + checked_count(limit, "limit"), _LAST_KEY)


def _position(before: int | None) -> int:
    return _LAST_KEY if before is None else min(checked_count(before, "before"), _LAST_KEY)


def _note_changes(reader: Reader, before: int) -> Iterator[_Row]:
    """A move is stored as a deletion and then a new revision, and is one change. A purge is logged as an event."""
    moved = None
    # The row at `before` is read too, since it may be the second half of a move.
    for key, note in trail.notes_before(reader, before + 1):
        if key < before and note.path and not (note.deleted and note.previous == moved):
            yield key, note
        moved = note.previous if note.moved_from else None


def _fact_event(version: Version, previous: Version | None, id: str) -> Event:
    action = "retire" if version.retired else "add" if version.key == version.fact else "update"
    why = version.reason or _WRITERS.get(version.writer, "Drawn from a conversation." if version.citations else "")
    if previous and not version.retired and previous.pinned != version.pinned:
        why = f"{'Pinned' if version.pinned else 'Unpinned'}. {why}".strip()
    thread_id = version.citations[-1].thread_id if version.citations and version.writer != "direct" else None
    replaced = previous.text if previous and previous.text != version.text else ""
    return Event(version.recorded_at, version.author, action, id, why, thread_id, text=version.text, previous=replaced)


def _note_event(note: Note, previous: Note | None) -> Event:
    actor = "assistant" if note.writer in ("agent", "sleeptime") else note.author
    if note.deleted:
        return Event(note.at, actor, "delete note", note.path, note.reason)
    if note.moved_from:
        return Event(note.at, actor, "move note", note.path, note.reason, previous=note.moved_from)
    if not previous:
        return Event(note.at, actor, "add note", note.path, note.reason, text=front_matter.split(note.text)[1].strip())
    gained, lost = _lines_only_in(note, previous), _lines_only_in(previous, note)
    return Event(note.at, actor, "edit note", note.path, note.reason, text=gained, previous=lost)


def _lines_only_in(note: Note, other: Note) -> str:
    theirs = set(other.text.splitlines())
    return "\n".join(line for line in note.text.splitlines() if line.strip() and line not in theirs)


def _cut_short(event: Event) -> Event:
    text, previous, question = (shortened(one, _LONGEST_TEXT) for one in (event.text, event.previous, event.question))
    return replace(event, text=text, previous=previous, question=question)
