"""Removes messages and facts that are older than the app keeps them."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from factkeep.domain.items import Version
from factkeep.gate import afterwards
from factkeep.gate.forgetting import forget
from factkeep.settings import Settings
from factkeep.stores.ledger import Ledger, accounts
from factkeep.stores.ledger.interchange import awaiting_extraction

_INTERVAL_SECONDS = 3600


class Retention:
    """A message's age counts from when it was said, and a fact's from when it last changed."""

    def __init__(self, ledger: Ledger, settings: Settings, delete_thread: Callable[[str], None]) -> None:
        self._ledger = ledger
        self._days = (settings.message_days, settings.fact_days)
        self._delete_thread = delete_thread
        self._next = 0.0

    def apply(self, *, forced: bool) -> None:
        if self._days == (None, None) or not (forced or time.monotonic() >= self._next):
            return
        now = datetime.now(UTC)
        messages_before, facts_before = (now - timedelta(days=days) if days else None for days in self._days)
        for owner in accounts.holding_older(self._ledger, messages_before, facts_before):
            self._expire(owner, messages_before, facts_before)
        self._next = time.monotonic() + _INTERVAL_SECONDS

    def _expire(self, owner: str, messages_before: datetime | None, facts_before: datetime | None) -> None:
        with self._ledger.write(owner, create=False) as ledger:
            facts = {version.fact for version in ledger.recorded_before(facts_before)}
            stale: list[Version] = [
                version
                for history in map(ledger.history, facts)
                if facts_before and max(version.recorded_at for version in history) < facts_before
                for version in history
            ]
            forget(ledger, stale, watched=False)
            # Facts outlive the messages that they came from, without their quotes.
            messages = ledger.said_before(messages_before)
            waiting = awaiting_extraction(ledger, messages_before) if messages_before else set()
            messages = [message for message in messages if message.key not in waiting]
            ledger.remove(messages)
            threads = {message.thread_id for message in messages if message.thread_id}
            ended = {thread for thread in threads if not ledger.thread(thread, since=0, limit=1)}
            afterwards.end(ledger, ended)
            if not (stale or messages):
                return
            ledger.log("retention", "expire")
        for thread_id in ended.intersection(accounts.thread_ids(self._ledger, owner)):
            self._delete_thread(thread_id)
        self._ledger.db.scrub()
