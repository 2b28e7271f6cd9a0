"""Erasing a user, or one of their agents or projects, from every place that holds any of it."""

import logging
from dataclasses import replace

from factkeep.domain.errors import StorageError
from factkeep.domain.results import Receipt
from factkeep.domain.scope import GENERAL, Scope
from factkeep.memory.parts import Parts
from factkeep.memory.turns import Turns
from factkeep.stores.ledger import accounts

logger = logging.getLogger("factkeep")


def erase(parts: Parts, turns: Turns, scope: Scope) -> Receipt:
    # Checkpoints go first: the ledger is what names them, should this be interrupted and run again.
    threads = set(accounts.thread_ids(parts.ledger, scope.user_id))
    with parts.ledger.read(scope.user_id) as reader:
        if scope.place != GENERAL:
            threads &= {getattr(item, "thread_id", None) for item in reader.within(scope.place)}
    turns.delete(threads)
    receipt = accounts.erase(parts.ledger, scope.user_id) if scope.place == GENERAL else parts.gate.forget_place(scope)
    parts.recall.drop(reader.owner.key)
    parts.ledger.db.scrub()
    try:
        parts.indexer.compact()
    except StorageError as error:
        logger.warning("The erased vectors leave the store when it is back: %s", error)
    return replace(receipt, threads=len(threads))
