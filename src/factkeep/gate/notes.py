"""Changes to notes: all of a list or none of it, and never over a revision that the writer has not seen."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from factkeep.domain import front_matter
from factkeep.domain.errors import ConflictError, NotFoundError
from factkeep.domain.items import Message
from factkeep.domain.notes import SYSTEM, Delete, Move, Note, NoteChange, Write, folder_of, is_archived
from factkeep.domain.scope import Scope
from factkeep.domain.secrets import masked
from factkeep.domain.sections import Section, sections
from factkeep.gate import filings, passages
from factkeep.stores.ledger import notes
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction

if TYPE_CHECKING:
    from factkeep.gate.gate import Gate

_SEARCHED_FIELDS = ("title", "name", "description", "aliases", "tags")


def commit(
    gate: "Gate", scope: Scope, changes: Sequence[NoteChange], *, writer: str, reason: str, embed: bool
) -> list[Note]:
    """Makes the changes in order, and returns the revision that each left. Without `embed` the worker embeds."""
    mask = gate.masked_text
    changes = [c._replace(text=mask(c.text)) if isinstance(c, Write) and not c.mirrored else c for c in changes]
    drafts = cache(lambda path, text: section_drafts(path, text, mask))
    # Cutting and embedding are slow, so they are done before the lock is taken.
    new = [draft for c in changes if isinstance(c, Write) for draft in drafts(c.path, c.text)]
    if embed and new:
        with gate.reading(scope) as reader:
            new = passages.unseen(_sections(reader, notes.current(reader, _paths(changes))), new)
    with gate.writing(scope, new if embed else (), create=True) as ledger:
        return store(ledger, changes, author=scope.user_id, writer=writer, reason=mask(reason), drafts=drafts)


def store(
    ledger: Transaction,
    changes: Sequence[NoteChange],
    *,
    author: str,
    writer: str,
    reason: str,
    drafts: Callable[[str, str], list[Message]] | None = None,
) -> list[Note]:
    """`commit`, inside a transaction. It masks the sections, and not the notes."""
    before = notes.current(ledger, _paths(changes))
    revisions = _Revisions(ledger, before, Note("", "", 0, ledger.owner.now, author, writer, reason))
    left = [revisions.after(change) for change in changes]
    notes.add(ledger, revisions.new)
    changed = dict.fromkeys(note.path for note in revisions.new)
    standing = filter(None, map(revisions.current.get, changed))
    new = [draft for note in standing for draft in (drafts or section_drafts)(note.path, note.text)]
    passages.exchange(ledger, _sections(ledger, changed.keys() & before), new)
    filings.follow(ledger, revisions.new)
    return left


def purge(ledger: Transaction, paths: Collection[str]) -> list[Message]:
    """Removes notes with their history, and returns their sections for the caller to forget.

    Each leaves a mark with neither path nor text, from which a vault learns that `previous` is gone.
    """
    for path in paths:
        if history := notes.history(ledger, path):
            notes.remove(ledger, history)
            last = history[-1].revision
            notes.add(ledger, [Note("", "", ledger.new_key(), ledger.owner.now, "", previous=last, deleted=True)])
    return _sections(ledger, paths)


def _paths(changes: Sequence[NoteChange]) -> set[str]:
    return {change.path for change in changes} | {change.to for change in changes if isinstance(change, Move)}


def _sections(reader: Reader, paths: Iterable[str]) -> list[Message]:
    return [item for path in paths for item in passages.stored(reader, "note", path)]


class _Revisions:
    def __init__(self, ledger: Transaction, current: Mapping[str, Note], stamp: Note) -> None:
        self._ledger = ledger
        self._stamp = stamp
        self.current = dict(current)
        self.new: list[Note] = []

    def after(self, change: NoteChange) -> Note:
        old = self.current.get(change.path)
        if old and isinstance(change, Write) and old.text == change.text:
            return old
        if change.revision not in (None, old.revision if old else 0):
            raise ConflictError(
                f"The note {change.path!r} {'has changed since it was read' if change.revision else 'already exists'}. "
                "Read it, and pass its `revision` with your change."
            )
        if isinstance(change, Write):
            return self._add(change.path, change.text, old)
        if old is None:
            raise NotFoundError("note", change.path)
        if isinstance(change, Delete):
            return self._add(change.path, None, old)
        if change.to in self.current:
            raise ConflictError(f"There is a note at {change.to!r} already. Move this one elsewhere.")
        self._add(change.path, None, old)
        return self._add(change.to, old.text, old)

    def _add(self, path: str, text: str | None, old: Note | None) -> Note:
        note = replace(
            self._stamp,
            path=path,
            text=text or "",
            revision=self._ledger.new_key(),
            previous=old.revision if old else 0,
            moved_from=old.path if old and old.path != path else None,
            deleted=text is None,
        )
        self.new.append(note)
        self.current[path] = note
        if note.deleted:
            del self.current[path]
        return note


def section_drafts(path: str, text: str, mask: Callable[[str], str] = masked) -> list[Message]:
    if folder_of(path) == SYSTEM:
        return []
    text, now = mask(text), datetime.now().astimezone()
    given = map(front_matter.fields(text).get, _SEARCHED_FIELDS)
    values = (one for value in given for one in (value if isinstance(value, list) else [value]))
    about = "; ".join(value for value in values if isinstance(value, str))[:1000]
    found = [*([Section(about, "", 1, 1)] if about else []), *sections(text, path)]
    return [replace(draft, archived=is_archived(path)) for draft in passages.drafted("note", path, found, now)]
