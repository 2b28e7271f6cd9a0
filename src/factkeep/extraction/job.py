"""An extraction job: read a batch of messages, then extract, validate, reconcile and commit its facts."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import accumulate, takewhile

from factkeep.domain.errors import ExtractionError
from factkeep.domain.items import Message
from factkeep.domain.proposals import Batch, Extraction, Extractor
from factkeep.domain.results import Fact
from factkeep.domain.scope import Scope
from factkeep.facts import consent
from factkeep.facts.reconcile import reconcile_all
from factkeep.facts.validate import Validator
from factkeep.models.tracing import trace_extraction
from factkeep.recall import Recall
from factkeep.stores.ledger.jobs import EXTRACT, Backlog, Job
from factkeep.stores.storage import Storage

# One call covers about twenty turns, which spreads the prompt's cost and still fits a small context window.
_BATCH_CHARS = 16_000
# Extractors read only the gist of a reply, so a long one counts for little.
_REPLY_CHARS = 600
_EARLIER_MESSAGES = 2


class ExtractionJob:
    size = 40

    def __init__(self, storage: Storage, recall: Recall, extractor: Extractor) -> None:
        self._storage = storage
        self._recall = recall
        self._extractor = extractor
        self.kind = EXTRACT + extractor.name
        # Batching saves model calls, and the verbatim extractor makes none.
        batched = storage.settings.policy == "batched" and extractor.name != "verbatim"
        self.quiet, self.enough = (timedelta(minutes=1), 16) if batched else (timedelta(0), 1)

    def choose(self, backlog: Backlog, jobs: Sequence[Job]) -> Sequence[Job]:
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
            earlier = reader.before(messages[0], _EARLIER_MESSAGES)
        scope, owner = Scope(backlog.user_id, *messages[0].place), reader.owner
        shown: dict[str, Fact] = {}

        def related(text: str, limit: int) -> list[Fact]:
            facts = self._recall.related(scope, text, limit)
            shown.update((fact.id, fact) for fact in facts)
            return facts

        # Extract: the extractor reads the batch, and only proposes.
        batch = Batch(_speech(messages, scope), _speech(earlier, scope), related)
        extraction = self._extract(scope, batch) if batch.messages and not consent.is_off(owner) else Extraction()

        # Validate: each proposal needs real quotes, and a target that the extractor was shown.
        pinned = self._storage.settings.pinned_categories
        validator = Validator(batch, shown, owner, scope.user_id, self._extractor.name, pinned)
        drafts = list(filter(None, map(validator.draft, extraction.proposals)))

        # Reconcile and commit: the facts and the end of the jobs are one transaction, so both happen exactly once.
        read = {message.key: message for message in (*earlier, *messages)}
        with self._storage.writing(scope, [draft.version for draft in drafts]) as tx:
            if tx.owner.key != owner.key:  # The user was erased meanwhile.
                return True
            if tx.messages(read) != read:
                tx.count(extraction, refused=0)
                return False
            if tx.dequeue(self.kind, keys):
                accepted = sum(outcome is not None for outcome in reconcile_all(tx, drafts))
                tx.count(extraction, refused=len(extraction.proposals) - accepted)
                consent.release_withheld(tx, [message.key for message in messages if message.withheld])
        return True

    def _extract(self, scope: Scope, batch: Batch) -> Extraction:
        try:
            return trace_extraction(self._extractor, batch)
        except ExtractionError as error:
            if error.spent:
                with self._storage.writing(scope) as tx:
                    tx.count(error.spent, refused=0)
            raise


def _length(message: Message) -> int:
    return len(message.text) if message.origin == "user" else min(len(message.text), _REPLY_CHARS)


def _speech(messages: Sequence[Message], scope: Scope) -> list[Message]:
    readable = (replace(message, withheld=False) for message in messages)
    return [m for m in readable if m.origin in ("user", "assistant") and m.place == scope.place and m.visible]
