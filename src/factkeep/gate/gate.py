"""Each kind of write, as one transaction: embed first, then lock the owner, check, and commit."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, Self

from factkeep.domain.errors import EmbeddingError, InvalidInputError, NotFoundError
from factkeep.domain.inputs import Metadata, checked_id, clean_metadata, moment, statement
from factkeep.domain.items import Item, Message, Owner, Version
from factkeep.domain.names import entities_in
from factkeep.domain.proposals import Batch, Extraction
from factkeep.domain.results import Fact, Receipt
from factkeep.domain.scope import Scope
from factkeep.gate import forgetting, messages, versions
from factkeep.gate.admission import admit
from factkeep.gate.drafts import NEW, Drafter
from factkeep.gate.echoes import source_words
from factkeep.gate.pinning import pinned_if_critical
from factkeep.models.embedder import Embedder
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.jobs import EXTRACT
from factkeep.stores.ledger.transaction import Transaction

logger = logging.getLogger("factkeep")


class Change(NamedTuple):
    """A caller's new wording for a fact. None keeps the metadata, and dates the change now."""

    id: str
    text: str
    metadata: Metadata | None
    at: datetime | None

    @classmethod
    def read(cls, given: object) -> Self:
        if not isinstance(given, Mapping) or not {"id", "text"} <= given.keys() <= set(cls._fields):
            raise InvalidInputError("Each change is a dict of `id` and `text`, and optionally `metadata` and `at`.")
        metadata = None if given.get("metadata") is None else clean_metadata(given["metadata"])
        return cls(checked_id(given["id"], "id"), statement(given["text"]), metadata, moment(given.get("at"), "at"))


class Work(NamedTuple):
    """A batch as it went to the extractor."""

    user_id: str
    owner: Owner
    jobs: Collection[int]
    batch: Batch
    shown: Collection[str]
    """The ids of the facts that `batch.related` gave out."""


class Gate:
    def __init__(self, ledger: Ledger, embedder: Embedder, extractor: str, pinned: Collection[str]) -> None:
        self._ledger = ledger
        self._embedder = embedder
        self._extractor = extractor
        self._pinned_categories = pinned
        self.job = EXTRACT + extractor

    def save(
        self,
        scope: Scope,
        drafts: Sequence[Message],
        *,
        dated: bool,
        used: Collection[str] = (),
        embed: bool = True,
    ) -> list[str]:
        """Saves one thread's messages. `used` names what was recalled into the replies among them.

        Without `embed` they are found by keywords at once, and by meaning when the worker has embedded them.
        """
        embedded = self._embedded(self._unseen(scope, drafts)) if embed else {}
        with self._ledger.write(scope.user_id, embedded) as ledger:
            if keys := tuple(filter(None, map(ledger.owner.key_of, used))):
                drafts = [replace(draft, used=keys) if draft.origin == "assistant" else draft for draft in drafts]
            return [ledger.owner.id_of(key) for key in messages.save(ledger, drafts, dated=dated, job=self.job)]

    def remember(self, scope: Scope, draft: Version, *, dated: bool) -> Fact:
        """Stores a direct statement. Saying it again gives the same fact."""
        draft = replace(draft, entities=entities_in(draft.text))
        draft = pinned_if_critical(draft, self._pinned_categories)
        with self._writing(scope.user_id, [draft], create=True) as ledger:
            draft = draft if dated else replace(draft, at=ledger.owner.now)
            if not (same := versions.repeated(ledger, draft)):
                return Fact.of(versions.append(ledger, [], draft), ledger.owner)
            version = versions.reinforce(ledger, same, draft)
            restated = replace(
                version,
                metadata={**version.metadata, **draft.metadata},
                kind=version.kind if draft.kind == "semantic" else draft.kind,
                category=draft.category or version.category,
            )
            if restated != version:
                restated = replace(restated, at=max(draft.at, version.at), writer=draft.writer)
                version = versions.append(ledger, ledger.history(version.fact), restated)
            return Fact.of(version, ledger.owner)

    def update(self, scope: Scope, changes: Sequence[Change]) -> list[Fact]:
        """Adds a version to each fact, or to none."""
        now = datetime.now().astimezone()
        drafts = [Version(NEW, NEW, c.text, now, now, entities=entities_in(c.text)) for c in changes]
        with self._writing(scope.user_id, drafts) as ledger:
            return [self._update(ledger, scope, *pair) for pair in zip(changes, drafts, strict=True)]

    def commit(self, work: Work, extraction: Extraction) -> bool:
        """Admits an extractor's proposals and finishes its jobs, both exactly once.

        Returns False, and leaves the jobs, if a message was edited or forgotten while the extractor read it.
        """
        shown = {id: key for id in work.shown if (key := work.owner.key_of(id))}
        drafter = Drafter(work.batch, shown, self._extractor, self._pinned_categories)
        drafts = sorted(filter(None, map(drafter.draft, extraction.proposals)), key=lambda draft: draft.said_at)
        read = {message.key: message for message in (*work.batch.earlier, *work.batch.messages)}
        with self._writing(work.user_id, [draft.version for draft in drafts]) as ledger:
            if ledger.owner.key != work.owner.key:
                return True
            if ledger.messages(read) != read:
                ledger.count(extraction, refused=0)
                return False
            if ledger.dequeue(self.job, work.jobs):
                admitted = sum(admit(ledger, draft) for draft in drafts)
                ledger.count(extraction, refused=len(extraction.proposals) - admitted)
        return True

    def decide(self, scope: Scope, id: str, *, approve: bool) -> None:
        """Closes a review item. The words behind a rejected one are not recalled again."""
        with self._writing(scope.user_id) as ledger:
            waiting = (held.version for held in ledger.held() if scope.place.sees(held.version.place))
            if not (version := next((v for v in waiting if v.key == ledger.owner.key_of(id)), None)):
                raise NotFoundError("review item", id)
            ledger.release([version.key])
            if approve:
                versions.append(
                    ledger, ledger.history(version.fact), replace(version, firmness="stated", writer="review")
                )
            else:
                versions.hide(ledger, source_words(ledger, [version]))

    def forget(self, scope: Scope, id: str) -> Receipt:
        with self._writing(scope.user_id) as ledger:
            receipt = forgetting.forget(ledger, ledger.behind(scope.place, id))
        self._ledger.db.scrub()
        return receipt

    def forget_place(self, scope: Scope) -> Receipt:
        """Forgets all that was stored under the scope's agent and project."""
        with self._writing(scope.user_id) as ledger:
            return forgetting.forget(ledger, ledger.within(scope.place))

    def embed(self, user_id: str, keys: Collection[int]) -> None:
        """Gives vectors to items that were saved without. Raises if the embedder is away."""
        with self._ledger.read(user_id) as reader:
            waiting = list(reader.items(keys).values())
        with self._ledger.write(user_id, self._vectors(waiting), create=False) as ledger:
            ledger.attach_vectors(keys)

    def _update(self, ledger: Transaction, scope: Scope, change: Change, draft: Version) -> Fact:
        history = ledger.history_in(scope.place, change.id)
        last = history[-1]
        draft = pinned_if_critical(draft, self._pinned_categories)
        draft = replace(
            versions.succeeding(last, draft),
            at=change.at or ledger.owner.now,
            author=last.author if last.firmness != "assistant" else draft.author,
            kind=last.kind,
            metadata=last.metadata if change.metadata is None else change.metadata,
        )
        if draft.gist == last.gist:
            draft = replace(draft, citations=last.citations, entities=last.entities, links=last.links)
        return Fact.of(versions.append(ledger, history, draft), ledger.owner)

    @contextmanager
    def _writing(self, user_id: str, drafts: Sequence[Item] = (), *, create: bool = False) -> Iterator[Transaction]:
        with self._ledger.write(user_id, self._embedded(drafts), create=create) as ledger:
            yield ledger

    def _unseen(self, scope: Scope, drafts: Sequence[Message]) -> Sequence[Message]:
        """Spares the embedder a transcript that is added again. For a turn, asking would cost more than it saves."""
        if len(drafts) <= 2:
            return drafts
        with self._ledger.read(scope.user_id) as reader:
            known = reader.known(drafts)
        return [draft for draft, seen in zip(drafts, known, strict=True) if not (seen and seen.same_text)]

    def _embedded(self, drafts: Sequence[Item]) -> Mapping[str, bytes]:
        try:
            return self._vectors(drafts)
        except EmbeddingError as error:
            logger.warning("%s. Saving without vectors: keywords find it until the embedder is back.", error)
            return {}

    def _vectors(self, drafts: Sequence[Item]) -> Mapping[str, bytes]:
        distinct = {text: draft for draft in drafts if (text := draft.visible)}
        return dict(zip(distinct, self._embedder.embed(list(distinct.values())), strict=True)) if distinct else {}
