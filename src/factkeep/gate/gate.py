"""Each kind of write, as one transaction: mask and embed first, then lock the owner, check, and commit."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, TypeVar

from factkeep.domain.errors import EmbeddingError, NotAllowedError
from factkeep.domain.items import Held, Item, Message, Owner, Version
from factkeep.domain.names import entities_in
from factkeep.domain.proposals import Batch, Extraction, Proposal
from factkeep.domain.results import Fact
from factkeep.domain.scope import Scope
from factkeep.domain.secrets import masked, masked_data
from factkeep.gate import access, consent, messages, statements
from factkeep.gate.admission import admit, admit_all
from factkeep.gate.drafts import NEW, Drafter, tool_draft
from factkeep.gate.embedding import vectors_of
from factkeep.gate.pinning import pinned_if_critical
from factkeep.models.embedder import Embedder
from factkeep.settings import Settings
from factkeep.stores.ledger import Ledger, marks
from factkeep.stores.ledger.jobs import EXTRACT
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction

logger = logging.getLogger("factkeep")

AnItem = TypeVar("AnItem", Message, Version)


class Work(NamedTuple):
    """A batch as it went to the extractor."""

    user_id: str
    owner: Owner
    jobs: list[int]
    batch: Batch
    read: Mapping[int, Message]
    """The batch's messages as they were stored."""
    shown: Mapping[str, Fact]
    """The facts that `batch.related` gave out, by id."""


class Gate:
    def __init__(self, ledger: Ledger, embedder: Embedder, extractor: str, settings: Settings) -> None:
        self._ledger = ledger
        self._embedder = embedder
        self._extractor = extractor
        self._settings = settings
        self.job = EXTRACT + extractor

    def scope(
        self,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        *,
        space: str | None = None,
        write: bool = False,
    ) -> Scope:
        """The scope, once the user's grant on the space has been checked."""
        scope = Scope(user_id, agent_id, project_id, space)
        if space is not None:
            with self._ledger.read(scope.owner) as reader:
                access.check(reader, scope, "write" if write else "read")
        return scope

    @contextmanager
    def reading(self, scope: Scope) -> Iterator[Reader]:
        with self._ledger.read(scope.owner) as reader:
            access.check(reader, scope, "read")
            yield reader

    @contextmanager
    def writing(self, scope: Scope, drafts: Sequence[Item] = (), *, create: bool = False) -> Iterator[Transaction]:
        """A transaction that has vectors for the drafts, unless the embedder is away."""
        with self._ledger.write(scope.owner, self.embedded(drafts), create=create and scope.space is None) as ledger:
            access.check(ledger, scope, "write")
            if drafts and ledger.owner.marked:
                marks.recognise(ledger, drafts)
            yield ledger

    def embedded(self, drafts: Sequence[Item]) -> Mapping[str, bytes]:
        try:
            return vectors_of(self._embedder, drafts)
        except EmbeddingError as error:
            # A provider's own message may quote the text, so only its kind is logged.
            cause = type(error.__cause__ or error).__name__
            logger.warning("The embedder failed with %s. Keywords find what is saved until it is back.", cause)
            return {}

    def masked_text(self, text: str) -> str:
        return masked(text) if self._settings.mask_secrets else text

    def masked(self, item: AnItem) -> AnItem:
        if not self._settings.mask_secrets:
            return item
        return replace(item, text=masked(item.text), metadata=item.metadata and masked_data(item.metadata))

    def save(
        self, scope: Scope, drafts: Sequence[Message], *, dated: bool, embed: bool = True, create: bool = True
    ) -> list[str]:
        """Saves one thread's messages, unless it is private or the user has memory off.

        Without `embed` they are found by keywords at once, and by meaning when the worker has embedded them.
        Without `create` they belong to a turn under way, and are dropped if its user has been erased since.
        """
        drafts = [self.masked(draft) for draft in drafts]
        with self.writing(scope, self._unseen(scope, drafts) if embed else (), create=create) as ledger:
            if not ledger.owner.key or not ledger.keeps(drafts[0].thread_id, if_claimed=not create):
                return []
            return list(map(ledger.owner.id_of, messages.save(ledger, drafts, dated=dated, job=self.job)))

    def reply(self, scope: Scope, drafts: Sequence[Message], used: Collection[str]) -> None:
        """Saves a turn's replies, with the ids of what was recalled into them. The question leads, if it has text."""
        with self.writing(scope) as ledger:
            if ledger.owner.key and ledger.keeps(drafts[0].thread_id, if_claimed=True):
                recalled = tuple(dict.fromkeys(filter(None, map(ledger.owner.key_of, used))))
                drafts = [replace(self.masked(draft), used=recalled) for draft in drafts]
                messages.save(ledger, drafts, dated=False, job=self.job, replying=True)

    def refuse(self, scope: Scope, drafts: Sequence[Message]) -> None:
        """Stores only that these messages were seen, so that they stay out if they are given again."""
        with self.writing(scope) as ledger:
            if ledger.owner.key and ledger.keeps(drafts[0].thread_id, if_claimed=True):
                new = (draft for draft, known in zip(drafts, ledger.known(drafts), strict=True) if not known)
                ledger.insert_removed([replace(self.masked(draft), key=ledger.new_key()) for draft in new])

    def remember(self, scope: Scope, draft: Version, *, dated: bool) -> Fact:
        draft = self.stated(scope, draft)
        with self.writing(scope, [draft], create=True) as ledger:
            if ledger.owner.consent == "off":
                raise NotAllowedError("This user has turned memory off. Change that with memory.consent.set().")
            version = statements.state(ledger, draft if dated else replace(draft, at=ledger.owner.now))
            return Fact.of(version, ledger.owner)

    def update(self, scope: Scope, changes: Sequence[statements.Change]) -> list[Fact]:
        """Adds a version to each fact, or to none."""
        now = datetime.now().astimezone()
        drafts = [self.stated(scope, Version(NEW, NEW, c.text, now, now, metadata=c.metadata or {})) for c in changes]
        with self.writing(scope, drafts) as ledger:
            changed = [statements.change(ledger, scope, *pair) for pair in zip(changes, drafts, strict=True)]
            return [Fact.of(version, ledger.owner) for version in changed]

    def commit(self, work: Work, extraction: Extraction) -> bool:
        """Admits an extractor's proposals and finishes its jobs, both exactly once.

        Returns False, and leaves the jobs, if a message was edited or forgotten while the extractor read it.
        """
        drafter = Drafter(
            work.batch, work.shown, work.owner, work.user_id, self._extractor, self._settings.pinned_categories
        )
        drafts = list(filter(None, map(drafter.draft, extraction.proposals)))
        with self.writing(Scope(work.user_id), [draft.version for draft in drafts]) as ledger:
            if ledger.owner.key != work.owner.key:
                return True
            if ledger.messages(work.read) != work.read:
                ledger.count(extraction, refused=0)
                return False
            if ledger.dequeue(self.job, work.jobs):
                admitted = sum(outcome is not None for outcome in admit_all(ledger, drafts))
                ledger.count(extraction, refused=len(extraction.proposals) - admitted)
                consent.release(ledger, [key for key in work.jobs if key in work.read and work.read[key].withheld])
        return True

    def propose(
        self, scope: Scope, proposal: Proposal, *, thread_id: str | None, words: str, doubt: str | None = None
    ) -> Fact | str:
        """Weighs a change that an agent's tool asks for, as if an extractor had. `words` are the user's latest.

        With a `doubt` it is held for review. Returns the fact, or a sentence for the model on why it has not changed.
        """
        now = datetime.now().astimezone()
        version = self.stated(scope, Version(NEW, NEW, proposal.text, now, now, place=scope.place, writer="tool"))
        with self.writing(scope, [version], create=proposal.action == "add") as ledger:
            if not ledger.keeps(thread_id):
                return consent.MEMORY_OFF
            draft = tool_draft(ledger, scope.place, proposal, version, thread_id, words)
            outcome = admit(ledger, draft._replace(doubt=doubt))
        if isinstance(outcome, Held):
            return f"It waits for the user's approval. {outcome.why}"
        return Fact.of(outcome, ledger.owner) if outcome else "The user has rejected this before, so it is not stored."

    @contextmanager
    def removing(self, scope: Scope, action: str, subject: str | None = None) -> Iterator[Transaction]:
        """A transaction that goes in the audit trail, and whose deletions are off the disk when the block ends."""
        with self.writing(scope) as ledger:
            yield ledger
            ledger.log(scope.user_id, action, subject)
        self._ledger.db.scrub()

    def stated(self, scope: Scope, draft: Version) -> Version:
        draft = self.masked(draft)
        author = draft.author if scope.space is None else scope.user_id
        draft = replace(draft, author=author, entities=draft.entities or entities_in(draft.text))
        return pinned_if_critical(draft, self._settings.pinned_categories)

    def _unseen(self, scope: Scope, drafts: Sequence[Message]) -> Sequence[Message]:
        """Spares the embedder a transcript that is added again. For a turn, asking would cost more than it saves."""
        if len(drafts) <= 2:
            return drafts
        with self._ledger.read(scope.owner) as reader:
            known = reader.known(drafts)
        return [draft for draft, seen in zip(drafts, known, strict=True) if not (seen and seen.same_text)]
