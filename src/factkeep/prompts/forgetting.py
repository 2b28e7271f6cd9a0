"""What the model is told in the place of memories, when the user has asked that something be forgotten."""

from factkeep.domain.results import Receipt

_REMOVED = "Removed from long-term memory, as asked: facts {facts}, messages {messages}.{remains}"
_NOTHING = (
    "Nothing was removed from long-term memory, since nothing in it matches the request. Tell the user so. They can "
    'name it in the words that they used, or remove it all by sending only "Forget everything about me".'
)


def notice(receipt: Receipt, *, everything: bool = False) -> str:
    remains = " Notes and documents stay until the user deletes them." if everything else ""
    removed = _REMOVED.format(facts=receipt.facts, messages=receipt.messages, remains=remains)
    return f"<memory_notice>{removed if everything or receipt.facts or receipt.messages else _NOTHING}</memory_notice>"
