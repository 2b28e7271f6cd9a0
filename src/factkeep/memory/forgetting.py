"""Each way to ask that something be forgotten. They choose what goes, and `gate.forgetting.forget` removes it."""

from collections.abc import Callable, Collection
from dataclasses import replace

from factkeep.domain.items import Item, Version
from factkeep.domain.results import Receipt
from factkeep.domain.scope import GENERAL, Scope
from factkeep.gate import cuts, forgetting, requests, topics
from factkeep.gate.echoes import restatements
from factkeep.memory.parts import Parts
from factkeep.prompts.forgetting import notice
from factkeep.stores.ledger.transaction import Transaction
from factkeep.vault.leaving import after_forgetting


def removing(
    parts: Parts, scope: Scope, remove: Callable[[Transaction], Receipt], action: str, subject: str | None = None
) -> Receipt:
    """Takes in a vault's hand edits, removes in one audited transaction, and carries that out to the vault."""
    before = parts.vaults.sync(scope.owner)
    with parts.gate.removing(scope, action, subject) as ledger:
        receipt = remove(ledger)
    return replace(receipt, remains=after_forgetting(parts.vaults, scope.owner, before))


def forget(parts: Parts, scope: Scope, id: str) -> Receipt:
    def remove(ledger: Transaction) -> Receipt:
        chosen = ledger.behind(scope.place, id)
        return forgetting.forget(ledger, chosen, restatements(ledger, chosen))

    return removing(parts, scope, remove, "forget", id)


def forget_last(parts: Parts, scope: Scope, thread_id: str, holding: Collection[str] | None = None) -> Receipt:
    """Forgets the user's last message in a thread; given words, only if it is `holding` any of them."""

    def remove(ledger: Transaction) -> Receipt:
        last = ledger.messages([ledger.last_from_user(thread_id) or 0]).values()
        return forgetting.forget(ledger, [m for m in last if holding is None or any(w in m.text for w in holding)])

    return removing(parts, scope, remove, "forget")


def heed(parts: Parts, scope: Scope, thread_id: str | None, text: str) -> str | None:
    """If a chat message asks that something be forgotten, does it, and returns what the model is to be told."""

    def seen(ledger: Transaction) -> list[Item]:
        return [item for item in ledger.within(GENERAL) if scope.place.sees(item.place)]

    def remove_all(ledger: Transaction) -> Receipt:
        ledger.release([held.version.key for held in ledger.held() if scope.place.sees(held.version.place)])
        cuts.from_blocks(ledger, lambda _, writer: writer == "agent")
        told = [item for item in seen(ledger) if isinstance(item, Version) or item.origin not in ("note", "document")]
        return forgetting.forget(ledger, told)

    def remove_topic(ledger: Transaction) -> Receipt:
        return forgetting.forget(ledger, *topics.about(ledger, seen(ledger), topic or ""))

    if requests.retracts_last(text):
        return notice(forget_last(parts, scope, thread_id) if thread_id else Receipt())
    if requests.retracts_all(text):
        return notice(removing(parts, scope, remove_all, "forget"), everything=True)
    if (topic := requests.topic_to_forget(text)) is not None:
        return notice(removing(parts, scope, remove_topic, "forget") if topic else Receipt())
    return None
