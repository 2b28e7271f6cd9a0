"""Changes to notes: all of a list or none of it, and never over a revision that the writer has not seen."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from factkeep.domain import front_matter
from factkeep.domain.errors import ConflictError, NotFoundError
from factkeep.domain.items import Message
from factkeep.domain.layout import role_of
from factkeep.domain.notes import Delete, Move, Note, NoteChange, Write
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


def section_drafts(path: str, text: str, mask: Callable[[str], str] = masked) -> list[Message]:
    """What a search finds of a note: what its front matter calls it, and its sections."""
    if (role := role_of(path)) == "system":
        return []
    text, now = mask(text), datetime.now().astimezone()
    about = "; ".join(front_matter.texts(front_matter.fields(text), _SEARCHED_FIELDS))[:1000]
    found = [*([Section(about, "", 1, 1)] if about else []), *sections(text, path)]
    return [replace(draft, archived=role == "archives") for draft in passages.drafted("note", path, found, now)]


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
    drafts: Callable[[str, str], list[Message]] = section_drafts,
) -> list[Note]:
    """`commit`, inside a transaction. It masks the sections, and not the notes."""
    current = notes.current(ledger, _paths(changes))
    stamp = Note("", "", 0, ledger.owner.now, author, writer, reason)
    new, left = [], []
    for change in changes:
        old = last = current.get(change.path)
        for path, text in _texts(change, current):
            last = replace(stamp, path=path, text=text or "", revision=ledger.new_key(), deleted=text is None)
            if old:
                last = replace(last, previous=old.revision, moved_from=old.path if old.path != path else None)
            new.append(last)
            current[path] = last
            if last.deleted:
                del current[path]
        left += [last] if last else []
    add(ledger, new, drafts)
    return left


def add(ledger: Transaction, revisions: Sequence[Note], drafts: Callable[[str, str], list[Message]]) -> None:
    """Stores revisions as they are, and brings the sections and the filed lines of their notes up to date."""
    last = {note.path: note for note in revisions}
    old = _sections(ledger, notes.current(ledger, last))
    notes.add(ledger, revisions)
    standing = (note for note in last.values() if not note.deleted)
    new = [replace(draft, at=note.at.astimezone()) for note in standing for draft in drafts(note.path, note.text)]
    passages.exchange(ledger, old, new)
    filings.follow(ledger, revisions)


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


def _texts(change: NoteChange, current: Mapping[str, Note]) -> list[tuple[str, str | None]]:
    """The paths that a change touches, in order, each with its new text or None."""
    old = current.get(change.path)
    if old and isinstance(change, Write) and old.text == change.text:
        return []
    if change.revision not in (None, old.revision if old else 0):
        raise ConflictError(
            f"The note {change.path!r} {'has changed since it was read' if change.revision else 'already exists'}. "
            "Read it, and pass its `revision` with your change."
        )
    if isinstance(change, Write):
        return [(change.path, change.text)]
    if old is None:
        raise NotFoundError("note", change.path)
    if isinstance(change, Delete):
        return [(change.path, None)]
    if change.to in current:
        raise ConflictError(f"There is a note at {change.to!r} already. Move this one elsewhere.")
    return [(change.path, None), (change.to, old.text)]
