"""The background job that stores an owner's catalog, from which any process starts their first search."""

from collections.abc import Sequence
from datetime import timedelta

from factkeep.recall.recall import Recall
from factkeep.stores.ledger.jobs import CATALOG, Backlog, Job
from factkeep.stores.storage import Storage

# More jobs than an owner ever has, so that one batch takes them all and a full batch never starts it early.
_ALL = 1000


class CatalogJob:
    kind, size, quiet, enough = CATALOG, _ALL, timedelta(seconds=2), _ALL

    def __init__(self, storage: Storage, recall: Recall) -> None:
        self._storage = storage
        self._recall = recall

    def choose(self, backlog: Backlog, jobs: Sequence[Job]) -> Sequence[Job]:
        return jobs

    def run(self, backlog: Backlog, jobs: Sequence[Job]) -> None:
        """Leaves the jobs queued if the owner writes meanwhile, since the copy could then hold forgotten words."""
        ledger = self._storage.ledger
        if not (owner := ledger.owner(backlog.user_id)):
            return
        with self._recall.index(owner) as index, index.lock:
            version, data = index.version, index.catalog.to_bytes()
        with ledger.write(backlog.user_id, create=False) as tx:
            if (tx.owner.key, tx.owner.version) == (owner.key, version):
                tx.store_catalog(data)
                tx.dequeue(CATALOG, [job.item for job in jobs])
