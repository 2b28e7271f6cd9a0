"""Imports a factkeep export, with its full histories, alongside whatever the user already has.

In an export each record has a number, and refers to other records by theirs. Here "number" always means the export's
and "key" this ledger's. References are only ever translated from numbers to keys, so a file cannot refer to anything
but its own records.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeVar, get_args

from factkeep.domain.errors import ConflictError
from factkeep.domain.inputs import Progress
from factkeep.domain.items import NEW, Citation, Consent, Item, Message, PendingReview, Version
from factkeep.domain.notes import Note
from factkeep.facts.versions import rechain
from factkeep.interchange.files import File
from factkeep.interchange.formats import own
from factkeep.interchange.formats.own import EventLine, ExportEntry, MessageLine
from factkeep.interchange.importer import EXTRACTED_ORIGINS, Importer, NoteImporter, was_rejected
from factkeep.interchange.records import batches
from factkeep.interchange.report import ImportReport
from factkeep.memory import Memory
from factkeep.notes.writes import Filing, load_filings, save_filings
from factkeep.stores.ledger import bulk, tombstones
from factkeep.stores.ledger.bulk import PARKED, add_event
from factkeep.stores.ledger.documents import Document, Documents
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.tombstones import Tombstone, of_item
from factkeep.stores.ledger.transaction import Transaction

T = TypeVar("T")
AnItem = TypeVar("AnItem", bound=Item)

_BATCH_SIZE = 500
_EVERY_RECORD = 2**63
_FROM_A_PATH = " (an operator can import the file with `factkeep import`)"


class Restorer:
    """Stores an export's records. Call `entries` for each batch in order, then `link`, then the rest."""

    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        self._storage, self._scope, self._report = importer.storage, importer.scope, importer.report
        self._message_keys: dict[int, int] = {}
        self.facts: dict[int, int] = {}
        """Maps the export's fact numbers to this ledger's keys."""
        self._forgotten: set[int] = set()
        # For each message whose text differs, its text in the export and its text here.
        self._differing: dict[int, tuple[str, str]] = {}
        self._shifted_by_masking: set[int] = set()
        self._last_number = 0
        self._last_old_key = importer.size_before
        self._unlinked: list[tuple[int, Item, bool]] = []
        self._facts_to_rechain: set[int] = set()
        with self._storage.reading(self._scope) as reader:
            self._logged = {(event.at, event.actor, event.action) for event in reader.events().values()}
        self._last_decision_at = max(
            (at for at, _, action in self._logged if action in ("approve", "reject")), default=None
        )

    def entries(self, entries: Sequence[ExportEntry]) -> None:
        stored = [entry for entry in entries if isinstance(entry, MessageLine)]
        versions = [entry for entry in entries if isinstance(entry, Version)]
        with self._storage.reading(self._scope) as reader:
            new_messages, known = self._partition_messages(reader, stored)
            new_versions, known_versions = self._partition_versions(reader, versions)
        new: dict[int, Item] = {**new_messages, **new_versions}
        for event in (entry.event for entry in entries if isinstance(entry, EventLine)):
            _count_history(self._report, is_new=(event.at, event.actor, event.action) not in self._logged)
        if self._importer.options.dry_run:
            return
        with self._importer.writing(list(new.values())) as tx:
            keyed = list(self._assign_keys(tx, entries, new))
            self._last_number = max(
                [self._last_number, *(entry.message.key for entry in stored), *(v.key for v in versions)]
            )
            tx.insert([self._linked(bare, item, new=True) for bare, item in keyed])
            self._merge(tx, [(key, item, False) for key, item in known + known_versions])
            self._queue(tx, [entry for entry in stored if entry.message.key in self._message_keys], new)
        self._facts_to_rechain.update(v.fact for v in versions if v.fact in self.facts and (v.key != v.fact or v.until))

    def link(self) -> None:
        """Fills in the references to later records, and sets each version to end where the next one starts."""
        self._last_number = _EVERY_RECORD
        for start in range(0, len(self._unlinked), _BATCH_SIZE):
            with self._importer.writing() as tx:
                self._merge(tx, self._unlinked[start : start + _BATCH_SIZE])
        facts = sorted(self._facts_to_rechain)
        for start in range(0, len(facts), _BATCH_SIZE):
            with self._importer.writing() as tx:
                for fact in facts[start : start + _BATCH_SIZE]:
                    rechain(tx, self.facts[fact])

    def reviews(self, waiting: Sequence[PendingReview]) -> None:
        with self._storage.reading(self._scope) as reader:
            there = {_identity(review.version) for review in reader.pending_reviews()}
            new = [
                review
                for review in waiting
                if _identity(review.version) not in there and self._is_still_pending(reader, review.version)
            ]
        self._report.reviews += len(new)
        self._report.known += len(waiting) - len(new)
        if new and not self._importer.options.dry_run:
            with self._importer.writing() as tx:
                for review in new:
                    version = self._storage.masked(review.version)
                    bare = _without_references(version, key=tx.new_key(), fact=self.facts.get(version.fact, NEW))
                    tx.add_review(PendingReview(self._linked(bare, version, new=True), review.why))

    def filings(self, given: Sequence[Filing]) -> None:
        """Links facts to the lines that were written into notes from them, so that forgetting one removes the other."""
        with self._storage.reading(self._scope) as reader:
            lines = {(filing.path, filing.text) for filing in load_filings(reader)}
        new = [f for f in given if (f.path, f.text) not in lines and not self._forgotten.issuperset(f.facts)]
        self._report.history += len(new)
        self._report.known += len(given) - len(new)
        if new and not self._importer.options.dry_run:
            with self._importer.writing() as tx:
                keyed = (f._replace(facts=list(filter(None, map(self.facts.get, f.facts)))) for f in new)
                save_filings(tx, [*load_filings(tx), *(f for f in keyed if f.facts)])

    def _partition_messages(
        self, reader: Reader, entries: Sequence[MessageLine]
    ) -> tuple[dict[int, Message], list[tuple[int, Item]]]:
        """Returns the new messages by number, and the ones that are already stored with their keys."""
        given = [entry.message for entry in entries]
        sizes = Counter(message.thread_id for message in given)
        private = {thread for thread, size in sizes.items() if self._importer.skips_as_private(reader, thread, size)}
        kept = [message for message in given if message.thread_id not in private]
        unseen, keys = self._importer.unseen(reader, kept)
        here = reader.messages(keys.values())
        stored = {kept[position].key: here[key] for position, key in keys.items() if key in here}
        new = {message.key: message for message in unseen}
        known: list[tuple[int, Item]] = []
        for message in given:
            number, old = message.key, stored.get(message.key)
            if old:
                self._message_keys[number] = old.key
                known.append((old.key, message))
            if number not in new:
                if (text := old.text if old else "") != message.text:
                    self._differing[number] = message.text, text
            elif (text := new[number].text) != message.text:
                # Masking has moved the words, so no span can be trusted.
                self._shifted_by_masking.add(number)
                new[number] = replace(new[number], hidden=((0, len(text)),) if message.hidden else ())
        unextracted = {entry.message.key for entry in entries if entry.queued or entry.parked}
        parked = bulk.parked(reader, here)
        waiting = [message for number, message in new.items() if number in unextracted]
        self._importer.count(list(new.values()), unextracted=[*(here[key] for key in parked), *waiting])
        return new, known

    def _partition_versions(
        self, reader: Reader, versions: Sequence[Version]
    ) -> tuple[dict[int, Version], list[tuple[int, Item]]]:
        new: dict[int, Version] = {}
        known: list[tuple[int, Item]] = []
        drafts = list(map(self._storage.masked, versions))
        forgotten = tombstones.among(reader, map(of_item, drafts))
        for version, masked in zip(versions, drafts, strict=True):
            alike = reader.versions_with_text(masked) if self._last_old_key else ()
            if duplicate := next(
                (old for old in alike if old.key <= self._last_old_key and _identity(old) == _identity(masked)), None
            ):
                self.facts[version.fact] = duplicate.fact
                known.append((duplicate.key, version))
            elif of_item(masked) in forgotten or self._is_gone(reader, version):
                self._forgotten.add(version.fact)
            else:
                new[version.key] = masked
            if version.key == version.fact and version.key in new:
                self._report.facts += 1
            else:
                _count_history(self._report, is_new=version.key in new)
        self._report.cost.add_embedding(list(new.values()))
        return new, known

    def _is_gone(self, reader: Reader, version: Version) -> bool:
        """Whether the user has rejected it, or forgotten its fact or the words that it came from."""
        return bool(self._last_old_key) and (
            (version.fact in self._forgotten and version.fact not in self.facts)
            or not self._forgotten.isdisjoint(version.parents)
            or not all(map(self._is_intact, version.citations))
            or was_rejected(reader, version)
        )

    def _is_still_pending(self, reader: Reader, version: Version) -> bool:
        """Whether to queue it for review. It is assumed decided if its messages were here before a later decision."""
        cited = (self._message_keys.get(citation.message, 0) for citation in version.citations)
        decided = (
            self._last_decision_at
            and self._last_decision_at > version.recorded_at
            and all(key <= self._last_old_key for key in cited)
        )
        return not (decided or self._is_gone(reader, version))

    def _is_intact(self, citation: Citation) -> bool:
        there, here = self._differing.get(citation.message, ("", ""))
        return there[citation.start : citation.end] == here[citation.start : citation.end]

    def _assign_keys(
        self, tx: Transaction, entries: Sequence[ExportEntry], new: Mapping[int, Item]
    ) -> Iterator[tuple[Item, Item]]:
        """Assigns keys in the export's order. Yields each new item both without its references and with them."""
        for entry in entries:
            if isinstance(entry, EventLine):
                self._log(tx, entry)
            elif isinstance(item := new.get((entry.message if isinstance(entry, MessageLine) else entry).key), Message):
                self._message_keys[item.key] = key = tx.new_key()
                yield _without_references(item, key=key), item
            elif item:
                key = tx.new_key()
                yield _without_references(item, key=key, fact=self.facts.setdefault(item.fact, key)), item

    def _log(self, tx: Transaction, entry: EventLine) -> None:
        event = entry.event
        if (event.at, event.actor, event.action) not in self._logged:
            key = self._key(entry.item)
            add_event(tx, replace(event, subject=tx.owner.id_of(key)) if key else event)

    def _key(self, number: int | None) -> int | None:
        return self._message_keys.get(number or 0) or self.facts.get(number or 0)

    def _merge(self, tx: Transaction, pairs: Sequence[tuple[int, Item, bool]]) -> None:
        here = tx.items([key for key, *_ in pairs])
        for key, item, new in pairs:
            if (old := here.get(key)) and (merged := self._linked(old, item, new=new)) != old:
                tx.replace(old, merged)

    def _linked(self, here: AnItem, given: Item, *, new: bool) -> AnItem:
        """Adds to `here` the references of `given` whose targets are stored. The others are left for `link`."""
        if max(_references(given), default=0) > self._last_number:
            self._unlinked.append((here.key, given, new))
        if isinstance(here, Message) and isinstance(given, Message):
            hidden = given.hidden if len(given.text) == len(here.text) else ()
            return replace(
                here,
                answers=here.answers or self._message_keys.get(given.answers or 0),
                used=_union(filter(None, map(self._key, given.used)), here.used),
                hidden=tuple(sorted({*here.hidden, *hidden})),
            )
        if isinstance(here, Version) and isinstance(given, Version):
            cited = (
                self._translate_citation(citation)
                for citation in given.citations
                if citation.message <= self._last_number
            )
            return replace(
                here,
                citations=_union((citation for citation in cited if new or citation.message), here.citations),
                parents=_union(filter(None, map(self.facts.get, given.parents)), here.parents),
            )
        return here

    def _translate_citation(self, citation: Citation) -> Citation:
        """If the cited words are missing or moved, the citation is kept without a message, to show the source."""
        usable = self._is_intact(citation) and citation.message not in self._shifted_by_masking
        return citation._replace(message=self._message_keys.get(citation.message, 0) if usable else 0)

    def _queue(self, tx: Transaction, entries: Sequence[MessageLine], new: Mapping[int, Item]) -> None:
        extractable = [(self._message_keys[e.message.key], e) for e in entries if e.message.origin in EXTRACTED_ORIGINS]
        tx.enqueue(PARKED, [key for key, e in extractable if e.message.key in new and e.parked])
        queued = [key for key, e in extractable if e.message.key in new and e.queued]
        options = self._importer.options
        if options.extractor_is_free:
            tx.enqueue(self._importer.job, queued)
        else:
            parked = bulk.parked(tx, [key for key, _ in extractable]) if options.model_allowed else ()
            self._importer.queue(tx, sorted({*queued, *parked}))


def _count_history(report: ImportReport, *, is_new: bool) -> None:
    report.history += is_new
    report.known += not is_new


def _identity(version: Version) -> tuple[object, ...]:
    """The parts of a version that are the same in every store, to recognise it by."""
    return of_item(version), version.place, version.kind, repr(version.metadata)


def _without_references(item: AnItem, **keys: Any) -> AnItem:
    if isinstance(item, Message):
        return replace(item, answers=None, used=(), given=None, **keys)
    return replace(item, citations=(), parents=(), **keys)


def _references(item: Item) -> list[int]:
    if isinstance(item, Message):
        return [item.answers or 0, *item.used]
    return [*item.parents, *(citation.message for citation in item.citations)]


def _union(given: Iterable[T], here: tuple[T, ...]) -> tuple[T, ...]:
    joined = tuple(dict.fromkeys((*given, *here)))
    return here if set(joined) == set(here) else joined


def restore(memory: Memory, importer: Importer, file: File, progress: Progress) -> None:
    lines = own.read(file)
    header = next(lines)
    assert isinstance(header, own.Header)
    for _ in lines:
        progress("Checking", file.position, file.size)
    # Consent is applied first, because a running app extracts from the messages as they arrive. "off" would refuse the
    # import itself, so it is applied at the end.
    _tighten_consent(importer, "ask_always" if header.consent == "off" else header.consent)

    restorer, notes = Restorer(importer), NoteImporter(importer)
    rest: defaultdict[type, list[Any]] = defaultdict(list)
    again: Iterator[Any] = own.read(file)
    for kind, run in groupby(again, key=lambda line: MessageLine if isinstance(line, ExportEntry) else type(line)):
        for batch in batches(run, _text):
            if kind is MessageLine:
                restorer.entries(batch)
            elif kind is Note:
                notes.revisions(batch)
            else:
                rest[kind] += batch
            progress("Importing", file.position, file.size)
    restorer.link()
    restorer.reviews(rest[PendingReview])
    restorer.filings(rest[Filing])

    if header.user == importer.scope.user_id:
        for space, shared in groupby(rest[own.SharedFact], key=lambda one: one.space):
            _restore_shared_facts(memory, importer, space, list(shared))
        _store_items(memory, importer, rest[own.StoreItem], restorer.facts)
    else:
        for _ in rest[own.SharedFact] + rest[own.StoreItem]:
            importer.report.skip("shared facts and store items, which only their own user gets back", header.user)

    # Tombstones go last, because something that was forgotten and then said again has both a record and a tombstone.
    _restore_marks(importer, rest[own.PrivateThread], rest[own.TombstoneLine])
    _tighten_consent(importer, header.consent)


def _restore_marks(
    importer: Importer, threads: Sequence[own.PrivateThread], lines: Sequence[own.TombstoneLine]
) -> None:
    report, marks, private = importer.report, [Tombstone(bytes.fromhex(line.hash)) for line in lines], []
    for (thread_id,) in threads:
        if importer.claim(thread_id):
            private.append(thread_id)
        else:
            why = "privacy marks on threads that are not the user's"
            report.skip(why + _FROM_A_PATH * importer.options.uploaded, f"thread {thread_id}")
    with importer.storage.reading(importer.scope) as reader:
        known = tombstones.among(reader, marks)
        for is_new in (*(not reader.is_private(id) for id in private), *(mark not in known for mark in marks)):
            _count_history(report, is_new=is_new)
    if not importer.options.dry_run:
        with importer.writing() as tx:
            for thread_id in private:
                tx.make_private(thread_id)
            tombstones.add(tx, marks)


def _text(line: Any) -> str:
    return getattr(line.message if isinstance(line, MessageLine) else line, "text", "")


def _tighten_consent(importer: Importer, consent: Consent) -> None:
    """Applies the export's consent policy only if it is stricter, so that an old export cannot loosen the user's."""
    if not importer.options.dry_run:
        with importer.writing() as tx:
            tx.set_consent(max(consent, tx.owner.consent, key=get_args(Consent).index))


def _restore_shared_facts(memory: Memory, importer: Importer, space: str, shared: Sequence[own.SharedFact]) -> None:
    """Restores the user's facts in a space. A file grants no access, so they must be able to write or create it."""
    scope, report = replace(importer.scope, space=space), importer.report
    if shared[0].admin and not memory.ledger.owner(scope.owner):
        if importer.options.dry_run:
            report.facts += len(shared)
            report.cost.add_embedding([one.version for one in shared])
            return
        with suppress(ConflictError):
            memory.spaces.create(space, user_id=scope.user_id)
    if memory.spaces.joined(user_id=scope.user_id).get(space) not in ("write", "admin"):
        for _ in shared:
            report.skip("facts for a shared space that the user cannot write in (join it, and import again)", space)
        return
    restorer = Restorer(Importer(memory.storage, memory.extraction.kind, scope, importer.options, report))
    facts = (
        replace(own.standalone(one.version), key=n, fact=n, author=scope.user_id) for n, one in enumerate(shared, 1)
    )
    for batch in batches(facts, lambda version: version.text):
        restorer.entries(batch)


def _store_items(memory: Memory, importer: Importer, items: Sequence[own.StoreItem], facts: Mapping[int, int]) -> None:
    if not items:
        return
    # Imported here because it loads LangGraph, which is slow.
    from factkeep.graph.store import user_of

    user_id, dry_run = importer.scope.user_id, importer.options.dry_run
    documents, owner = Documents(memory.ledger), memory.ledger.owner(user_id)
    for item in items:
        if user_of(item.namespace[:2]) not in (None, user_id):
            importer.report.skip("store items in another user's namespace", ".".join(item.namespace))
        elif importer.options.uploaded and not user_of(item.namespace[:2]):
            importer.report.skip(f"store items outside the user's namespace{_FROM_A_PATH}", ".".join(item.namespace))
        # A fact with no key was forgotten here, except in a dry run, which assigns no keys.
        elif documents.get(item.namespace, item.key) or (item.fact and item.fact not in facts and not dry_run):
            importer.report.known += 1
        else:
            importer.report.items += 1
            if owner and not dry_run:
                fact_id = owner.id_of(facts[item.fact]) if item.fact else None
                document = Document(item.namespace, item.key, item.value, item.created_at, item.updated_at, fact_id)
                documents.store(document, user_id)
