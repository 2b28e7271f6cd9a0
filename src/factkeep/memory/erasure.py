"""Erasing a user, or a thread's transcript, in every place that holds any of it."""

import logging
from dataclasses import replace

from factkeep.domain.errors import StorageError
from factkeep.domain.items import Message, Version
from factkeep.domain.results import Receipt
from factkeep.domain.scope import GENERAL, Scope
from factkeep.gate import afterwards, forgetting
from factkeep.gate.notes import purge
from factkeep.memory.forgetting import removing
from factkeep.memory.parts import Parts
from factkeep.memory.turns import Turns
from factkeep.stores.ledger import accounts, notes
from factkeep.stores.transfer.source import left_behind
from factkeep.vault.leaving import erase_folder

logger = logging.getLogger("factkeep")

ERASED_USER = "an erased user"


def delete_thread(parts: Parts, turns: Turns, scope: Scope, thread_id: str) -> None:
    """A thread that only `add` has seen has no checkpoints, and nothing to delete."""
    if turns.is_claimed(thread_id):
        turns.claim(scope, thread_id)
        turns.delete([thread_id])
    with parts.gate.writing(scope) as ledger:
        afterwards.end(ledger, [thread_id])


def erase(parts: Parts, turns: Turns, scope: Scope) -> Receipt:
    # Checkpoints and spaces go first: the user's own rows name them, should this be interrupted and run again.
    threads = set(accounts.thread_ids(parts.ledger, scope.user_id))
    with parts.ledger.read(scope.user_id) as reader:
        spaces = [grant.space for grant in reader.grants(scope.user_id)]
        if scope.place != GENERAL:
            threads &= {item.thread_id for item in reader.within(scope.place) if isinstance(item, Message)}
    found = {id for id in threads for saver in turns.savers() if saver.get_tuple({"configurable": {"thread_id": id}})}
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
    parts.recall.drop(reader.owner.key)
    parts.ledger.db.scrub(thorough=True)
    return Receipt(
        facts=sum(receipt.facts for receipt in receipts),
        messages=sum(receipt.messages for receipt in receipts),
        threads=len(found),
        thread_ids=tuple(sorted(threads - found)),
        purge_pending=_purge(parts),
        remains=(*remains, *(line for receipt in receipts for line in receipt.remains)),
    )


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
