"""Erasing a user, or a thread's transcript, in every place that holds any of it."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from factkeep.domain.errors import NotFoundError, StorageError
from factkeep.domain.items import Item, Message, Version
from factkeep.domain.results import Receipt
from factkeep.domain.scope import GENERAL, Scope
from factkeep.gate import afterwards, forgetting
from factkeep.gate.notes import purge
from factkeep.memory.forgetting import removing
from factkeep.memory.parts import Parts
from factkeep.memory.turns import Turns, user_in
from factkeep.stores.ledger import accounts, notes
from factkeep.stores.transfer.source import left_behind
from factkeep.vault.leaving import erase_folder

logger = logging.getLogger("factkeep")

ERASED_USER = "an erased user"


def delete_thread(parts: Parts, turns: Turns, scope: Scope, thread_id: str) -> None:
    """A thread that no turn has claimed is the user's, unless its checkpoints name somebody else."""
    owners = {turns.user_of(thread_id)} - {None} or {user_in(saver, thread_id) for saver in turns.savers()} - {None}
    if owners - {scope.user_id}:
        raise NotFoundError("thread", thread_id)
    if owners or _is_saved(turns, thread_id):
        turns.delete([thread_id])
    with parts.gate.writing(scope) as ledger:
        afterwards.end(ledger, [thread_id])


def erase(parts: Parts, turns: Turns, scope: Scope) -> Receipt:
    # Checkpoints and spaces go first: the user's own rows name them, should this be interrupted and run again.
    claimed = set(accounts.thread_ids(parts.ledger, scope.user_id))
    with parts.ledger.read(scope.user_id) as reader:
        spaces = [grant.space for grant in reader.grants(scope.user_id)]
        named = _threads_of(reader.within(scope.place))
    # Anybody can name any thread in `add`, so its checkpoints go only if they name the user too.
    unclaimed = {id for id in named - claimed if _is_saved(turns, id) and not turns.is_claimed(id)}
    users = {id: {user_in(saver, id) for saver in turns.savers()} - {None} for id in unclaimed}
    threads = claimed if scope.place == GENERAL else claimed & named
    threads |= {id for id in unclaimed if users[id] == {scope.user_id}}
    found = {id for id in threads if _is_saved(turns, id)}
    turns.delete(threads)
    if scope.place == GENERAL:
        receipts = [_leave(parts, replace(scope, space=space)) for space in spaces]
        remains = [*erase_folder(parts.vaults, scope.owner, parts.settings.data_dir), *left_behind(parts.settings)]
        receipts.append(accounts.erase(parts.ledger, scope.user_id))
        # Someone who has limited memory and then has their data erased is not asking for memory to start again.
        if reader.owner.consent != "automatic":
            with parts.ledger.write(scope.user_id) as ledger:
                ledger.set_consent(reader.owner.consent)
    else:
        with removing(parts, scope, "erase") as (ledger, remains):
            receipts = [forgetting.withdraw(ledger, ledger.within(scope.place))]
    parts.drop_cached(reader.owner.key)
    for cache in list(turns.caches):
        cache.drop(scope.user_id)
    parts.ledger.db.scrub(thorough=True)
    return Receipt(
        facts=sum(receipt.facts for receipt in receipts),
        messages=sum(receipt.messages for receipt in receipts),
        threads=len(found),
        thread_ids=tuple(sorted(threads - found | {id for id in unclaimed if not users[id]})),
        purge_pending=_purge(parts),
        remains=(*remains, *(line for receipt in receipts for line in receipt.remains)),
    )


def _threads_of(items: Iterable[Item]) -> set[str]:
    """A fact outlives the messages that it cites, so the citations are asked too."""
    named: set[str | None] = set()
    for item in items:
        if isinstance(item, Version):
            named.update(citation.thread_id for citation in item.citations)
        elif item.origin not in ("note", "document"):
            named.add(item.thread_id)
    return {id for id in named if id}


def _is_saved(turns: Turns, thread_id: str) -> bool:
    return any(saver.get_tuple({"configurable": {"thread_id": thread_id}}) for saver in turns.savers())


def _leave(parts: Parts, scope: Scope) -> Receipt:
    """Takes what the user alone wrote out of a space, and their name off what others have also written."""
    user_id = scope.user_id
    with parts.ledger.write(scope.owner, create=False) as ledger:
        grants = ledger.grants(scope.owner)
        revisions = notes.since(ledger, 0)
        written = {note.path for note in revisions if note.author == user_id}
        alone = {path for path in written if all(note.author == user_id for note in notes.history(ledger, path))}
        ledger.remove(purge(ledger, alone))
        for note in notes.at(ledger, [note.revision for note in revisions if note.author == user_id]).values():
            notes.rewrite(ledger, replace(note, author=ERASED_USER))

        items = ledger.within(GENERAL)
        versions = [item for item in items if isinstance(item, Version)]
        receipt = forgetting.forget(ledger, [v for v in versions if v.author == user_id], watched=False)
        for old in ledger.items([v.key for v in versions if v.creator == user_id]).values():
            if isinstance(old, Version):
                ledger.replace(old, replace(old, creator=ERASED_USER))
        ledger.rename_in_log(user_id, ERASED_USER)
    if not any(grant.access and grant.member != user_id for grant in grants):
        rest = accounts.erase(parts.ledger, scope.owner)
        return Receipt(receipt.facts + rest.facts, receipt.messages + rest.messages)
    only_read = any(grant.member == user_id and grant.access == "read" for grant in grants)
    passages = not only_read and any(isinstance(item, Message) and item.origin == "document" for item in items)
    kept = f"The space {scope.space!r} keeps its documents, which name no author, and the notes that others wrote in."
    return replace(receipt, remains=(kept,) if passages or written - alone else ())


def _purge(parts: Parts) -> bool:
    """Clears the erased vectors out of the store, and returns whether that is still pending."""
    try:
        parts.indexer.compact()
    except StorageError as error:
        logger.warning("The erased vectors leave the store when it is back: %s", error)
        return True
    return False
