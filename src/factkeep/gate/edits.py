"""New text under a known message's id. Facts keep the quotes that are still there, and end if none is."""

from dataclasses import replace
from itertools import pairwise

from factkeep.domain.items import Message, Version
from factkeep.domain.spans import readable
from factkeep.gate import afterwards
from factkeep.gate.quotes import Source
from factkeep.gate.versions import append, hide_superseded
from factkeep.stores.ledger.transaction import Transaction


def edit(ledger: Transaction, message: Message, *, dated: bool) -> bool:
    """Stores the new text, less what was forgotten from the old. Returns whether there is anything new to extract."""
    old = ledger.message(message.key)
    message = afterwards.screened_edit(ledger, message, old)
    left = bool(readable(message.text))
    if old is None:
        if left:
            ledger.replace(None, message, edited=True)
        return left
    if old.text == message.text:
        return False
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
    if not left:
        ledger.remove([message])
    return left


def _reconsider(ledger: Transaction, history: list[Version], affected: set[int]) -> None:
    for old, new in pairwise(history):
        hide_superseded(ledger, old, new)
    last = history[-1]
    unsupported = last.key in affected and not last.citations and last.writer != "direct"
    if unsupported and not last.retired:
        append(ledger, history, replace(last, retired=True, reason="The message that it came from was edited."))
