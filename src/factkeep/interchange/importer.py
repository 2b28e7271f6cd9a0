"""Stores imported messages, facts and notes, skipping what is already stored or was forgotten."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

from factkeep.domain.errors import ConflictError, NotFoundError
from factkeep.domain.items import Item, Message, PendingReview, Version
from factkeep.domain.notes import SYSTEM, Note, folder_of
from factkeep.domain.scope import Scope
from factkeep.facts import consent, messages, versions
from factkeep.facts.facts import as_stated
from factkeep.interchange.report import ImportReport
from factkeep.notes.writes import add_revisions, section_drafts
from factkeep.stores.ledger import accounts, bulk, notes, tombstones
from factkeep.stores.ledger.bulk import PARKED
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.tombstones import Tombstone, of_item, of_rejection, of_revision
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.storage import Storage

WRITER = "import"
EXTRACTED_ORIGINS = ("user", "assistant")

_NAME_TAKEN = "notes and blocks whose name another one has"


class ImportOptions(NamedTuple):
    dry_run: bool
    extractor_is_free: bool
    """The extractor calls no model."""
    model_allowed: bool
    """A model may be paid to read the messages."""
    uploaded: bool
    """Any end user may have written the source, so it must reach nothing that is not theirs already."""


class FactHistory(NamedTuple):
    """A fact's wordings, oldest first."""

    drafts: Sequence[Version]
    dates: Sequence[datetime | None]
    """Each wording's date in the source, if any. A draft's date defaults to now, so it cannot identify the draft."""
    where: str

    @property
    def text(self) -> str:
        return self.drafts[-1].text


class Importer:
    """One run of an import. Each method first finds and counts what is new, and then stores it unless it is a dry run.

    The caller must hold the user's import lock.
    """

    def __init__(self, storage: Storage, job: str, scope: Scope, options: ImportOptions, report: ImportReport) -> None:
        self._ledger = storage.ledger
        self.storage = storage
        self.job = job
        self.scope = scope
        self.options = options
        self.report = report
        self._owner: int | None = None
        self._passages: set[Tombstone] = set()
        with storage.reading(scope, "write") as reader:
            self.size_before = reader.owner.size

    @contextmanager
    def writing(self, new: Sequence[Item] = ()) -> Iterator[Transaction]:
        with self.storage.writing(self.scope, new, create=True) as tx:
            if self._owner not in (None, tx.owner.key):
                raise ConflictError("This user was erased during the import, which has stopped.")
            if self.report.new:
                consent.require_memory_on(tx.owner)
            self._owner = tx.owner.key
            yield tx

    def messages(self, given: Sequence[Message]) -> None:
        """Stores new messages. A known id is skipped and not edited, since a later export may have lost its text."""
        threads: dict[str | None, dict[str, Message]] = {}
        for draft in given:
            threads.setdefault(draft.thread_id, {}).setdefault(draft.source_id, draft)
        self.report.known += len(given) - sum(map(len, threads.values()))
        new: list[list[Message]] = []
        waiting: list[int] = []
        with self.storage.reading(self.scope) as reader:
            for thread_id, by_id in threads.items():
                if self.skips_as_private(reader, thread_id, len(by_id)):
                    continue
                unseen, stored = self.unseen(reader, list(by_id.values()))
                parked = reader.messages(bulk.parked(reader, stored.values()))
                self.count(
                    unseen,
                    unextracted=[*parked.values(), *(draft for draft in unseen if draft.origin in EXTRACTED_ORIGINS)],
                )
                new += [unseen] if unseen else []
                waiting += parked if self.options.model_allowed else ()
        if self.options.dry_run or not (new or waiting):
            return
        with self.writing([draft for drafts in new for draft in drafts]) as tx:
            for drafts in new:
                keys = messages.store_messages(tx, drafts, dated=True, job=None).keys
                kept = tx.live(keys)
                extractable = [
                    key
                    for key, draft in zip(keys, drafts, strict=True)
                    if key in kept and draft.origin in EXTRACTED_ORIGINS
                ]
                self.queue(tx, extractable)
            self.queue(tx, sorted(bulk.parked(tx, waiting)))

    def claim(self, thread_id: str) -> bool:
        """Makes the user the owner of a checkpointer's thread. Returns False if they may not have it."""
        if self.options.uploaded:
            return accounts.thread_user(self._ledger, thread_id) == self.scope.user_id
        if self.options.dry_run:
            return accounts.thread_user(self._ledger, thread_id) in (None, self.scope.user_id)
        try:
            accounts.claim_thread(self._ledger, self.scope.user_id, thread_id)
        except NotFoundError:
            return False
        return True

    def skips_as_private(self, reader: Reader, thread_id: str | None, count: int) -> bool:
        if private := not consent.is_off(reader.owner) and not consent.allows(reader, thread_id):
            self.report.skip("messages of private threads", f"thread {thread_id}", count)
        return private

    def unseen(self, reader: Reader, drafts: Sequence[Message]) -> tuple[list[Message], dict[int, int]]:
        """Returns the new drafts with their secrets masked, and the keys of the stored ones by position in `drafts`."""
        unknown: dict[Tombstone, Message] = {}
        stored = {}
        for position, (draft, known) in enumerate(zip(drafts, reader.known(drafts), strict=True)):
            if draft.origin == "document":
                # The same custom instructions start many conversations, and are stored only once.
                if (tombstone := of_item(draft)) in self._passages:
                    continue
                self._passages.add(tombstone)
                # The passages of one long line share an id, so a match that this run stored does not count.
                known = known if known and known.key <= self.size_before else None
            if known:
                stored[position] = known.key
            else:
                masked = self.storage.masked(draft)
                unknown[of_item(masked)] = masked
        forgotten = tombstones.among(reader, unknown)
        new = [draft for tombstone, draft in unknown.items() if tombstone not in forgotten]
        self.report.known += len(drafts) - len(new)
        return new, stored

    def count(self, new: Sequence[Message], *, unextracted: Sequence[Message]) -> None:
        documents = sum(draft.origin == "document" for draft in new)
        self.report.passages += documents
        self.report.messages += len(new) - documents
        self.report.cost.add_embedding(new)
        for _, thread in groupby(unextracted, key=lambda message: message.thread_id):
            self.report.cost.add_extraction(list(thread))

    def queue(self, tx: Transaction, keys: Sequence[int]) -> None:
        """Queues messages for extraction if it is free or allowed. Until a model is allowed, they are also parked."""
        tx.dequeue(PARKED, keys)
        tx.dequeue(self.job, keys)
        if self.options.extractor_is_free or self.options.model_allowed:
            tx.enqueue(self.job, keys)
        if not self.options.model_allowed:
            tx.enqueue(PARKED, keys)

    def facts(self, histories: Sequence[FactHistory]) -> None:
        """Stores new facts. Each wording gets a tombstone, so later runs skip it even if it was changed since."""
        todo: list[list[tuple[Version, Tombstone | None]]] = []
        with self.storage.reading(self.scope) as reader:
            tombstones_by_fact = [list(map(_tombstone_of, history.drafts, history.dates)) for history in histories]
            tombstoned = tombstones.among(
                reader, (tombstone for fact_tombstones in tombstones_by_fact for tombstone in fact_tombstones)
            )
            for history, fact_tombstones in zip(histories, tombstones_by_fact, strict=True):
                drafts = [as_stated(self.storage, self.scope, draft) for draft in history.drafts]
                if fact_tombstones[-1] in tombstoned or was_rejected(reader, drafts[-1]):
                    self.report.known += len(drafts)
                    continue
                wordings = [(d, None if t in tombstoned else t) for d, t in zip(drafts, fact_tombstones, strict=True)]
                todo.append(wordings)
                tombstoned.update(fact_tombstones)
                needs_review = consent.reason_to_ask(reader.owner, drafts[-1])
                self.report.reviews += bool(needs_review)
                self.report.facts += not needs_review
                for draft, tombstone in wordings[:-1]:
                    if not tombstone:
                        self.report.known += 1
                    elif needs_review or consent.reason_to_ask(reader.owner, draft):
                        self.report.skip("earlier wordings that would need the user's approval", history.where)
                    else:
                        self.report.history += 1
        new = [draft for history in todo for draft, tombstone in history if tombstone]
        self.report.cost.add_embedding(new)
        if new and not self.options.dry_run:
            with self.writing(new) as tx:
                for wordings in todo:
                    _store_wordings(tx, wordings)
                tombstones.add(tx, (tombstone for history in todo for _, tombstone in history if tombstone))

    def finish(self) -> None:
        if self.report.new and not self.options.dry_run:
            with self.storage.writing(self.scope) as tx:
                tx.log(self.scope.user_id, WRITER, self.report.format)


def was_rejected(reader: Reader, draft: Version) -> bool:
    """Whether the user has rejected this fact, here or in the store that they were exported from."""
    return reader.was_rejected(draft) or bool(
        reader.owner.has_tombstones and tombstones.among(reader, [of_rejection(draft)])
    )


def _tombstone_of(draft: Version, at: datetime | None) -> Tombstone:
    return tombstones.of("statement", draft.author, draft.gist, draft.place.agent_id, at.timestamp() if at else None)


def _store_wordings(tx: Transaction, wordings: Sequence[tuple[Version, Tombstone | None]]) -> None:
    """Stores a fact's new wordings as versions. A wording that is paired with None was stored by an earlier run."""
    last = wordings[-1][0]
    if why := consent.reason_to_ask(tx.owner, last):
        tx.add_review(PendingReview(replace(last, key=tx.new_key(), recorded_at=tx.owner.now), why))
        return
    fact: Version | None = None
    for draft, tombstone in wordings:
        if not tombstone:
            fact = next(iter(tx.versions_with_text(draft)), fact)
        elif draft is not last and consent.reason_to_ask(tx.owner, draft):
            continue
        elif fact:
            following = replace(versions.next_version(fact, draft), at=max(draft.at, fact.at))
            fact = versions.append_version(tx, tx.history(fact.fact), following)
        elif same := versions.find_repeated(tx, draft):
            fact = versions.add_evidence(tx, same, draft)
        else:
            fact = versions.append_version(tx, [], draft)


class NoteImporter:
    """Stores imported notes.

    A revision has a negative number until it is stored and gets its key, and so does a `previous` that refers to it.
    """

    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        self._report = importer.report
        self._mask = importer.storage.masked_text
        self._paths: set[str] = set()
        # Maps the export's revision numbers to this ledger's.
        self._revisions: dict[int, int] = {}
        # Each path's latest revision that is not stored yet, or 0 for a deletion. In a dry run none is ever stored.
        self._planned: dict[str, int] = {}

    def new_notes(self, drafts: Sequence[Note]) -> None:
        """Stores notes that have no history. An existing note is replaced only if an import last wrote it."""
        drafts = [replace(draft, text=self._mask(draft.text), writer=WRITER) for draft in drafts]
        by_draft = [tombstones.of("page", draft.path, draft.text) for draft in drafts]
        with self._importer.storage.reading(self._importer.scope) as reader:
            current = notes.current(reader, [draft.path for draft in drafts])
            tombstoned = tombstones.among(reader, by_draft)
        new: dict[Tombstone, Note] = {}
        for number, (draft, tombstone) in enumerate(zip(drafts, by_draft, strict=True), start=1):
            old = current.get(draft.path)
            if tombstone in tombstoned or tombstone in new or (old and old.text == draft.text):
                self._report.known += 1
            elif draft.path in self._paths or (old and old.writer != WRITER):
                self._report.skip(_NAME_TAKEN, draft.path)
            else:
                new[tombstone] = replace(draft, revision=-number, previous=old.revision if old else 0)
                self._count(draft.path)
            self._paths.add(draft.path)
        self._store(list(new.values()), new)

    def revisions(self, given: Sequence[Note]) -> None:
        """Stores an export's revisions, oldest first. One is skipped unless it continues the history that is here."""
        new: list[Note] = []
        with self._importer.storage.reading(self._importer.scope) as reader:
            paths = {path for note in given for path in (note.path, note.moved_from) if path}
            current = {path: note.revision for path, note in notes.current(reader, paths).items()}
            latest = ChainMap(self._planned, current)
            history = cache(partial(notes.history, reader))
            removed = tombstones.among(reader, map(of_revision, given))
            for note in given:
                note = replace(note, text=self._mask(note.text))
                duplicate = next((old for old in history(note.path) if _unnumbered(old) == _unnumbered(note)), None)
                previous, here = self._revisions.get(note.previous, 0), latest.get(note.path, 0)
                moved = note.moved_from and not latest.get(note.moved_from)
                is_new_path = not (here or note.deleted) and (not previous or moved)
                if duplicate or of_revision(note) in removed:
                    self._revisions[note.revision] = duplicate.revision if duplicate else 0
                    self._report.known += 1
                elif is_new_path or (here and here == previous):
                    self._revisions[note.revision] = -note.revision
                    latest[note.path] = 0 if note.deleted else -note.revision
                    new.append(replace(note, revision=-note.revision, previous=previous))
                    if note.deleted or note.moved_from or note.path in self._paths:
                        self._report.history += 1
                    else:
                        self._count(note.path)
                else:
                    self._report.skip(_NAME_TAKEN, note.path)
        self._revisions |= {-number: key for number, key in self._store(new).items()}

    def _count(self, path: str) -> None:
        self._paths.add(path)
        self._report.blocks += folder_of(path) == SYSTEM
        self._report.notes += folder_of(path) != SYSTEM

    def _store(self, new: Sequence[Note], new_tombstones: Iterable[Tombstone] = ()) -> dict[int, int]:
        """Stores revisions, and returns their keys by number."""
        last, drafts = {note.path: note for note in new}, cache(partial(section_drafts, mask=self._mask))
        sections = [draft for note in last.values() if not note.deleted for draft in drafts(note.path, note.text)]
        self._report.cost.add_embedding(sections)
        if self._importer.options.dry_run or not new:
            return {}
        with self._importer.writing(sections) as tx:
            replaced = {note.previous for note in new}
            if any(note.revision not in replaced for note in notes.current(tx, last).values()):
                raise ConflictError("A note changed during the import, which has stopped. Run it again.")
            keys = {note.revision: tx.new_key() for note in new}
            keyed = [replace(n, revision=keys[n.revision], previous=keys.get(n.previous, n.previous)) for n in new]
            add_revisions(tx, keyed, drafts)
            tombstones.add(tx, new_tombstones)
        self._planned.clear()
        return keys


def _unnumbered(note: Note) -> Note:
    return replace(note, revision=0, previous=0)
