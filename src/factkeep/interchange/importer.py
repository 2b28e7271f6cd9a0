"""Writes the messages and facts of another product, and holds what all of one import's writes share."""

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
SPEECH = ("user", "assistant")

_TAKEN = "notes and blocks whose name another one has"


class ImportOptions(NamedTuple):
    dry_run: bool
    free: bool
    """The extractor calls no model."""
    agreed: bool
    """A model may be paid to read the messages."""


class Chain(NamedTuple):
    """A fact's wordings, oldest first."""

    drafts: Sequence[Version]
    dates: Sequence[datetime | None]
    """As the source gave them, which unlike a default are the same in every run."""

    @property
    def text(self) -> str:
        return self.drafts[-1].text


class Importer:
    """One run of an import. Each call first finds and counts what is new, which is where a dry run stops.

    The caller keeps the user's other imports out meanwhile.
    """

    def __init__(self, storage: Storage, job: str, scope: Scope, terms: ImportOptions, report: ImportReport) -> None:
        self._ledger = storage.ledger
        self.storage = storage
        self.job = job
        self.scope = scope
        self.terms = terms
        self.report = report
        self._owner: int | None = None
        self._passages: set[Tombstone] = set()
        with storage.reading(scope) as reader:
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
        """A known id is never an edit, since a later export may have lost or blanked the text."""
        threads: dict[str | None, dict[str, Message]] = {}
        for draft in given:
            threads.setdefault(draft.thread_id, {}).setdefault(draft.source_id, draft)
        new: list[list[Message]] = []
        waiting: list[int] = []
        with self.storage.reading(self.scope) as reader:
            for thread_id, by_id in threads.items():
                if self.is_private(reader, thread_id):
                    continue
                unseen, stored = self.unseen(reader, list(by_id.values()))
                parked = reader.messages(bulk.parked(reader, stored.values()))
                self.count(unseen, unread=[*parked.values(), *(draft for draft in unseen if draft.origin in SPEECH)])
                new += [unseen] if unseen else []
                waiting += parked if self.terms.agreed else ()
        if self.terms.dry_run or not (new or waiting):
            return
        with self.writing([draft for drafts in new for draft in drafts]) as tx:
            for drafts in new:
                keys = messages.store_messages(tx, drafts, dated=True, job=None).keys
                kept = tx.live(keys)
                said = [key for key, draft in zip(keys, drafts, strict=True) if key in kept and draft.origin in SPEECH]
                self.queue(tx, said)
            self.queue(tx, sorted(bulk.parked(tx, waiting)))

    def claim(self, thread_id: str) -> bool:
        """Makes the user the owner of a thread that can go on, so that nobody else can. False if somebody is."""
        if self.terms.dry_run:
            return accounts.thread_user(self._ledger, thread_id) in (None, self.scope.user_id)
        try:
            accounts.claim_thread(self._ledger, self.scope.user_id, thread_id)
        except NotFoundError:
            return False
        return True

    def is_private(self, reader: Reader, thread_id: str | None) -> bool:
        if private := not consent.is_off(reader.owner) and not consent.allows(reader, thread_id):
            self.report.skip("private threads", f"thread {thread_id}")
        return private

    def unseen(self, reader: Reader, drafts: Sequence[Message]) -> tuple[list[Message], dict[int, int]]:
        """The drafts that are new, masked, and for the others that are stored, their keys by position."""
        unknown: dict[Tombstone, Message] = {}
        stored = {}
        for place, (draft, known) in enumerate(zip(drafts, reader.known(drafts), strict=True)):
            if draft.origin == "document":
                # Custom instructions open many conversations.
                if (mark := of_item(draft)) in self._passages:
                    continue
                self._passages.add(mark)
                # The passages of one long line share an id.
                known = known if known and known.key <= self.size_before else None
            if known:
                stored[place] = known.key
            else:
                masked = self.storage.masked(draft)
                unknown[of_item(masked)] = masked
        forgotten = tombstones.among(reader, unknown)
        self.report.known += len(stored) + len(forgotten)
        return [draft for mark, draft in unknown.items() if mark not in forgotten], stored

    def count(self, new: Sequence[Message], *, unread: Sequence[Message]) -> None:
        documents = sum(draft.origin == "document" for draft in new)
        self.report.passages += documents
        self.report.messages += len(new) - documents
        self.report.cost.add_embedding(new)
        for _, thread in groupby(unread, key=lambda message: message.thread_id):
            self.report.cost.add_reading(list(thread))

    def queue(self, tx: Transaction, keys: Sequence[int]) -> None:
        """Gives messages to the extractor if that is free or agreed, and parks them until it is agreed."""
        tx.dequeue(PARKED, keys)
        tx.dequeue(self.job, keys)
        if self.terms.free or self.terms.agreed:
            tx.enqueue(self.job, keys)
        if not self.terms.agreed:
            tx.enqueue(PARKED, keys)

    def facts(self, chains: Sequence[Chain]) -> None:
        """Each wording leaves a mark, so that a second run skips it even if it was corrected or forgotten since."""
        todo: list[list[tuple[Version, Tombstone | None]]] = []
        with self.storage.reading(self.scope) as reader:
            by_chain = [list(map(_mark, *chain)) for chain in chains]
            marked = tombstones.among(reader, (mark for some in by_chain for mark in some))
            for chain, some in zip(chains, by_chain, strict=True):
                drafts = [as_stated(self.storage, self.scope, draft) for draft in chain.drafts]
                if some[-1] in marked or was_rejected(reader, drafts[-1]):
                    self.report.known += 1
                    continue
                todo.append([(d, None if mark in marked else mark) for d, mark in zip(drafts, some, strict=True)])
                marked.update(some)
                asked = consent.reason_to_ask(reader.owner, drafts[-1])
                self.report.reviews += bool(asked)
                self.report.facts += not asked
        new = [draft for chain in todo for draft, mark in chain if mark]
        self.report.cost.add_embedding(new)
        if new and not self.terms.dry_run:
            with self.writing(new) as tx:
                for wordings in todo:
                    _state(tx, wordings)
                tombstones.add(tx, (mark for chain in todo for _, mark in chain if mark))

    def finish(self) -> None:
        if self.report.new and not self.terms.dry_run:
            with self.storage.writing(self.scope) as tx:
                tx.log(self.scope.user_id, WRITER, self.report.format)


def was_rejected(reader: Reader, draft: Version) -> bool:
    """Here, or in the store that the user came from."""
    return reader.was_rejected(draft) or bool(reader.owner.marked and tombstones.among(reader, [of_rejection(draft)]))


def _mark(draft: Version, at: datetime | None) -> Tombstone:
    return tombstones.of("statement", draft.author, draft.gist, draft.place.agent_id, at.timestamp() if at else None)


def _state(tx: Transaction, wordings: Sequence[tuple[Version, Tombstone | None]]) -> None:
    """Files the wordings that have a mark still to be made, after those that an earlier run brought."""
    last = wordings[-1][0]
    if why := consent.reason_to_ask(tx.owner, last):
        tx.hold(PendingReview(replace(last, key=tx.new_key(), recorded_at=tx.owner.now), why))
        return
    fact: Version | None = None
    for draft, mark in wordings:
        if not mark:
            fact = next(iter(tx.saying(draft)), fact)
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
    """A revision that is still to be stored has a negative number, and so has a `previous` that refers to it."""

    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        self._report = importer.report
        self._mask = importer.storage.masked_text
        self._paths: set[str] = set()
        # The revision here of each of an export's.
        self._revisions: dict[int, int] = {}
        # By path, the last revision that is not stored (in a dry run none ever is), or 0 for a deletion.
        self._planned: dict[str, int] = {}

    def pages(self, drafts: Sequence[Note]) -> None:
        """Notes with no history. One takes the place of another only if that is an import's, and unedited."""
        drafts = [replace(draft, text=self._mask(draft.text), writer=WRITER) for draft in drafts]
        by_draft = [tombstones.of("page", draft.path, draft.text) for draft in drafts]
        with self._importer.storage.reading(self._importer.scope) as reader:
            current = notes.current(reader, [draft.path for draft in drafts])
            marked = tombstones.among(reader, by_draft)
        new: dict[Tombstone, Note] = {}
        for number, (draft, mark) in enumerate(zip(drafts, by_draft, strict=True), start=1):
            old = current.get(draft.path)
            if mark in marked or mark in new or (old and old.text == draft.text):
                self._report.known += 1
            elif draft.path in self._paths or (old and old.writer != WRITER):
                self._report.skip(_TAKEN, draft.path)
            else:
                new[mark] = replace(draft, revision=-number, previous=old.revision if old else 0)
                self._count(draft.path)
            self._paths.add(draft.path)
        self._store(list(new.values()), new)

    def revisions(self, given: Sequence[Note]) -> None:
        """An export's revisions, oldest first. Each is stored only if it follows on from what is here."""
        new: list[Note] = []
        with self._importer.storage.reading(self._importer.scope) as reader:
            paths = {path for note in given for path in (note.path, note.moved_from) if path}
            current = {path: note.revision for path, note in notes.current(reader, paths).items()}
            standing = ChainMap(self._planned, current)
            history = cache(partial(notes.history, reader))
            removed = tombstones.among(reader, map(of_revision, given))
            for note in given:
                note = replace(note, text=self._mask(note.text))
                twin = next((old for old in history(note.path) if _unnumbered(old) == _unnumbered(note)), None)
                previous, here = self._revisions.get(note.previous, 0), standing.get(note.path, 0)
                moved = note.moved_from and not standing.get(note.moved_from)
                arrives = not (here or note.deleted) and (not previous or moved)
                if twin or of_revision(note) in removed:
                    self._revisions[note.revision] = twin.revision if twin else 0
                    self._report.known += not note.previous
                elif arrives or (here and here == previous):
                    self._revisions[note.revision] = -note.revision
                    standing[note.path] = 0 if note.deleted else -note.revision
                    new.append(replace(note, revision=-note.revision, previous=previous))
                    if not (note.deleted or note.moved_from):
                        self._count(note.path)
                else:
                    self._report.skip(_TAKEN, note.path)
        self._revisions |= {-number: key for number, key in self._store(new).items()}

    def _count(self, path: str) -> None:
        if path not in self._paths:
            self._paths.add(path)
            self._report.blocks += folder_of(path) == SYSTEM
            self._report.notes += folder_of(path) != SYSTEM

    def _store(self, new: Sequence[Note], leaving: Iterable[Tombstone] = ()) -> dict[int, int]:
        """Stores revisions, and returns their keys by number."""
        last, drafts = {note.path: note for note in new}, cache(partial(section_drafts, mask=self._mask))
        sections = [draft for note in last.values() if not note.deleted for draft in drafts(note.path, note.text)]
        self._report.cost.add_embedding(sections)
        if self._importer.terms.dry_run or not new:
            return {}
        with self._importer.writing(sections) as tx:
            replaced = {note.previous for note in new}
            if any(note.revision not in replaced for note in notes.current(tx, last).values()):
                raise ConflictError("A note changed during the import, which has stopped. Run it again.")
            keys = {note.revision: tx.new_key() for note in new}
            keyed = [replace(n, revision=keys[n.revision], previous=keys.get(n.previous, n.previous)) for n in new]
            add_revisions(tx, keyed, drafts)
            tombstones.add(tx, leaving)
        self._planned.clear()
        return keys


def _unnumbered(note: Note) -> Note:
    return replace(note, revision=0, previous=0)
