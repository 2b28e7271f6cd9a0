"""Finds an owner's nearest items through the vector store, falling back to a scan of the ledger."""

import logging
from typing import NamedTuple

import numpy as np

from factkeep.domain.errors import ConfigurationError, StorageError
from factkeep.domain.items import Owner
from factkeep.models.embedder import Vectors, unit
from factkeep.stores.ledger.index_state import Generation, IndexState
from factkeep.stores.vectors.generations import Generations, store_of
from factkeep.stores.vectors.protocol import Match, Partition, VectorIndex, best, closest

logger = logging.getLogger(__name__)

# Importing a store's library takes two seconds, which is as long as a scan of this many items in the ledger. A smaller
# owner's search scans, and leaves the import to the worker.
_MIN_ITEMS_TO_OPEN_STORE = 250_000
_MIN_ITEMS_TO_WANT_STORE = 1_000
_PRELOADED_OWNERS = 8


class FailedQuery(NamedTuple):
    """A search that failed in the store. The next sync investigates it."""

    generation: Generation
    partition: Partition
    vector: Vectors
    incomplete: bool
    """Whether the store answered, but without some vectors that had been written to it."""


class Search:
    def __init__(self, state: IndexState, generations: Generations) -> None:
        self._state = state
        self._generations = generations
        self.failed_query: FailedQuery | None = None
        """While this is set the store is skipped, so that a dead server costs only one timeout and one warning."""
        self.wants_store = False
        """A search has had to read many vectors, because this process has not opened the store."""

    def nearest(self, owner: Owner, vector: Vectors, limit: int) -> list[int]:
        vector = unit(vector)
        matches = self._from_store(owner, vector, limit)
        if matches is None:
            matches = [match for page in self._state.vectors(owner) for match in closest(page, vector, limit)]
        return best(matches, limit)

    def is_ready(self, owner: Owner) -> bool:
        """Whether the store is likely to answer, so that `nearest` need not read all of the owner's vectors."""
        if self.failed_query or self._generations.is_open:
            return not self.failed_query
        return self._opens_for(owner, self._state.generation())

    def preload(self, index: VectorIndex, width: int) -> None:
        """Makes a first query for the owners who are likeliest to search next. It reads their part from the disk."""
        for owner in self._state.latest_owners(_MIN_ITEMS_TO_WANT_STORE, _PRELOADED_OWNERS):
            index.nearest(Partition(owner.owner, owner.size), unit(np.ones(width, np.float32)), 1)

    def _opens_for(self, owner: Owner, generation: Generation) -> bool:
        """Whether a search should open the store itself. If not, a large owner's search asks the worker to."""
        opens = owner.size >= _MIN_ITEMS_TO_OPEN_STORE or store_of(generation.backend) == "postgres"
        self.wants_store |= not opens and owner.size >= _MIN_ITEMS_TO_WANT_STORE
        return opens

    def _from_store(self, owner: Owner, vector: Vectors, limit: int) -> list[Match] | None:
        """The store's matches, merged with the changes that it still lacks. None if the store cannot be used."""
        status = self._state.owner_status(owner)
        if not status or self.failed_query:
            return None
        generation, lag = status
        if not lag.indexed or generation.embedder != owner.embedder:
            return None
        partition = Partition(owner.key, owner.size)
        try:
            index = self._generations.opened(generation)
            if not index and self._opens_for(owner, generation):
                index = self._generations.open(generation)
            if not index:
                return None
            changed = self._state.unindexed(lag, owner.embedder) if lag.version > lag.indexed else {}
            matches = _fresh_matches(index, partition, vector, limit, changed)
        except (StorageError, ConfigurationError) as error:
            logger.warning("Searching the ledger in place of the vector store. %s", error)
            self.failed_query = FailedQuery(generation, partition, vector, incomplete=False)
            return None
        if len(matches) < limit and len(matches) < self._state.count_indexed(lag, owner.embedder):
            logger.warning("The vector store lacks some of a user's vectors. They will be sent again.")
            self.failed_query = FailedQuery(generation, partition, vector, incomplete=True)
            return None
        return matches + closest({key: data for key, data in changed.items() if data}, vector, limit)


def _fresh_matches(
    index: VectorIndex, partition: Partition, vector: Vectors, limit: int, changed: dict[int, bytes | None]
) -> list[Match]:
    """At least `limit` matches that are not out of date, if the store has so many."""
    wanted = limit + min(len(changed), limit)
    while True:
        found = index.nearest(partition, vector, wanted)
        matches = [match for match in found if match.key not in changed]
        if len(matches) >= limit or len(found) < wanted:
            return matches
        wanted *= 4
