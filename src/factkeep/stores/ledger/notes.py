"""Queries over one owner's notes. A row's key is its revision."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import Select, bindparam, delete, func, insert, select, update

from factkeep.domain.notes import Note, folder_of
from factkeep.domain.scope import Place
from factkeep.stores.ledger import rows
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import items, notes
from factkeep.stores.ledger.transaction import Transaction

_PATHS_A_QUERY = 1000
_ALL = select(notes.c.body).where(notes.c.owner == bindparam("owner"))
_CURRENT = _ALL.where(notes.c.current == True)  # noqa: E712  SQLite uses the index only for a comparison.
_AT_PATHS = _ALL.where(notes.c.path.in_(bindparam("some", expanding=True)), notes.c.current.is_not(False))
_AT_REVISIONS = _ALL.where(notes.c.key.in_(bindparam("some", expanding=True)))
_IN_FOLDER = _CURRENT.where(notes.c.folder == bindparam("folder"))
_OF_PATH = _ALL.where(notes.c.path == bindparam("path"))
_SINCE = _ALL.where(notes.c.key > bindparam("since")).order_by(notes.c.key)
_ONE_ROW = (notes.c.owner == bindparam("of"), notes.c.key == bindparam("revision"))


def current(reader: Reader, paths: Collection[str]) -> dict[str, Note]:
    """Those of the notes that exist, by path."""
    return {note.path: note for note in _notes_in(reader, _AT_PATHS, [_digest(reader, path) for path in paths])}


def at(reader: Reader, revisions: Collection[int]) -> dict[int, Note]:
    """Those of the revisions that exist."""
    return {note.revision: note for note in _notes_in(reader, _AT_REVISIONS, revisions)}


def listed(reader: Reader, folder: str | None = None) -> list[Note]:
    """The notes in a top folder, as `folder_of` names it, or all of them, by path."""
    given = {} if folder is None else {"folder": reader.codec.digest("folder", folder)}
    return sorted(_notes(reader, _IN_FOLDER if given else _CURRENT, **given), key=lambda note: note.path)


def since(reader: Reader, revision: int) -> list[Note]:
    return _notes(reader, _SINCE, since=revision)


def history(reader: Reader, path: str) -> list[Note]:
    """Every revision at `path`, and those from before it was moved there, oldest first."""
    found: dict[int, Note] = {}
    waiting: list[tuple[str, int | None]] = [(path, None)]
    while waiting:
        path, until = waiting.pop()
        for note in sorted(_notes(reader, _OF_PATH, path=_digest(reader, path)), key=lambda note: -note.revision):
            if until is not None and note.revision > until:
                continue
            if note.moved_from and note.revision not in found:
                waiting.append((note.moved_from, note.revision))
            found[note.revision] = note
            # What had the old path before the note did is another note.
            if until is not None and (note.moved_from or not note.previous):
                break
    return [found[revision] for revision in sorted(found)]


def documents(reader: Reader, place: Place) -> list[str]:
    """The paths of the files that were ingested at `place`."""
    here = (
        items.c.agent == reader.codec.short(place.agent_id),
        items.c.project == reader.codec.short(place.project_id),
    )
    live = (items.c.owner == reader.owner.key, items.c.kind == "document", items.c.body.is_not(None))
    keys = reader.connection.scalars(select(func.min(items.c.key)).where(*live, *here).group_by(items.c.thread)).all()
    firsts = (first for first in reader.messages(keys).values() if "path" in first.metadata)
    return [first.metadata["path"] for first in firsts if (first.thread_id or "").startswith("document:")]


def add(ledger: Transaction, new: Sequence[Note]) -> None:
    """Stores revisions, each of which ends the reign of its `previous`."""
    if not new:
        return
    ledger.connection.execute(
        insert(notes),
        [
            {
                "owner": ledger.owner.key,
                "key": note.revision,
                "path": _digest(ledger, note.path),
                "folder": ledger.codec.digest("folder", folder_of(note.path)),
                "current": not note.deleted,
                "body": rows.sealed(asdict(note), ledger.codec),
            }
            for note in new
        ],
    )
    if ended := [{"of": ledger.owner.key, "revision": note.previous} for note in new if note.previous]:
        ledger.connection.execute(update(notes).where(*_ONE_ROW).values(current=False), ended)


def rewrite(ledger: Transaction, note: Note) -> None:
    """Changes a revision where it stands."""
    body = rows.sealed(asdict(note), ledger.codec)
    ledger.connection.execute(
        update(notes).where(*_ONE_ROW), {"of": ledger.owner.key, "revision": note.revision, "body": body}
    )


def remove(ledger: Transaction, gone: Collection[Note]) -> None:
    if each := [{"of": ledger.owner.key, "revision": note.revision} for note in gone]:
        ledger.connection.execute(delete(notes).where(*_ONE_ROW), each)


def _digest(reader: Reader, path: str) -> bytes:
    return reader.codec.digest("note", path)


def _notes_in(reader: Reader, statement: Select[Any], values: Collection[object]) -> Iterator[Note]:
    waiting = iter(values)
    while some := list(islice(waiting, _PATHS_A_QUERY)):
        yield from _notes(reader, statement, some=some)


def _notes(reader: Reader, statement: Select[Any], **given: object) -> list[Note]:
    sealed = reader.connection.scalars(statement, {"owner": reader.owner.key, **given})
    bodies = (rows.unsealed(body, reader.codec) for body in sealed)
    return [Note(**{**body, "at": datetime.fromisoformat(body["at"])}) for body in bodies]
