"""An extraction job: read a batch of messages, then extract, validate, reconcile and commit its facts."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import accumulate, takewhile

from factkeep.domain.errors import ExtractionError
from factkeep.domain.items import Message
from factkeep.domain.proposals import Batch, Extraction, Extractor, Proposal
from factkeep.domain.results import Fact
from factkeep.domain.scope import Scope
from factkeep.facts import consent
from factkeep.facts.evidence import voices_in
from factkeep.facts.messages import trim_tool_results
from factkeep.facts.reconcile import reconcile_all
from factkeep.facts.validate import Draft, Validator
from factkeep.facts.versions import hide_fiction
from factkeep.models.tracing import trace_extraction
from factkeep.recall import Recall
from factkeep.stores.ledger.jobs import EXTRACT, Backlog, Job
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.storage import Storage

# One call covers about twenty turns, which spreads the prompt's cost and still fits a small context window.
_BATCH_CHARS = 16_000
# Extractors read only part of a long reply or tool result, so it counts for little.
_REPLY_CHARS = 600
_EARLIER_MESSAGES = 2
# Tool results may lie between those.
_LOOK_BACK = 8
_SPEECH = ("user", "assistant")


class ExtractionJob:
    """`forget` carries out, inside a transaction, the requests to forget that the extractor has found."""

    size = 40

    def __init__(
        self,
        storage: Storage,
        recall: Recall,
        extractor: Extractor,
        forget: Callable[[Transaction, str, Sequence[Draft]], None],
    ) -> None:
        self._forget = forget
        self._storage = storage
        self._recall = recall
        self._extractor = extractor
        self.kind = EXTRACT + extractor.name
        self.uses_model = extractor.name != "verbatim"
        batched = storage.settings.policy == "batched" and self.uses_model
        self.quiet, self.enough = (timedelta(minutes=1), 16) if batched else (timedelta(0), 1)

    def choose(self, backlog: Backlog, jobs: Sequence[Job]) -> Sequence[Job]:
        if len(jobs) == 1:
            return jobs
        with self._storage.ledger.read(backlog.user_id) as reader:
            messages = reader.messages([job.item for job in jobs])
        if not (first := messages.get(jobs[0].item)):
            return jobs[:1]
        queued = (messages.get(job.item) for job in jobs)
        together = takewhile(lambda m: m and (m.thread_id, m.place) == (first.thread_id, first.place), queued)
        lengths = accumulate(_length(message) for message in together if message)
        return jobs[: max(1, sum(total <= _BATCH_CHARS for total in lengths))]

    def run(self, backlog: Backlog, jobs: Sequence[Job]) -> None:
        while not self._attempt(backlog, [job.item for job in jobs]):
            pass

    def _attempt(self, backlog: Backlog, keys: list[int]) -> bool:
        """Returns False, and leaves the jobs, if a message was edited or forgotten while the extractor read it."""
        with self._storage.ledger.read(backlog.user_id) as reader:
            messages = [message for _, message in sorted(reader.messages(keys).items())]
            if not messages or reader.owner.key != backlog.owner:
                return True
            before = reader.before(messages[0], _LOOK_BACK)
            voices = voices_in(reader, messages, before)
        earlier = [message for message in before if message.origin in _SPEECH][-_EARLIER_MESSAGES:]
        scope, owner = Scope(backlog.user_id, *messages[0].place), reader.owner
        shown: dict[str, Fact] = {}

        def related(text: str, limit: int) -> list[Fact]:
            facts = self._recall.related(scope, text, limit)
            shown.update((fact.id, fact) for fact in facts)
            return facts

        # Extract: the extractor reads the batch, and only proposes.
        results = _readable(messages, scope, ("tool",))
        batch = Batch(_readable(messages, scope, _SPEECH), _readable(earlier, scope, _SPEECH), related, results)
        wanted = batch.messages and not consent.is_off(owner)
        extraction = self._extract(scope, batch) if wanted else Extraction()

        def reread(cleaned: Batch) -> Sequence[Proposal]:
            nonlocal extraction
            second = self._extract(scope, cleaned, spent=extraction)
            extraction = extraction.with_cost_of(second)
            return second.proposals

        # Validate: each proposal needs real quotes, and a target that the extractor was shown.
        pinned = self._storage.settings.pinned_categories
        validator = Validator(batch, shown, owner, scope.user_id, self._extractor.name, pinned, voices, reread)
        drafted = list(map(validator.drafts, extraction.proposals))
        drafts = [draft for some in drafted for draft in some]
        facts = [draft for draft in drafts if draft.action == "store"]

        # Reconcile and commit: the facts and the end of the jobs are one transaction, so both happen exactly once.
        read = {message.key: message for message in (*earlier, *messages)}
        with self._storage.writing(scope, [draft.version for draft in facts]) as tx:
            if tx.owner.key != owner.key:  # The user was erased meanwhile.
                return True
            if tx.messages(read) != read:
                tx.record_usage(extraction, refused=0)
                return False
            if tx.dequeue(self.kind, keys):
                tx.record_usage(extraction, refused=drafted.count([]) + reconcile_all(tx, facts).count(None))
                hide_fiction(tx, [draft.version for draft in drafts if draft.action == "fiction"])
                self._forget(tx, scope.user_id, [draft for draft in drafts if draft.action == "forget"])
                withheld = [message for message in messages if message.withheld]
                trim_tool_results(tx, [message.key for message in withheld if message.origin == "tool"])
                consent.release_withheld(tx, [m.key for m in withheld if m.origin != "tool"], judged=self.uses_model)
        if any(draft.action == "forget" for draft in drafts):
            self._storage.ledger.db.scrub()
        return True

    def _extract(self, scope: Scope, batch: Batch, spent: Extraction | None = None) -> Extraction:
        """A failed call was paid for, as was any that was `spent` on the batch before it."""
        try:
            return trace_extraction(self._extractor, batch)
        except ExtractionError as error:
            if error.spent or spent:
                with self._storage.writing(scope) as tx:
                    tx.record_usage((error.spent or Extraction()).with_cost_of(spent or Extraction()), refused=0)
            raise


def _length(message: Message) -> int:
    return len(message.text) if message.origin == "user" else min(len(message.text), _REPLY_CHARS)


def _readable(messages: Sequence[Message], scope: Scope, origins: Collection[str]) -> list[Message]:
    opened = (replace(message, withheld=False) for message in messages)
    return [m for m in opened if m.origin in origins and m.place == scope.place and m.visible]
