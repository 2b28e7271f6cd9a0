"""Erasing a user, or a thread's transcript, in every place that holds any of it."""

import logging
from dataclasses import replace

from factkeep.domain.errors import StorageError
from factkeep.domain.items import Message, Version
from factkeep.domain.results import Receipt
from factkeep.domain.scope import GENERAL, Scope
from factkeep.gate import afterwards, forgetting
from factkeep.memory.forgetting import forget as forget
from factkeep.memory.forgetting import removing
from factkeep.memory.parts import Parts
from factkeep.memory.turns import Turns
from factkeep.stores.ledger import accounts
from factkeep.stores.ledger.sharing import grants_of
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
        spaces = [grant.space for grant in grants_of(reader.connection, reader.codec, scope.user_id)]
        if scope.place != GENERAL:
            threads &= {item.thread_id for item in reader.within(scope.place) if isinstance(item, Message)}
    found = {id for id in threads for saver in turns.savers() if saver.get_tuple({"configurable": {"thread_id": id}})}
    turns.delete(threads)
    if scope.place == GENERAL:
        for space in spaces:
            _leave(parts, replace(scope, space=space))
        remains = erase_folder(parts.vaults, scope.owner, parts.settings.data_dir)
        receipt = replace(accounts.erase(parts.ledger, scope.user_id), remains=remains)
        # Someone who has limited memory and then has their data erased is not asking for memory to start again.
        if reader.owner.consent != "automatic":
            with parts.ledger.write(scope.user_id) as ledger:
                ledger.set_consent(reader.owner.consent)
    else:
        receipt = removing(parts, scope, lambda one: forgetting.withdraw(one, one.within(scope.place)), "erase")
    parts.recall.drop(reader.owner.key)
    parts.ledger.db.scrub(thorough=True)
    return replace(receipt, threads=len(found), thread_ids=tuple(sorted(threads - found)), purge_pending=_purge(parts))


def _leave(parts: Parts, scope: Scope) -> None:
    """Takes what the user wrote out of a space, and their name off what others have since rewritten."""
    with parts.ledger.write(scope.owner, create=False) as ledger:
        versions = [item for item in ledger.within(GENERAL) if isinstance(item, Version)]
        forgetting.forget(ledger, [version for version in versions if version.author == scope.user_id])
        for old in ledger.items([v.key for v in versions if v.creator == scope.user_id]).values():
            if isinstance(old, Version):
                ledger.replace(old, replace(old, creator=ERASED_USER))
        ledger.rename_in_log(scope.user_id, ERASED_USER)
        grants = grants_of(ledger.connection, ledger.codec, scope.owner)
    if not any(grant.access and grant.member != scope.user_id for grant in grants):
        accounts.erase(parts.ledger, scope.owner)


def _purge(parts: Parts) -> bool:
    """Clears the erased vectors out of the store, and returns whether that is still pending."""
    try:
        parts.indexer.compact()
    except StorageError as error:
        logger.warning("The erased vectors leave the store when it is back: %s", error)
        return True
    return False
