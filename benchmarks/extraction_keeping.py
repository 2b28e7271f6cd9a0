"""How much of what is worth keeping an extractor keeps, and how much of the rest."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks.datasets import History, Session
from factkeep.domain.errors import ExtractionError
from factkeep.domain.items import Message
from factkeep.domain.proposals import Batch, Extractor
from factkeep.extraction.windows import windows


class Share(NamedTuple):
    some: int
    all: int

    def __str__(self) -> str:
        return f"{self.some / max(self.all, 1):.3f} ({self.some} of {self.all})"


def keep_rates(extractor: Extractor, memora: Sequence[Session], evidence: Sequence[Batch]) -> dict[str, object]:
    """A message is kept if a proposal cites it. A batch on which the extractor fails keeps nothing."""
    failures = []

    def kept(batch: Batch) -> set[str]:
        try:
            cited = {quote.message for proposal in extractor.extract(batch).proposals for quote in proposal.quotes}
        except ExtractionError as error:
            failures.append(error)
            return set()
        return {m.source_id for m in batch.messages if m.key in cited and m.origin == "user"}

    stating = [(session, kept(_batch(session))) for session in memora if session.operation]
    idle = [_batch(session) for session in memora if not session.operation]
    return {
        "Memora conversations that state a fact, and yield one": _share(stating, lambda pair: pair[1]),
        "  from a message marked as stating it": _share(stating, lambda pair: pair[1] & set(pair[0].worth_keeping)),
        "Memora user messages in the other conversations that yield one": Share(
            sum(len(kept(batch)) for batch in idle), sum(m.origin == "user" for batch in idle for m in batch.messages)
        ),
        "LongMemEval user evidence messages that yield one": _share(evidence, kept),
        "batches that failed": len(failures),
    }


def filter_rates(memora: Sequence[Session], evidence: Sequence[Batch]) -> dict[str, object]:
    """What the small-talk filter lets through. A lone message is its hardest test: nothing else can carry it."""

    def passes(batch: Batch) -> bool:
        return any(windows(batch))

    stating = [session for session in memora if session.operation]
    idle = [session for session in memora if not session.operation]
    return {
        "Memora conversations that state a fact": _share([_batch(session) for session in stating], passes),
        "  their marked messages, each alone": _share(
            [_alone(s, id) for s in stating for id in s.worth_keeping], passes
        ),
        "LongMemEval user evidence messages, each alone": _share(evidence, passes),
        "Memora user messages in the other conversations, each alone": _share(
            [_alone(s, m["id"]) for s in idle for m in s.messages if m["role"] == "user"], passes
        ),
    }


def evidence_batches(longmemeval: Sequence[History]) -> list[Batch]:
    return [
        _alone(session, message["id"])
        for history in longmemeval
        for session in history.sessions
        for message in session.messages
        if message["role"] == "user" and message["id"] in history.questions[0].evidence
    ]


def _share(items: Sequence, counts: Callable[..., object]) -> Share:
    return Share(sum(bool(counts(item)) for item in items), len(items))


def _batch(session: Session) -> Batch:
    messages = [
        Message(key, message["content"], session.at, message["role"], message["id"], session.id)
        for key, message in enumerate(session.messages, 1)
    ]
    return Batch(messages, [], lambda *_: [])


def _alone(session: Session, id: str) -> Batch:
    whole = _batch(session)
    index = [message.source_id for message in whole.messages].index(id)
    return Batch([whole.messages[index]], whole.messages[:index][-2:], whole.related)
