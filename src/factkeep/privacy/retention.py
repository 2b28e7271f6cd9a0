"""Removes messages and facts that are older than the app keeps them, and empties the trash of what has expired."""

import time
from datetime import UTC, datetime, timedelta

from factkeep.domain.items import Version
from factkeep.facts.forgotten_words import stop_watching
from factkeep.privacy import trash
from factkeep.privacy.forget import forget_items
from factkeep.stores.ledger import accounts
from factkeep.stores.ledger.bulk import awaiting_extraction
from factkeep.stores.storage import Storage

_INTERVAL_SECONDS = 3600


class Retention:
    """A message's age counts from when it was said, and a fact's from when it last changed."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._days = (storage.settings.message_days, storage.settings.fact_days)
        self._next = 0.0

    def apply(self, *, forced: bool) -> None:
        if not (forced or time.monotonic() >= self._next):
            return
        for owner in accounts.owners_with_bookmarks(self._storage.ledger, trash.PREFIX):
            with self._storage.ledger.write(owner, create=False) as tx:
                purged = trash.purge_expired(tx)
            if purged:
                self._storage.ledger.db.scrub()
        now = datetime.now(UTC)
        messages_before, facts_before = (now - timedelta(days=days) if days else None for days in self._days)
        if messages_before or facts_before:
            for owner in accounts.owners_with_items_before(self._storage.ledger, messages_before, facts_before):
                self._expire(owner, messages_before, facts_before)
        self._next = time.monotonic() + _INTERVAL_SECONDS

    def _expire(self, owner: str, messages_before: datetime | None, facts_before: datetime | None) -> None:
        with self._storage.ledger.write(owner, create=False) as tx:
            facts = {version.fact for version in tx.recorded_before(facts_before)}
            stale: list[Version] = [
                version
                for history in map(tx.history, facts)
                if facts_before and max(version.recorded_at for version in history) < facts_before
                for version in history
            ]
            forget_items(tx, stale, keep_digests=False)
            # Facts outlive the messages that they came from, without their quotes.
            messages = tx.said_before(messages_before)
            waiting = awaiting_extraction(tx, messages_before) if messages_before else set()
            messages = [message for message in messages if message.key not in waiting]
            tx.remove(messages)
            threads = {message.thread_id for message in messages if message.thread_id}
            ended = {thread for thread in threads if not tx.thread(thread, since=0, limit=1)}
            stop_watching(tx, ended)
            if not (stale or messages):
                return
            tx.log("retention", "expire")
        for thread_id in ended.intersection(accounts.thread_ids(self._storage.ledger, owner)):
            self._storage.checkpointer.delete_thread(thread_id)
        self._storage.ledger.db.scrub()
