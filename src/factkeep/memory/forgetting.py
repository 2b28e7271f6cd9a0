"""Each way to ask that something be forgotten. They choose what goes, and `gate.forgetting.forget` removes it."""

from collections.abc import Iterator, Sequence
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
    remains += _shared_copies(parts, scope, ledger.removed)


def _shared_copies(parts: Parts, scope: Scope, removed: Sequence[Item]) -> Iterator[str]:
    """What the user shared is the space's to keep, so a forget in their own memory only names it."""
    versions = [replace(item, author=scope.user_id) for item in removed if isinstance(item, Version)]
    if scope.space is not None or not versions:
        return
    with parts.ledger.read(scope.owner) as reader:
        spaces = [grant.space for grant in reader.grants(scope.user_id)]
    for space in spaces:
        with parts.ledger.read(replace(scope, space=space).owner) as reader:
            copies = {reader.owner.id_of(copy.fact) for version in versions for copy in reader.saying(version)}
        yield from (f"The space {space!r} keeps the copy that was shared with it, as {id}." for id in sorted(copies))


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
    spared = 0
    with removing(parts, scope, "forget") as (ledger, _):
        if request.kind == "last":
            key = thread_id and ledger.last_from_user(thread_id)
            receipt = forgetting.forget(ledger, list(ledger.messages([key] if key else []).values()))
        elif request.kind == "topic":
            near = thread_id if request.in_passing else None
            found = topics.about(ledger, _in_sight(ledger, scope), request.topic, near=near)
            receipt, spared = forgetting.forget(ledger, found.versions, found.words), found.spared
        else:
            ledger.release([held.version.key for held in ledger.held() if scope.place.sees(held.version.place)])
            cuts.from_blocks(ledger, lambda _, writer: writer == "agent")
            receipt = forgetting.forget(ledger, list(filter(_was_told, _in_sight(ledger, scope))))
    copies = list(_shared_copies(parts, scope, ledger.removed))
    return notice(receipt, spared=spared, shared=len(copies), everything=request.kind == "everything")


def _in_sight(ledger: Transaction, scope: Scope) -> list[Item]:
    return [item for item in ledger.within(GENERAL) if scope.place.sees(item.place)]


def _was_told(item: Item) -> bool:
    return isinstance(item, Version) or item.origin not in ("note", "document")
