"""Each way to ask that something be forgotten. They choose what goes, and `gate.forgetting.forget` removes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from factkeep.domain.items import Item, Version
from factkeep.domain.results import Receipt
from factkeep.domain.scope import GENERAL, Scope
from factkeep.gate import cuts, forgetting, requests, topics
from factkeep.gate.echoes import restatements
from factkeep.memory.parts import Parts
from factkeep.prompts.forgetting import notice
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.transfer.source import left_behind
from factkeep.vault.leaving import after_forgetting


@contextmanager
def removing(
    parts: Parts, scope: Scope, action: str, subject: str | None = None
) -> Iterator[tuple[Transaction, list[str]]]:
    """An audited transaction, in step with the vault before and after. The list then says what was out of reach."""
    before = parts.vaults.sync(scope.owner)
    remains: list[str] = []
    with parts.gate.removing(scope, action, subject) as ledger:
        yield ledger, remains
    remains += (*after_forgetting(parts.vaults, scope.owner, before), *left_behind(parts.settings))


def forget(parts: Parts, scope: Scope, id: str) -> Receipt:
    with removing(parts, scope, "forget", id) as (ledger, remains):
        chosen = ledger.behind(scope.place, id)
        receipt = forgetting.forget(ledger, chosen, restatements(ledger, chosen))
    return replace(receipt, remains=tuple(remains))


def heed(parts: Parts, scope: Scope, thread_id: str | None, text: str) -> str | None:
    """If a chat message asks that something be forgotten, does it, and returns what the model is to be told."""
    if not (request := requests.to_forget(text)):
        return None
    if request.kind == "unclear":
        return notice(Receipt())
    with removing(parts, scope, "forget") as (ledger, _):
        if request.kind == "last":
            key = thread_id and ledger.last_from_user(thread_id)
            return notice(forgetting.forget(ledger, list(ledger.messages([key] if key else []).values())))
        seen = [item for item in ledger.within(GENERAL) if scope.place.sees(item.place)]
        if request.kind == "topic":
            found = topics.about(ledger, seen, request.topic, near=thread_id if request.in_passing else None)
            return notice(forgetting.forget(ledger, found.versions, found.words), spared=found.spared)
        ledger.release([held.version.key for held in ledger.held() if scope.place.sees(held.version.place)])
        cuts.from_blocks(ledger, lambda _, writer: writer == "agent")
        return notice(forgetting.forget(ledger, list(filter(_was_told, seen))), everything=True)


def _was_told(item: Item) -> bool:
    return isinstance(item, Version) or item.origin not in ("note", "document")
