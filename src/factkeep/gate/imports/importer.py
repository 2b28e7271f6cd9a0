"""Writes the messages and facts of another product, and holds what all of one import's writes share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from factkeep.domain.errors import ConflictError, NotAllowedError, NotFoundError
from factkeep.domain.imports import ImportReport
from factkeep.domain.items import Held, Item, Message, Version
from factkeep.domain.scope import Scope
from factkeep.gate import consent, messages, versions
from factkeep.gate.gate import Gate
from factkeep.stores.ledger import Ledger, accounts, interchange, marks
from factkeep.stores.ledger.interchange import PARKED
from factkeep.stores.ledger.marks import Mark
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

    @property
    def text(self) -> str:
        return self.drafts[-1].text


class Importer:
    """One run of an import. Each call first finds and counts what is new, which is where a dry run stops.

    The caller keeps the user's other imports out meanwhile.
    """

    def __init__(self, gate: Gate, ledger: Ledger, scope: Scope, terms: Terms, report: ImportReport) -> None:
        self._ledger = ledger
        self.gate = gate
        self.scope = scope
        self.terms = terms
        self.report = report
        self._owner: int | None = None
        self._passages: set[Mark] = set()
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

    def messages(self, given: Sequence[Message]) -> None:
        """A known id is never an edit, since a later export may have lost or blanked the text."""
        threads: dict[str | None, dict[str, Message]] = {}
        for draft in given:
            threads.setdefault(draft.thread_id, {}).setdefault(draft.source_id, draft)
        new: list[list[Message]] = []
        waiting: list[int] = []
        with self.gate.reading(self.scope) as reader:
            for thread_id, by_id in threads.items():
                if self.is_private(reader, thread_id):
                    continue
                unseen, stored = self.unseen(reader, list(by_id.values()))
                parked = reader.messages(interchange.parked(reader, stored.values()))
                self.count(unseen, unread=[*parked.values(), *(draft for draft in unseen if draft.origin in SPEECH)])
                new += [unseen] if unseen else []
                waiting += parked if self.terms.agreed else ()
        if self.terms.dry_run or not (new or waiting):
            return
        with self.writing([draft for drafts in new for draft in drafts]) as ledger:
            for drafts in new:
                keys = messages.save(ledger, drafts, dated=True, job=None)
                kept = ledger.live(keys)
                said = [key for key, draft in zip(keys, drafts, strict=True) if key in kept and draft.origin in SPEECH]
                self.queue(ledger, said)
            self.queue(ledger, sorted(interchange.parked(ledger, waiting)))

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
        if private := reader.owner.consent != "off" and not reader.keeps(thread_id):
            self.report.skip("private threads", f"thread {thread_id}")
        return private

    def unseen(self, reader: Reader, drafts: Sequence[Message]) -> tuple[list[Message], dict[int, int]]:
        """The drafts that are new, masked, and for the others that are stored, their keys by position."""
        unknown: dict[Mark, Message] = {}
        stored = {}
        for place, (draft, known) in enumerate(zip(drafts, reader.known(drafts), strict=True)):
            if draft.origin == "document":
                # Custom instructions open many conversations.
                if (mark := marks.of_item(draft)) in self._passages:
                    continue
                self._passages.add(mark)
                # The passages of one long line share an id.
                known = known if known and known.key <= self.size_before else None
            if known:
                stored[place] = known.key
            else:
                masked = self.gate.masked(draft)
                unknown[marks.of_item(masked)] = masked
        forgotten = marks.among(reader, unknown)
        self.report.known += len(stored) + len(forgotten)
        return [draft for mark, draft in unknown.items() if mark not in forgotten], stored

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
        """Each wording leaves a mark, so that a second run skips it even if it was corrected or forgotten since."""
        todo: list[list[tuple[Version, Mark | None]]] = []
        with self.gate.reading(self.scope) as reader:
            by_chain = [list(map(_mark, *chain)) for chain in chains]
            marked = marks.among(reader, (mark for some in by_chain for mark in some))
            for chain, some in zip(chains, by_chain, strict=True):
                drafts = [self.gate.stated(self.scope, draft) for draft in chain.drafts]
                if some[-1] in marked or was_rejected(reader, drafts[-1]):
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
                marks.add(ledger, (mark for chain in todo for _, mark in chain if mark))

    def finish(self) -> None:
        if self.report.new and not self.terms.dry_run:
            with self.gate.writing(self.scope) as ledger:
                ledger.log(self.scope.user_id, WRITER, self.report.format)


def was_rejected(reader: Reader, draft: Version) -> bool:
    """Here, or in the store that the user came from."""
    return reader.was_rejected(draft) or bool(reader.owner.marked and marks.among(reader, [marks.of_rejection(draft)]))


def _mark(draft: Version, at: datetime | None) -> Mark:
    return marks.of("statement", draft.author, draft.gist, draft.place.agent_id, at.timestamp() if at else None)


def _state(ledger: Transaction, wordings: Sequence[tuple[Version, Mark | None]]) -> None:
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
