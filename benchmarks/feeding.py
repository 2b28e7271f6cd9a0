"""Puts a benchmark's history into a `Memory`, through its public calls."""

from collections.abc import Iterable

from benchmarks.datasets import History, Session
from factkeep import Memory
from factkeep.domain.items import Message
from factkeep.domain.proposals import Batch, Extraction, Proposal, Quote


def feed(memory: Memory, histories: Iterable[History]) -> None:
    """Returns when all is extracted and indexed."""
    for history in histories:
        for session in history.sessions:
            memory.add(session.messages, user_id=history.user_id, thread_id=session.id, at=session.at)
        memory.flush()


def feed_once(memory: Memory, histories: Iterable[History]) -> None:
    """Leaves out the users who are there from an earlier run."""
    known = set(memory.ledger.user_ids())
    feed(memory, [history for history in histories if history.user_id not in known])


class ObservationReplay:
    """An extractor that proposes LoCoMo's `observation` facts, standing in for a strong LLM."""

    name = "replay"

    def __init__(self, histories: Iterable[History]) -> None:
        # Ids repeat between conversations, so a message is known by its id and its text.
        self._facts: dict[tuple[str, str], list[str]] = {}
        for session in (session for history in histories for session in history.sessions):
            texts = {message["id"]: message["content"] for message in session.messages}
            for fact in session.observations:
                if cited := [id for id in fact.source_ids if id in texts]:
                    self._facts.setdefault((cited[0], texts[cited[0]]), []).append(fact.text)

    def extract(self, batch: Batch) -> Extraction:
        return Extraction(
            [
                Proposal("add", text, (Quote(message.key),))
                for message in batch.messages
                for text in self._facts.get((message.source_id, message.text), ())
            ]
        )


class TasteReplay:
    """An extractor that proposes Memora's labels of tastes added, changed and dropped, as a perfect model would."""

    name = "replay"

    def __init__(self, histories: Iterable[History]) -> None:
        self._sessions: dict[tuple[str, str], Session] = {}
        for session in (session for history in histories for session in history.sessions):
            if session.kind == "preference" and session.worth_keeping:
                first = next(message for message in session.messages if message["id"] == session.worth_keeping[0])
                self._sessions[first["id"], first["content"]] = session

    def extract(self, batch: Batch) -> Extraction:
        stating = ((message, self._sessions.get((message.source_id, message.text))) for message in batch.messages)
        return Extraction([_change(session, message, batch) for message, session in stating if session])


def _change(session: Session, message: Message, batch: Batch) -> Proposal:
    label = session.details
    subject = f"({label['subcategory'].replace('_', ' ')})"
    text, quotes = f"{label['preference'].capitalize()}s {label['item']} {subject}", (Quote(message.key),)
    old = f"s {label.get('old_item', label['item'])} {subject}"
    target = next((fact.id for fact in batch.related(old, 20) if fact.text.endswith(old)), None)
    if session.operation == "delete":
        return Proposal("retire", quotes=quotes, target=target)
    return Proposal("update" if target else "add", text, quotes, target)


REPLAYS = {"locomo replayed": ObservationReplay, "memora replayed": TasteReplay}
