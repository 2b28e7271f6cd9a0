"""`memory.consolidate`, and the same work on idle: wires the steps to a memory's parts and runs them in order."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from factkeep.consolidation.archiving import archive_unused
from factkeep.consolidation.condensing import condense
from factkeep.consolidation.desk import Desk
from factkeep.consolidation.duplicates import merge_identical
from factkeep.consolidation.report import ARCHIVE_AFTER_DAYS, MAX_TOKENS, Consolidation
from factkeep.consolidation.rereading import VERBATIM, Rereading
from factkeep.consolidation.run import Run
from factkeep.domain.inputs import checked_count, checked_id
from factkeep.domain.proposals import Extraction
from factkeep.extraction.model import Model, metered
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
    run = Run(checked_count(max_tokens, "max_tokens"), bool(dry_run))
    days = min(checked_count(archive_after_days, "archive_after_days"), _LONGEST_DAYS)
    for user in parts.ledger.user_ids() if user_id is None else [checked_id(user_id, "user_id")]:
        _tidy(parts, run, user, days, wait=True)
    if not dry_run:
        parts.indexer.compact()
        parts.indexer.sync(wait=True)
    return run.report()


def consolidate_idle(parts: Parts, stopping: Callable[[], bool], now: datetime | None = None) -> None:
    """Consolidates each user who has fallen quiet, at most once a day. Any number of processes may call it."""
    now = now or datetime.now(UTC)
    for user_id in tidying.due_users(parts.ledger, quiet_since=now - _QUIET, untidied_since=now - _BETWEEN_IDLE_RUNS):
        if stopping():
            return
        run = Run(_IDLE_TOKENS, stopping=stopping)
        _tidy(parts, run, user_id, ARCHIVE_AFTER_DAYS, wait=False)
        run.report()


def _tidy(parts: Parts, run: Run, user_id: str, days: int, *, wait: bool) -> None:
    desk = Desk(run, parts.ledger, parts.gate, user_id)
    if not desk.owner.key:
        return
    with parts.ledger.db.lock(f"consolidate-{desk.owner.key % _LANES}", wait=wait) as held:
        if not held:
            return
        merge_identical(desk)
        # What a model writes would need the user's approval, or is not wanted at all.
        unasked = desk.owner.consent == "automatic"
        if unasked and run.may_ask and parts.extractor.name != VERBATIM:
            Rereading(parts.extractor, parts.recall.related, parts.settings.pinned_categories).run(desk)
        if unasked and run.may_ask and parts.model:
            condense(desk, partial(_ask, Model(parts.model)), parts.embedder)
        archive_unused(desk, timedelta(days=days))
        if not run.dry_run:
            tidying.mark_consolidated(parts.ledger, user_id)


def _ask(model: Model, system: str, user: str) -> tuple[list[object], Extraction]:
    with metered() as cost:
        return model.entries(system, user, cost), cost.extraction()
