"""Stores changes to notes, and keeps their searchable sections and their filings up to date.

A list of changes is stored in one transaction, and fails if a note is not at the revision that the writer expects.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import NamedTuple

from factkeep.domain.errors import ConflictError, NotFoundError
from factkeep.domain.items import Message
from factkeep.domain.notes import Delete, Move, Note, NoteChange, Write, role_of
from factkeep.domain.scope import Scope
from factkeep.facts import versions
from factkeep.language.secrets import masked
from factkeep.notes import front_matter, passages
from factkeep.notes.passages import Section, sections
from factkeep.stores.ledger import notes
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.storage import Storage

_SEARCHED_FIELDS = ("title", "name", "description", "aliases", "tags")

_FILINGS_BOOKMARK = "vault.filed"


def section_drafts(path: str, text: str, mask: Callable[[str], str] = masked) -> list[Message]:
    """The searchable items for a note: one for the titles and tags in its front matter, and one for each section."""
    if (role := role_of(path)) == "system":
        return []
    text, now = mask(text), datetime.now().astimezone()
    about = "; ".join(front_matter.texts(front_matter.fields(text), _SEARCHED_FIELDS))[:1000]
    found = [*([Section(about, "", 1, 1)] if about else []), *sections(text, path)]
    return [replace(draft, archived=role == "archives") for draft in passages.draft_passages("note", path, found, now)]


def commit_changes(
    storage: Storage, scope: Scope, changes: Sequence[NoteChange], *, writer: str, reason: str, embed: bool
) -> list[Note]:
    """Stores the changes in order, and returns the revision for each. Without `embed`, the worker embeds later."""
    mask = storage.masked_text
    changes = [c._replace(text=mask(c.text)) if isinstance(c, Write) and not c.mirrored else c for c in changes]
    drafts = cache(lambda path, text: section_drafts(path, text, mask))
    # Splitting and embedding are slow, so they are done before the lock is taken.
    new = [draft for c in changes if isinstance(c, Write) for draft in drafts(c.path, c.text)]
    if embed and new:
        with storage.reading(scope) as reader:
            new = passages.new_passages(_sections(reader, notes.current(reader, _paths(changes))), new)
    with storage.writing(scope, new if embed else (), create=True) as tx:
        return store_changes(tx, changes, author=scope.user_id, writer=writer, reason=mask(reason), drafts=drafts)


def store_changes(
    tx: Transaction,
    changes: Sequence[NoteChange],
    *,
    author: str,
    writer: str,
    reason: str,
    drafts: Callable[[str, str], list[Message]] = section_drafts,
) -> list[Note]:
    """Stores the changes inside an open transaction. It masks secrets in the sections, but not in the notes."""
    current = notes.current(tx, _paths(changes))
    template = Note("", "", 0, tx.owner.now, author, writer, reason)
    new, results = [], []
    for change in changes:
        old = last = current.get(change.path)
        for path, text in _new_texts(change, current):
            last = replace(template, path=path, text=text or "", revision=tx.new_key(), deleted=text is None)
            if old:
                last = replace(last, previous=old.revision, moved_from=old.path if old.path != path else None)
            new.append(last)
            current[path] = last
            if last.deleted:
                del current[path]
        results += [last] if last else []
    add_revisions(tx, new, drafts)
    return results


def add_revisions(tx: Transaction, revisions: Sequence[Note], drafts: Callable[[str, str], list[Message]]) -> None:
    """Stores revisions as they are, and brings the sections and the filed lines of their notes up to date."""
    last = {note.path: note for note in revisions}
    old = _sections(tx, notes.current(tx, last))
    notes.add(tx, revisions)
    existing = (note for note in last.values() if not note.deleted)
    new = [replace(draft, at=note.at.astimezone()) for note in existing for draft in drafts(note.path, note.text)]
    passages.replace_passages(tx, old, new)
    _update_filings(tx, revisions)


def purge_notes(tx: Transaction, paths: Collection[str]) -> list[Message]:
    """Removes notes with their history, and returns their sections for the caller to forget.

    Each leaves a tombstone revision with no path or text, which tells the vault sync that `previous` is gone.
    """
    for path in paths:
        if history := notes.history(tx, path):
            notes.remove(tx, history)
            last = history[-1].revision
            notes.add(tx, [Note("", "", tx.new_key(), tx.owner.now, "", previous=last, deleted=True)])
    return _sections(tx, paths)


def _paths(changes: Sequence[NoteChange]) -> set[str]:
    return {change.path for change in changes} | {change.to for change in changes if isinstance(change, Move)}


def _sections(reader: Reader, paths: Iterable[str]) -> list[Message]:
    return [item for path in paths for item in passages.stored_passages(reader, "note", path)]


def _new_texts(change: NoteChange, current: Mapping[str, Note]) -> list[tuple[str, str | None]]:
    """The paths that a change touches, in order, each with its new text or None for a deletion."""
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


class Filing(NamedTuple):
    """A line that sleeptime wrote into a note, with the facts that it came from.

    `corrected` means that the line has since been changed or removed in the note.
    """

    path: str
    text: str
    facts: list[int]
    corrected: bool = False


def load_filings(reader: Reader) -> list[Filing]:
    return [Filing(*filing) for filing in reader.bookmark(_FILINGS_BOOKMARK) or ()]


def save_filings(tx: Transaction, all_filings: Sequence[Filing]) -> None:
    tx.set_bookmark(_FILINGS_BOOKMARK, [list(filing) for filing in all_filings] or None)


def _update_filings(tx: Transaction, revisions: Sequence[Note]) -> None:
    """Updates the filings of the notes that have just been moved or rewritten."""
    before = after = load_filings(tx)
    for note in revisions if before else ():
        words = " ".join(note.text.split())
        after = [_updated_filing(tx, f, note, words) if f.path == (note.moved_from or note.path) else f for f in after]
    if after != before:
        save_filings(tx, after)


def _updated_filing(tx: Transaction, filing: Filing, note: Note, words: str) -> Filing:
    """The filing after a change to its note. If its line is gone, the unpinned facts behind it are retired."""
    if filing.corrected or note.deleted or filing.text in words:
        return filing._replace(path=note.path)
    for history in filter(None, map(tx.history, filing.facts)):
        if not (last := history[-1]).retired and not last.pinned:
            ended = replace(last, retired=True, at=max(tx.owner.now, last.at), citations=(), writer=note.writer)
            versions.append_version(tx, history, replace(ended, reason=f"It was changed in {note.path}."))
    return filing._replace(path=note.path, corrected=True)
