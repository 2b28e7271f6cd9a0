"""Memora's add, update and delete labels, as the output of an extractor that makes no mistakes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any, NamedTuple

from benchmarks.datasets import History, Session
from factkeep.domain.proposals import Batch, Extraction, Proposal, Quote
from factkeep.language.names import entities_in
from factkeep.language.text import sentences, terms

_RELATED = 30


class Label(NamedTuple):
    """`slot` names what it is about, and `ends` the slot whose fact it replaces. With no `text`, it only ends one."""

    slot: tuple[str, ...]
    text: str
    value: str
    """The words by which the item is known in the conversation."""
    ends: tuple[str, ...] | None = None


@dataclass
class Statement:
    """A label as it was said, and what became of it."""

    label: Label
    session: Session
    source_id: str
    quote: str
    replaces: "Statement | None"
    ended_in: Session | None = None


def statements(history: History) -> list[Statement]:
    """In the order said. A change to something that no label added is an add, or nothing."""
    said: list[Statement] = []
    live: dict[tuple[str, ...], Statement] = {}
    for session in history.sessions:
        for label in _labels(session):
            old = live.pop(label.ends or label.slot, None)
            if old and old.label.text == label.text:
                old = None
            if label.text or old:
                said.append(Statement(label, session, *_quote(session, label.value), replaces=old))
            for earlier in said if old else ():
                if earlier.label.text == old.label.text and not earlier.ended_in:
                    earlier.ended_in = session
            if label.text:
                live[label.slot] = said[-1]
    return said


class LabelReplay:
    """Like a model, it can change only the facts that recall shows it."""

    name = "replay"

    def __init__(self, said: list[Statement]) -> None:
        self._said = said

    def extract(self, batch: Batch) -> Extraction:
        keys = {message.source_id: message.key for message in batch.messages}
        proposals: list[Proposal] = []
        for statement in self._said:
            if statement.source_id in keys:
                proposals.append(_proposal(statement, keys[statement.source_id], batch, proposals))
        return Extraction(proposals)


def _proposal(statement: Statement, message: int, batch: Batch, earlier: list[Proposal]) -> Proposal:
    text = statement.label.text
    added = Proposal("add", text, (Quote(message, statement.quote),), general=True, entities=entities_in(text))
    if not statement.replaces:
        return added
    old = statement.replaces.label.text
    follows = next((proposal for proposal in reversed(earlier) if proposal.text == old), None)
    target = None if follows else next((fact.id for fact in batch.related(old, _RELATED) if fact.text == old), None)
    if text and not (follows or target):
        return added
    return replace(added, action="update" if text else "retire", target=target, follows=follows)


def _quote(session: Session, value: str) -> tuple[str, str]:
    """The one sentence that has most of the value's words. The rest of its message is left for the gate to judge."""
    wanted = set(terms(value))
    stating = (message for message in session.messages if message["id"] in session.worth_keeping)
    said = [(m["id"], m["content"][start:end]) for m in stating for start, end in sentences(m["content"])]
    return max(said, key=lambda pair: (len(wanted.intersection(terms(pair[1]))), len(pair[1]) > 25))


def _labels(session: Session) -> Iterator[Label]:
    details = session.details
    if not session.operation or not session.worth_keeping:
        return
    if session.kind == "preference":
        yield _taste(details, dropped=session.operation == "delete")
    elif session.kind == "goal":
        subject, value = _words(details["subcategory"]), _value(details["item"])
        yield Label(("goal", subject), f"Has a goal of {value} for {subject}", value)
    elif "content_data" in details:
        yield from _document(details, new=session.operation == "add")
    else:
        label = _activity(details["item"], session)
        yield label._replace(text="") if session.operation == "delete" else label


def _taste(details: Mapping[str, Any], *, dropped: bool) -> Label:
    subject, item = _words(details["subcategory"]), details["item"]
    text = "" if dropped else f"{details['preference'].capitalize()}s {item} ({subject})"
    return Label(("taste", subject, item), text, item, ends=("taste", subject, details.get("old_item") or item))


def _activity(item: Mapping[str, Any], session: Session) -> Label:
    if task := item.get("description"):
        return Label(("to-do", task), f"Has to do: {task}", task)
    if event := item.get("event_name"):
        day = date.fromisoformat(item.get("updated_at", item["created_at"])) + timedelta(int(item["date"].split()[0]))
        return Label(("event", event), f"{event} is on {day}", event)
    value = _value(item.get("amount") or item["step_count"])
    did = f"Spent ${value} on {item['expense_type']}" if "amount" in item else f"Walked {value} steps"
    return Label(("record", session.id), f"{did} on {session.at.date()}", value)


def _document(details: Mapping[str, Any], *, new: bool) -> Iterator[Label]:
    name = _words(details["item"])

    def entry(field: str, value: object, *, listed: bool) -> Label:
        slot = ("document", name, field, *([_value(value)] if listed else []))
        return Label(slot, f"In {name}, {_words(field)}: {_value(value)}", _value(value))

    for field, value in details["content_data"].items() if new else ():
        listed = isinstance(value, list)
        yield from (entry(field, one, listed=listed) for one in (value if listed else [value]))
    for change in (*details.get("memory_updates", ()), *details.get("memory_deletes", ())):
        if "removed_item" in change:
            yield entry(change["field"], change["removed_item"], listed=True)._replace(text="")
        elif "added_item" in change:
            yield entry(change["field"], change["added_item"], listed=True)
        else:
            yield entry(change["field"], change.get("updated_to") or change["reverted_to"], listed=False)


def _words(name: str) -> str:
    return name.replace("_", " ")


def _value(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else str(value)
