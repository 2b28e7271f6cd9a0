"""Saves messages: a new id is stored, a known one changes nothing, and new text under it is an edit."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from factkeep.domain.items import Message, Version
from factkeep.gate.quotes import Source
from factkeep.gate.versions import append, hide_superseded
from factkeep.stores.ledger.transaction import Transaction


def save(ledger: Transaction, drafts: Sequence[Message], *, dated: bool, job: str) -> list[int]:
    """Stores one thread's drafts, queues `job` for what was said anew, and returns their keys.

    Unless the caller `dated` them, new messages are dated now and edited ones keep their date.
    """
    asked = None
    if drafts[0].origin != "user" and drafts[0].thread_id is not None:
        asked = ledger.last_from_user(drafts[0].thread_id)
    keys, new, edited = [], [], []
    for draft, known in zip(drafts, ledger.known(drafts), strict=True):
        key = known.key if known else ledger.new_key()
        at = draft.at if dated else ledger.owner.now.astimezone()
        message = replace(draft, key=key, at=at, answers=asked if draft.origin == "assistant" else None)
        if not known:
            new.append(message)
        elif not known.same_text:
            _edit(ledger, message, dated=dated)
            edited.append(message)
        asked = key if draft.origin == "user" else asked
        keys.append(key)
    ledger.insert(new)
    ledger.dequeue(job, [message.key for message in edited])
    ledger.enqueue(job, (message.key for message in edited + new if message.origin in ("user", "assistant")))
    return keys


def _edit(ledger: Transaction, message: Message, *, dated: bool) -> None:
    old = ledger.messages([message.key]).get(message.key)
    if old is None:
        ledger.replace(None, message, edited=True)
        return
    message = replace(
        message,
        at=message.at if dated else old.at,
        answers=old.answers,
        used=message.used or old.used,
        metadata=message.metadata or old.metadata,
    )
    ledger.replace(old, message, edited=True)
    ledger.release([h.version.key for h in ledger.held() if any(c.message == old.key for c in h.version.citations)])

    source = Source(message)
    citing = [item for item in ledger.resting_on([old.key]) if isinstance(item, Version)]
    for version in citing:
        moved = (source.cite(old.text[c.start : c.end]) if c.message == old.key else c for c in version.citations)
        ledger.replace(version, replace(version, citations=tuple(filter(None, moved))))
    for fact in {version.fact for version in citing}:
        _reconsider(ledger, ledger.history(fact), {version.key for version in citing})


def _reconsider(ledger: Transaction, history: list[Version], affected: set[int]) -> None:
    for old, new in pairwise(history):
        hide_superseded(ledger, old, new)
    last = history[-1]
    unsupported = last.key in affected and not last.citations and last.writer != "direct"
    if unsupported and not last.retired:
        append(ledger, history, replace(last, retired=True, reason="The message that it came from was edited."))
