"""`reindex`: to another embedder."""

from __future__ import annotations

from typing import TYPE_CHECKING

from factkeep.domain.progress import Progress, unreported
from factkeep.gate.embedding import embed_waiting
from factkeep.memory.maintenance.opening import opened
from factkeep.models.embedder import Embedder
from factkeep.settings import Settings
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.jobs import EMBED
from factkeep.stores.ledger.staging import Staging

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

# Each round stages what was written during the one before. A busy app never lets one come up empty.
_ROUNDS = 3
_JOBS = 256


def reindex(settings: Settings, embeddings: str | Embeddings | None = None, *, progress: Progress = unreported) -> bool:
    """Embeds everything anew with `embeddings` (by default the settings'). False if they were in use already.

    The old embedder serves until the last step. After an interruption, call it again: nothing is embedded twice.
    """
    embedder = Embedder(settings.embeddings if embeddings is None else embeddings, settings.embedding_timeout)
    with opened(settings, embedder) as (ledger, indexer):
        staging = Staging(ledger, embedder)
        changes = not staging.is_current
        if changes:
            for _ in range(_ROUNDS):
                _stage(staging, embedder, progress)
            with indexer.set_aside():
                staging.switch()
        _embed_latecomers(ledger, embedder)
        staging.discard_others()
        indexer.sync(wait=True, progress=progress)
        return changes


def _stage(staging: Staging, embedder: Embedder, progress: Progress) -> None:
    remaining = staging.remaining()
    done, total = 0, sum(remaining.values())
    for owner in remaining:
        for page in staging.pages(owner):
            packed = embedder.embed([item for item, _ in page], background=True)
            staging.stage(owner, {(item.key, stamp): data for (item, stamp), data in zip(page, packed, strict=True)})
            done += len(page)
            progress("Embedding", done, max(done, total))


def _embed_latecomers(ledger: Ledger, embedder: Embedder) -> None:
    """Does the jobs that the switch queued, as the running processes still have the old embedder."""
    for backlog in ledger.jobs.backlogs(EMBED):
        after = 0
        while keys := [job.item for job in ledger.jobs.next(EMBED, backlog, _JOBS, after=after, due=None)]:
            embed_waiting(ledger, embedder, backlog.user_id, keys)
            after = keys[-1]
