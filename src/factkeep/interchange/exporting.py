"""Writes out all that is remembered of one user."""

import heapq
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, TextIO

from factkeep.domain.errors import InvalidInputError, NotFoundError, StorageError
from factkeep.domain.items import Message, PendingReview, Version
from factkeep.domain.results import Event
from factkeep.domain.scope import GENERAL, Scope
from factkeep.interchange import markdown
from factkeep.interchange.formats import own
from factkeep.interchange.formats.own import EventLine, ExportEntry, MessageLine
from factkeep.interchange.importer import WRITER
from factkeep.memory import Memory
from factkeep.notes.writes import load_filings
from factkeep.stores.ledger import bulk, notes, tombstones
from factkeep.stores.ledger.bulk import every_item, private_threads
from factkeep.stores.ledger.documents import Document, Documents
from factkeep.stores.ledger.reader import Reader

_PAGE = 1000
_SPEAKERS = {"human": "user", "ai": "assistant"}


def export_to(
    memory: Memory,
    target: str | os.PathLike[str] | TextIO,
    *,
    user_id: str,
    format: Literal["jsonl", "markdown"] | None = None,
) -> None:
    """Exports a snapshot of everything that is remembered about a user. The export is not encrypted.

    Args:
        memory: The memory to export from.
        target: The path of a file to create, or an open text file.
        user_id: The user to export.
        format: "jsonl", which `import_from` reads back, or "markdown", which is for people to read. By default it is
            "markdown" for a path that ends in .md, and otherwise "jsonl".

    Raises:
        InvalidInputError: Nothing is stored for the user, or the file already exists.
        StorageError: The file cannot be written.
    """
    path = Path(target).expanduser() if isinstance(target, str | os.PathLike) else None
    format = format or ("markdown" if path and path.suffix.lower() in (".md", ".markdown") else "jsonl")
    if format not in ("jsonl", "markdown"):
        raise InvalidInputError(f'format must be "jsonl" or "markdown", not {format!r:.40}.')
    # Asking for the status reads any edits made by hand in the user's vault folder.
    memory.vault.status(user_id=user_id)
    shared, items = list(_shared(memory, user_id)), Documents(memory.ledger).of_user(user_id)
    with memory.ledger.read(user_id, snapshot=True) as reader:
        if not (reader.owner.key or items):
            raise InvalidInputError(f"Nothing is stored for the user {user_id!r}. Check the name and the data folder.")
        if format == "jsonl":
            text = own.render(_lines(reader, user_id, shared, items))
        else:
            text = markdown.render(reader, user_id, shared, items, _transcripts(memory, user_id))
        if isinstance(target, str | os.PathLike):
            _save(Path(target).expanduser(), text)
        else:
            target.writelines(text)


def _shared(memory: Memory, user_id: str) -> Iterator[own.SharedFact]:
    for space, access in sorted(memory.spaces.joined(user_id=user_id).items()):
        with memory.storage.reading(Scope(user_id, space=space)) as reader:
            facts = reader.facts(GENERAL, reader.owner.now)
        yield from (
            own.SharedFact(own.standalone(fact), space, access == "admin") for fact in facts if fact.author == user_id
        )


def _transcripts(memory: Memory, user_id: str) -> Iterator[markdown.Transcript]:
    """The user's transcripts, without the system messages and tool results, which belong to the app."""
    for thread_id in memory.threads.ids(user_id=user_id):
        # A thread may have been claimed and have no checkpoint.
        with suppress(NotFoundError):
            messages = (m for m in memory.threads.transcript(thread_id, user_id=user_id) if m.type in _SPEAKERS)
            yield thread_id, [(_SPEAKERS[m.type], memory.storage.masked_text(m.text.strip())) for m in messages]


def _save(path: Path, text: Iterator[str]) -> None:
    try:
        # The export is not encrypted, so only its owner may read the file.
        file = open(path, "x", encoding="utf-8", newline="", opener=partial(os.open, mode=0o600))  # noqa: SIM115
        try:
            with file:
                file.writelines(text)
        except BaseException:
            path.unlink()
            raise
    except FileExistsError:
        raise InvalidInputError(f"{path} exists already. Name a new file.") from None
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Check the folder and its free space.") from error


def _lines(
    reader: Reader, user_id: str, shared: Sequence[own.SharedFact], items: Sequence[Document]
) -> Iterator[own.Line]:
    """The records, numbered from 1 so that equal memories give equal files whatever keys they have."""
    yield own.Header(user_id, reader.owner.consent)
    numbers: dict[int, int] = {}
    count = 0
    for count, (key, fact) in enumerate(bulk.outline(reader), start=1):
        numbers[key] = count
        # A fact's first version may have been forgotten.
        numbers.setdefault(fact or key, count)

    # Imports are left out of the audit trail, since they describe this store and not the user's memory.
    events = [(key, event) for key, event in sorted(reader.events().items()) if event.action != WRITER]
    logged = ((key, _event_line(reader, event, numbers)) for key, event in events)
    yield from (entry for _, entry in heapq.merge(_entries(reader, numbers), logged, key=lambda pair: pair[0]))

    revisions = {0: 0}
    for note in notes.since(reader, 0):
        # A purge leaves a tombstone revision with no path.
        if note.path:
            revisions[note.revision] = count = count + 1
            yield replace(note, revision=count, previous=revisions.get(note.previous, 0))
    for count, held in enumerate(reader.pending_reviews(), start=count + 1):  # noqa: B020
        yield PendingReview(_version(held.version, numbers, count), held.why)
    for filing in load_filings(reader):
        yield filing._replace(facts=list(filter(None, map(numbers.get, filing.facts))))
    yield from map(own.PrivateThread, private_threads(reader))
    yield from shared
    for item in items:
        fact = numbers.get(reader.owner.key_of(item.fact_id or "") or 0, 0)
        # An item that only points to a fact is left out if that fact has been forgotten.
        if fact or not item.fact_id:
            yield own.StoreItem(item.namespace, item.key, item.created_at, item.updated_at, item.value, fact)
    yield from (own.TombstoneLine(tombstone.hex()) for tombstone in tombstones.listed(reader))


def _entries(reader: Reader, numbers: dict[int, int]) -> Iterator[tuple[int, ExportEntry]]:
    items = every_item(reader)
    while page := {item.key: item for item in islice(items, _PAGE)}:
        queued, parked = bulk.queued(reader, page), bulk.parked(reader, page)
        for key, item in page.items():
            if isinstance(item, Message):
                used = tuple(filter(None, map(numbers.get, item.used)))
                # `given` refers to this ledger's keys and spaces. Without it, a reply is explained by `used`.
                answers = numbers.get(item.answers or 0)
                message = replace(item, key=numbers[key], answers=answers, used=used, given=None)
                yield key, MessageLine(message, key in queued, key in parked)
            else:
                yield key, _version(item, numbers, numbers[key])


def _version(version: Version, numbers: dict[int, int], number: int) -> Version:
    return replace(
        version,
        key=number,
        fact=numbers.get(version.fact, 0),
        citations=tuple(c._replace(message=numbers.get(c.message, 0)) for c in version.citations),
        parents=tuple(filter(None, map(numbers.get, version.parents))),
    )


def _event_line(reader: Reader, event: Event, numbers: dict[int, int]) -> EventLine:
    """An event with its subject as a record number, since this store's ids mean nothing in another."""
    key = reader.owner.key_of(event.subject or "")
    return EventLine(replace(event, subject=None), numbers.get(key)) if key else EventLine(event)
