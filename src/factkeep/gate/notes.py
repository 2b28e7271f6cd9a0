"""Changes to notes: all of a list or none of it, and never over a revision that the writer has not seen."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from factkeep.domain import front_matter
from factkeep.domain.errors import ConflictError, NotFoundError
from factkeep.domain.items import Item, Message
from factkeep.domain.notes import SYSTEM, Delete, Move, Note, NoteChange, Write, folder_of, is_archived
from factkeep.domain.scope import Scope
from factkeep.domain.secrets import masked
from factkeep.domain.sections import Section, sections
from factkeep.gate import passages
from factkeep.stores.ledger import Ledger, notes
from factkeep.stores.ledger.transaction import Transaction

Embed = Callable[[Sequence[Item]], Mapping[str, bytes]]

_SEARCHED_FIELDS = ("title", "name", "description", "aliases", "tags")


def commit(
    ledger: Ledger, scope: Scope, changes: Sequence[NoteChange], *, writer: str, reason: str, embed: Embed | None
) -> list[Note]:
    """Makes the changes in order, and returns the revision that each left. Without `embed` the worker embeds."""
    now = datetime.now().astimezone()
    changes = [c._replace(text=masked(c.text)) if isinstance(c, Write) and not c.mirrored else c for c in changes]
    paths = {change.path for change in changes} | {change.to for change in changes if isinstance(change, Move)}
    # Cutting and embedding are slow, so they are done before the lock is taken.
    drafts = {(c.path, c.text): _drafts(c.path, c.text, now) for c in changes if isinstance(c, Write)}
    embedded: Mapping[str, bytes] = {}
    if embed and any(drafts.values()):
        with ledger.read(scope.owner) as reader:
            old = [item for path in notes.current(reader, paths) for item in passages.stored(reader, "note", path)]
        embedded = embed(passages.unseen(old, [draft for some in drafts.values() for draft in some]))

    with ledger.write(scope.owner, embedded) as transaction:
        before = notes.current(transaction, paths)
        stamp = Note("", "", 0, transaction.owner.now, scope.user_id, writer, masked(reason))
        revisions = _Revisions(transaction, before, stamp)
        left = [revisions.after(change) for change in changes]
        notes.add(transaction, revisions.new)
        changed = list(dict.fromkeys(note.path for note in revisions.new))
        old = [item for path in changed if path in before for item in passages.stored(transaction, "note", path)]
        standing = [(note.path, note.text) for path in changed if (note := revisions.current.get(path))]
        new = [draft for file in standing for draft in (drafts[file] if file in drafts else _drafts(*file, now))]
        passages.exchange(transaction, old, new)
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
    return [item for path in paths for item in passages.stored(ledger, "note", path)]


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


def _drafts(path: str, text: str, now: datetime) -> list[Message]:
    if folder_of(path) == SYSTEM:
        return []
    text = masked(text)
    given = map(front_matter.fields(text).get, _SEARCHED_FIELDS)
    values = (one for value in given for one in (value if isinstance(value, list) else [value]))
    about = "; ".join(value for value in values if isinstance(value, str))[:1000]
    found = [*([Section(about, "", 1, 1)] if about else []), *sections(text, path)]
    return [replace(draft, archived=is_archived(path)) for draft in passages.drafted("note", path, found, now)]
