"""What the model is told in the place of memories, when the user has asked that something be forgotten."""

from factkeep.domain.results import Receipt

_REMOVED = "Removed from long-term memory, as asked: facts {facts}, messages {messages}."
_NOTHING = (
    "Nothing was removed from long-term memory. Tell the user so. They can send, with nothing else in the message, "
    '"Forget everything about X", with X in the words that they used, or "Forget everything about me".'
)
_SPARED = (
    " Tell the user that {spared} more on it were kept, being from other conversations or pinned for their safety. "
    'Sending only "Forget that ...", with the whole statement, removes one.'
)
_SHARED = " Tell the user that {shared} of the facts had been shared, and the copies stay in their shared spaces."
_NOTES = " Notes and documents stay until the user deletes them."


def notice(receipt: Receipt, *, spared: int = 0, shared: int = 0, everything: bool = False) -> str:
    removed = everything or receipt.facts or receipt.messages
    text = _REMOVED.format(facts=receipt.facts, messages=receipt.messages) if removed else _NOTHING
    text += _SPARED.format(spared=spared) * bool(spared) + _SHARED.format(shared=shared) * bool(shared)
    return f"<memory_notice>{text}{_NOTES * everything}</memory_notice>"
