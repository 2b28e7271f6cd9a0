"""`memory.consolidate`, and the same work on idle: wires the steps to a memory's parts and runs them in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from factkeep.consolidation.allowance import Allowance
from factkeep.consolidation.archiving import archive_unused
from factkeep.consolidation.condensing import Answer, condense
from factkeep.consolidation.desk import Desk
from factkeep.consolidation.duplicates import merge_identical
from factkeep.consolidation.report import ARCHIVE_AFTER_DAYS, MAX_TOKENS, Consolidation, Tidied
from factkeep.consolidation.rereading import VERBATIM, Rereading
from factkeep.domain.errors import ExtractionError
from factkeep.domain.inputs import checked_count, checked_id
from factkeep.domain.proposals import Extraction
from factkeep.extraction.model import Cost, Model
from factkeep.extraction.replies import entries_in
from factkeep.stores.ledger import tidying

if TYPE_CHECKING:
    from factkeep.memory.parts import Parts

_QUIET = timedelta(minutes=15)
_BETWEEN_IDLE_RUNS = timedelta(days=1)
_IDLE_TOKENS = 10_000
_LONGEST_DAYS = 36_500
# Owners share this many locks.
_LANES = 16


def consolidate(
    parts: Parts,
    *,
    user_id: str | None = None,
    dry_run: bool = False,
    max_tokens: int = MAX_TOKENS,
    archive_after_days: int = ARCHIVE_AFTER_DAYS,
) -> Consolidation:
    """Consolidates one user or all. If the model fails, the rest is done first and then the failure is raised."""
    allowance = Allowance(checked_count(max_tokens, "max_tokens"), stopping=lambda: False)
    days = min(checked_count(archive_after_days, "archive_after_days"), _LONGEST_DAYS)
    users = parts.ledger.user_ids() if user_id is None else [checked_id(user_id, "user_id")]
    results = [done for user in users if (done := _run(parts, user, allowance, days, dry_run=dry_run, wait=True))]
    if not dry_run:
        parts.indexer.compact()
        parts.indexer.sync(wait=True)
    _raise_failure(allowance.failures)
    changes = tuple(change for changes, _ in results for change in changes)
    refused = sum(refused for _, refused in results)
    return Consolidation(changes, bool(dry_run), allowance.calls, allowance.tokens, refused, not allowance.capped)


def consolidate_idle(parts: Parts, stopping: Callable[[], bool], now: datetime | None = None) -> None:
    """Consolidates each user who has fallen quiet, at most once a day. Any number of processes may call it."""
    now = now or datetime.now(UTC)
    for user_id in tidying.due_users(parts.ledger, quiet_since=now - _QUIET, untidied_since=now - _BETWEEN_IDLE_RUNS):
        if stopping():
            return
        allowance = Allowance(_IDLE_TOKENS, stopping)
        _run(parts, user_id, allowance, ARCHIVE_AFTER_DAYS, dry_run=False, wait=False)
        _raise_failure(allowance.failures)


def _run(
    parts: Parts, user_id: str, allowance: Allowance, days: int, *, dry_run: bool, wait: bool
) -> tuple[list[Tidied], int] | None:
    desk = Desk(parts.ledger, parts.gate, parts.embedder, user_id, dry_run=dry_run)
    if not desk.owner.key:
        return None
    with parts.ledger.db.lock(f"consolidate-{desk.owner.key % _LANES}", wait=wait) as held:
        if not held:
            return None
        merge_identical(desk)
        # What a model writes would need the user's approval, or is not wanted at all.
        unasked = desk.owner.consent == "automatic"
        if unasked and allowance.open and parts.extractor.name != VERBATIM:
            Rereading(parts.extractor, parts.recall.related, parts.settings.pinned_categories).run(desk, allowance)
        if unasked and allowance.open and parts.model:
            condense(desk, partial(_ask, Model(parts.model)), allowance)
        archive_unused(desk, timedelta(days=days))
        if not dry_run:
            tidying.mark_consolidated(parts.ledger, user_id)
    return desk.changes, desk.refused


def _ask(model: Model, system: str, user: str) -> Answer:
    cost = Cost()
    entries = entries_in(model.ask(system, user, cost))
    return Answer(entries, Extraction(**asdict(cost)))


def _raise_failure(failures: Sequence[ExtractionError]) -> None:
    if failures:
        raise ExtractionError(
            f"Consolidation was left unfinished. {failures[0]}\nNothing is lost, and the next run goes on from here."
        ) from failures[0]
