"""The two kinds of queued job: extracting facts from messages, and embedding what was saved without vectors."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import accumulate, takewhile
from typing import Protocol

from factkeep.domain.errors import ExtractionError
from factkeep.domain.items import Message
from factkeep.domain.proposals import Batch, Extraction, Extractor
from factkeep.domain.results import Fact
from factkeep.domain.scope import Scope
from factkeep.gate import Gate
from factkeep.gate.embedding import embed_waiting
from factkeep.gate.gate import Work
from factkeep.memory import tracing
from factkeep.models.embedder import Embedder
from factkeep.recall import Recall
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.jobs import EMBED, Backlog, Job

# One call covers about twenty turns, which spreads the prompt's cost and still fits a small context window.
_BATCH_CHARS = 16_000
# Extractors read only the gist of a reply, so a long one counts for little.
_REPLY_CHARS = 600
_EARLIER_MESSAGES = 2


class Task(Protocol):
    kind: str
    size: int
    """The most jobs that go together."""
    quiet: timedelta
    enough: int
    """Background work starts when no new job has come for `quiet`, or when this many are waiting."""

    def choose(self, backlog: Backlog, jobs: Sequence[Job]) -> Sequence[Job]:
        """The first of the jobs, and those after it that can be done in the same step."""

    def run(self, backlog: Backlog, jobs: Sequence[Job]) -> None:
        """Does the jobs and takes them off the queue, or raises and leaves them."""


class Embedding:
    kind, size, quiet, enough = EMBED, 64, timedelta(0), 1

    def __init__(self, ledger: Ledger, embedder: Embedder) -> None:
        self._ledger = ledger
        self._embedder = embedder

    def choose(self, backlog: Backlog, jobs: Sequence[Job]) -> Sequence[Job]:
        return jobs

    def run(self, backlog: Backlog, jobs: Sequence[Job]) -> None:
        embed_waiting(self._ledger, self._embedder, backlog.user_id, [job.item for job in jobs])


class Extracting:
    size = 40

    def __init__(self, ledger: Ledger, gate: Gate, recall: Recall, extractor: Extractor, *, batched: bool) -> None:
        self._ledger = ledger
        self._gate = gate
        self._recall = recall
        self._extractor = extractor
        self.kind = gate.job
        self.quiet, self.enough = (timedelta(minutes=1), 16) if batched else (timedelta(0), 1)

    def choose(self, backlog: Backlog, jobs: Sequence[Job]) -> Sequence[Job]:
        with self._ledger.read(backlog.user_id) as reader:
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
        with self._ledger.read(backlog.user_id) as reader:
            messages = [message for _, message in sorted(reader.messages(keys).items())]
            if not messages or reader.owner.key != backlog.owner:
                return True
            earlier = reader.before(messages[0], _EARLIER_MESSAGES)
        scope = Scope(backlog.user_id, *messages[0].place)
        shown: dict[str, Fact] = {}

        def related(text: str, limit: int) -> list[Fact]:
            facts = self._recall.related(scope, text, limit)
            shown.update((fact.id, fact) for fact in facts)
            return facts

        batch = Batch(_speech(messages, scope), _speech(earlier, scope), related)
        wanted = batch.messages and reader.owner.consent != "off"
        try:
            extraction = tracing.extracting(self._extractor, batch) if wanted else Extraction()
        except ExtractionError as error:
            if error.spent:
                with self._ledger.write(backlog.user_id, create=False) as ledger:
                    ledger.count(error.spent, refused=0)
            raise
        read = {message.key: message for message in (*earlier, *messages)}
        return self._gate.commit(Work(backlog.user_id, reader.owner, keys, batch, read, shown), extraction)


def _length(message: Message) -> int:
    return len(message.text) if message.origin == "user" else min(len(message.text), _REPLY_CHARS)


def _speech(messages: Sequence[Message], scope: Scope) -> list[Message]:
    readable = (replace(message, withheld=False) for message in messages)
    return [m for m in readable if m.origin in ("user", "assistant") and m.place == scope.place and m.visible]
