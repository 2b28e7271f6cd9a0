"""Writes the messages and facts of another product, and holds what all of one import's writes share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from factkeep.domain.errors import ConflictError, NotAllowedError
from factkeep.domain.imports import ImportReport
from factkeep.domain.items import Held, Item, Message, Version
from factkeep.domain.scope import Scope
from factkeep.gate import consent, messages, versions
from factkeep.gate.gate import Gate
from factkeep.stores.ledger import interchange
from factkeep.stores.ledger.interchange import PARKED
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction

WRITER = "import"
SPEECH = ("user", "assistant")


class Terms(NamedTuple):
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


class Importer:
    """One run of an import. Each call first finds and counts what is new, which is where a dry run stops.

    The caller keeps the user's other imports out meanwhile.
    """

    def __init__(self, gate: Gate, scope: Scope, terms: Terms, report: ImportReport) -> None:
        self.gate = gate
        self.scope = scope
        self.terms = terms
        self.report = report
        self._owner: int | None = None
        self._passages: set[bytes] = set()
        self._unmarked: list[bytes] = []
        with gate.reading(scope) as reader:
            self.size_before = reader.owner.size

    @contextmanager
    def writing(self, new: Sequence[Item] = ()) -> Iterator[Transaction]:
        with self.gate.writing(self.scope, new, create=True) as ledger:
            if self._owner not in (None, ledger.owner.key):
                raise ConflictError("This user was erased during the import, which has stopped.")
            if ledger.owner.consent == "off" and self.report.new:
                raise NotAllowedError("This user has turned memory off. Change that with memory.consent.set().")
            self._owner = ledger.owner.key
            yield ledger

    def threads(self, threads: Sequence[Sequence[Message]]) -> None:
        """A known id is never an edit, since a later export may have lost or blanked the text."""
        new: list[list[Message]] = []
        waiting: list[int] = []
        with self.gate.reading(self.scope) as reader:
            for drafts in threads:
                if self.is_private(reader, drafts[0].thread_id):
                    continue
                unseen, stored = self.unseen(reader, drafts)
                unseen = list(map(self.gate.masked, unseen))
                parked = reader.messages(interchange.parked(reader, stored.values()))
                wanted = list(self._wanted(unseen))
                self.count(wanted, unread=[*parked.values(), *(draft for draft in wanted if draft.origin in SPEECH)])
                new += [unseen] if unseen else []
                waiting += parked if self.terms.agreed else ()
        if self.terms.dry_run or not (new or waiting):
            return
        with self.writing([draft for drafts in new for draft in drafts]) as ledger:
            for drafts in new:
                keys = messages.save(ledger, drafts, dated=True, job=None)
                kept = interchange.live(ledger, keys)
                said = [key for key, draft in zip(keys, drafts, strict=True) if key in kept and draft.origin in SPEECH]
                self.queue(ledger, said)
            self.queue(ledger, sorted(interchange.parked(ledger, waiting)))
            self.mark_passages(ledger)

    def is_private(self, reader: Reader, thread_id: str | None) -> bool:
        if private := reader.owner.consent != "off" and not reader.keeps(thread_id):
            self.report.skip("private threads", f"thread {thread_id}")
        return private

    def unseen(self, reader: Reader, drafts: Sequence[Message]) -> tuple[list[Message], dict[int, int]]:
        """The drafts that are new, and for the others that are stored, their keys by position."""
        # A forgotten message leaves its id behind, and a forgotten passage does not.
        marks = {
            place: reader.codec.digest("passage", draft.thread_id or "", draft.source_id, draft.text)
            for place, draft in enumerate(drafts)
            if draft.origin == "document"
        }
        marked = interchange.marked(reader, marks.values())
        unseen, stored = [], {}
        for place, (draft, known) in enumerate(zip(drafts, reader.known(drafts), strict=True)):
            if (mark := marks.get(place)) in self._passages:
                continue
            # The passages of one long line share an id.
            if mark and known and known.key > self.size_before:
                known = None
            if known:
                stored[place] = known.key
            if known or mark in marked:
                self.report.known += 1
            else:
                unseen.append(draft)
            if mark:
                self._passages.add(mark)
                self._unmarked.append(mark)
        return unseen, stored

    def mark_passages(self, ledger: Transaction) -> None:
        interchange.mark(ledger, self._unmarked)
        self._unmarked = []

    def count(self, new: Sequence[Message], *, unread: Sequence[Message]) -> None:
        documents = sum(draft.origin == "document" for draft in new)
        self.report.passages += documents
        self.report.messages += len(new) - documents
        self.report.cost.add_embedding(new)
        for _, thread in groupby(unread, key=lambda message: message.thread_id):
            self.report.cost.add_reading(list(thread))

    def queue(self, ledger: Transaction, keys: Sequence[int]) -> None:
        """Gives messages to the extractor if that is free or agreed, and parks them until it is agreed."""
        ledger.dequeue(PARKED, keys)
        ledger.dequeue(self.gate.job, keys)
        if self.terms.free or self.terms.agreed:
            ledger.enqueue(self.gate.job, keys)
        if not self.terms.agreed:
            ledger.enqueue(PARKED, keys)

    def facts(self, chains: Sequence[Chain]) -> None:
        todo: list[list[tuple[Version, bytes | None]]] = []
        with self.gate.reading(self.scope) as reader:
            marks = [[_mark(reader, *pair) for pair in zip(*chain, strict=True)] for chain in chains]
            marked = interchange.marked(reader, [mark for some in marks for mark in some])
            for chain, some in zip(chains, marks, strict=True):
                drafts = [self.gate.stated(self.scope, draft) for draft in chain.drafts]
                if some[-1] in marked or reader.was_rejected(drafts[-1]):
                    self.report.known += 1
                    continue
                todo.append([(d, None if mark in marked else mark) for d, mark in zip(drafts, some, strict=True)])
                marked.update(some)
                asked = consent.question(reader.owner.consent, drafts[-1])
                self.report.reviews += bool(asked)
                self.report.facts += not asked
        new = [draft for chain in todo for draft, mark in chain if mark]
        self.report.cost.add_embedding(new)
        if new and not self.terms.dry_run:
            with self.writing(new) as ledger:
                for wordings in todo:
                    _state(ledger, wordings)
                interchange.mark(ledger, [mark for chain in todo for _, mark in chain if mark])

    def finish(self) -> None:
        if self.report.new and not self.terms.dry_run:
            with self.gate.writing(self.scope) as ledger:
                ledger.log(self.scope.user_id, WRITER, self.report.format)

    def _wanted(self, drafts: Sequence[Message]) -> Iterator[Message]:
        """Those that `messages.save` will keep."""
        declined = False
        for draft in drafts:
            declined = consent.declines(draft.text) if draft.origin == "user" else declined
            if declined and draft.origin in SPEECH:
                self.report.skip("messages that ask not to be remembered, and their replies", f"{draft.thread_id}")
            else:
                yield draft


def _mark(reader: Reader, draft: Version, at: datetime | None) -> bytes:
    return reader.codec.digest("statement", draft.author, draft.gist, draft.place.agent_id or "", str(at))


def _state(ledger: Transaction, wordings: Sequence[tuple[Version, bytes | None]]) -> None:
    """Files the wordings that have a mark still to be made, after those that an earlier run brought."""
    last = wordings[-1][0]
    if why := consent.question(ledger.owner.consent, last):
        ledger.hold(Held(replace(last, key=ledger.new_key(), recorded_at=ledger.owner.now), why))
        return
    fact: Version | None = None
    for draft, mark in wordings:
        if not mark:
            fact = next(iter(ledger.saying(draft)), fact)
        elif draft is not last and consent.question(ledger.owner.consent, draft):
            continue
        elif fact:
            following = replace(versions.succeeding(fact, draft), at=max(draft.at, fact.at))
            fact = versions.append(ledger, ledger.history(fact.fact), following)
        elif same := versions.repeated(ledger, draft):
            fact = versions.reinforce(ledger, same, draft)
        else:
            fact = versions.append(ledger, [], draft)
