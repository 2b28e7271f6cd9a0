"""Queries over one owner's notes. A row's key is its revision."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from sqlalchemy import Row, bindparam, delete, insert, select, update

from factkeep.domain.notes import Note, folder_of
from factkeep.stores.ledger import Ledger, rows, tombstones
from factkeep.stores.ledger.codec import Codec
from factkeep.stores.ledger.database import in_values
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import ATTACHMENT, bookmarks, notes
from factkeep.stores.ledger.tombstones import of_revision
from factkeep.stores.ledger.transaction import Transaction

_ALL = select(notes.c.body).where(notes.c.owner == bindparam("owner"))
_CURRENT = _ALL.where(notes.c.current == True)  # noqa: E712  SQLite uses the index only for a comparison.
_AT_PATHS = _ALL.where(in_values(notes.c.path), notes.c.current.is_not(False))
_AT_REVISIONS = _ALL.where(in_values(notes.c.key))
_IN_FOLDER = _CURRENT.where(notes.c.folder == bindparam("folder"))
_PAST_IN_FOLDER = _ALL.where(notes.c.current == False, notes.c.folder == bindparam("folder"))  # noqa: E712
# The `+ 0` makes SQLite use the index on `path`. Ordering by the bare key would scan all of the owner's rows.
_OF_PATH = _ALL.where(notes.c.path == bindparam("path")).order_by((notes.c.key + 0).desc())
_LATER = _OF_PATH.where(notes.c.key + 0 > bindparam("since"))
_SINCE = _ALL.where(notes.c.key > bindparam("since")).order_by(notes.c.key)
_ONE_ROW = (notes.c.owner == bindparam("of"), notes.c.key == bindparam("revision"))


def current(reader: Reader, paths: Collection[str]) -> dict[str, Note]:
    """Those of the notes that exist, by path."""
    found = reader.rows_in(_AT_PATHS, [_digest(reader, path) for path in paths])
    return {note.path: note for note in _notes(reader, found)}


def at(reader: Reader, revisions: Collection[int]) -> dict[int, Note]:
    """Those of the revisions that exist."""
    return {note.revision: note for note in _notes(reader, reader.rows_in(_AT_REVISIONS, revisions))}


def listed(reader: Reader, folder: str | None = None) -> list[Note]:
    """The notes in a top folder, as `folder_of` names it, or all of them, by path."""
    digest = reader.codec.digest("folder", folder or "")
    found = reader.rows(_CURRENT) if folder is None else reader.rows(_IN_FOLDER, folder=digest)
    return sorted(_notes(reader, found), key=lambda note: note.path)


def deleted_from(reader: Reader, folder: str) -> list[Note]:
    """For each path in a top folder where a note has been deleted or moved away, the revision that records it."""
    found = _notes(reader, reader.rows(_PAST_IN_FOLDER, folder=reader.codec.digest("folder", folder)))
    return list({note.path: note for note in found if note.deleted}.values())


def listed_at(reader: Reader, revision: int) -> list[Note]:
    """The notes as they were when this was the owner's latest revision, by path."""
    replaced = at(reader, {note.previous for note in since(reader, revision) if 0 < note.previous <= revision})
    unchanged = (note for note in listed(reader) if note.revision <= revision)
    return sorted([*unchanged, *replaced.values()], key=lambda note: note.path)


def latest(reader: Reader, note: Note) -> Note:
    """What this revision's note has become, followed through moves. If it was deleted, that is the deletion."""
    while True:
        for later in _notes(reader, reader.rows(_LATER, path=_digest(reader, note.path), since=note.revision))[::-1]:
            if (note := later).deleted:
                break
        # A move is stored as a deletion, and then the note at its new path.
        moved = at(reader, [note.revision + 1]).get(note.revision + 1) if note.deleted else None
        if not moved or moved.moved_from != note.path:
            return note
        note = moved


def since(reader: Reader, revision: int) -> list[Note]:
    return _notes(reader, reader.rows(_SINCE, since=revision))


def history(reader: Reader, path: str) -> list[Note]:
    """Every revision at `path`, and those from before it was moved there, oldest first."""
    found: dict[int, Note] = {}
    to_visit: list[tuple[str, int | None]] = [(path, None)]
    while to_visit:
        path, until = to_visit.pop()
        for note in _notes(reader, reader.rows(_OF_PATH, path=_digest(reader, path))):
            if until is not None and note.revision > until:
                continue
            if note.moved_from and note.revision not in found:
                to_visit.append((note.moved_from, note.revision))
            found[note.revision] = note
            # Stop at the note's first revision under the old path. Earlier ones there belong to a different note.
            if until is not None and (note.moved_from or not note.previous):
                break
    return [found[revision] for revision in sorted(found)]


def attachments(ledger: Ledger) -> list[Any]:
    """The saved state of every owner's attached vault folder."""
    with ledger.db.read() as connection:
        bodies = connection.scalars(select(bookmarks.c.body).where(bookmarks.c.name == ATTACHMENT))
        return [rows.decode_json(body, ledger.codec) for body in bodies]


def add(tx: Transaction, new: Sequence[Note]) -> None:
    """Stores revisions. Each replaces its `previous` as the current one."""
    if not new:
        return
    tx.connection.execute(
        insert(notes),
        [
            {
                "owner": tx.owner.key,
                "key": note.revision,
                "path": _digest(tx, note.path),
                "folder": tx.codec.digest("folder", folder_of(note.path)),
                "current": not note.deleted,
                "body": rows.encode_json(asdict(note), tx.codec),
            }
            for note in new
        ],
    )
    if ended := [{"of": tx.owner.key, "revision": note.previous} for note in new if note.previous]:
        tx.connection.execute(update(notes).where(*_ONE_ROW).values(current=False), ended)


def rewrite(tx: Transaction, note: Note) -> None:
    """Overwrites a revision in place. A tombstone stops an import from restoring its old content."""
    tombstones.add(tx, [of_revision(note)])
    body = rows.encode_json(asdict(note), tx.codec)
    tx.connection.execute(update(notes).where(*_ONE_ROW), {"of": tx.owner.key, "revision": note.revision, "body": body})


def remove(tx: Transaction, removed: Collection[Note]) -> None:
    tombstones.add(tx, map(of_revision, removed))
    if params := [{"of": tx.owner.key, "revision": note.revision} for note in removed]:
        tx.connection.execute(delete(notes).where(*_ONE_ROW), params)


def _digest(reader: Reader, path: str) -> bytes:
    return reader.codec.digest("note", path)


def _notes(reader: Reader, found: Iterable[Row[*tuple[Any, ...]]]) -> list[Note]:
    return [note_from(row.body, reader.codec) for row in found]


def note_from(body: bytes, codec: Codec) -> Note:
    fields = rows.decode_json(body, codec)
    return Note(**{**fields, "at": datetime.fromisoformat(fields["at"])})
