"""Finds an owner's nearest items, whatever state the index is in."""

import logging
from typing import NamedTuple

from factkeep.domain.errors import ConfigurationError, StorageError
from factkeep.domain.items import Owner
from factkeep.models.embedder import Vectors, unit
from factkeep.stores.ledger.index_state import Generation, IndexState
from factkeep.stores.vectors.generations import Generations
from factkeep.stores.vectors.protocol import Match, Partition, VectorIndex, best, closest

logger = logging.getLogger(__name__)

# Loading a store's library takes two seconds, and scanning this many items takes hundredths of one.
_WORTH_OPENING = 5_000


class FailedQuery(NamedTuple):
    """A search that the store failed, for the next sync to look into."""

    generation: Generation
    partition: Partition
    vector: Vectors
    incomplete: bool
    """It answered, but left out vectors that it was given."""


class Search:
    def __init__(self, state: IndexState, generations: Generations) -> None:
        self._state = state
        self._generations = generations
        self.doubt: FailedQuery | None = None
        """While there is one the store is not asked, so a dead server costs one time-out and one warning."""

    def nearest(self, owner: Owner, vector: Vectors, limit: int) -> list[int]:
        vector = unit(vector)
        matches = self._from_store(owner, vector, limit)
        if matches is None:
            matches = [match for page in self._state.vectors(owner) for match in closest(page, vector, limit)]
        return best(matches, limit)

    def _from_store(self, owner: Owner, vector: Vectors, limit: int) -> list[Match] | None:
        """The store's answer, corrected by what it has yet to hear. None if it cannot be used."""
        standing = self._state.owner_status(owner)
        if not standing or self.doubt:
            return None
        generation, lag = standing
        if not lag.indexed or generation.embedder != owner.embedder:
            return None
        partition = Partition(owner.key, owner.size)
        try:
            index = self._generations.opened(generation)
            if not index and owner.size >= _WORTH_OPENING:
                index = self._generations.open(generation)
            if not index:
                return None
            changed = self._state.unindexed(lag, owner.embedder) if lag.version > lag.indexed else {}
            matches = _unchanged(index, partition, vector, limit, changed)
        except (StorageError, ConfigurationError) as error:
            logger.warning("Searching the ledger in place of the vector store. %s", error)
            self.doubt = FailedQuery(generation, partition, vector, incomplete=False)
            return None
        if len(matches) < limit and len(matches) < self._state.count_indexed(lag, owner.embedder):
            logger.warning("The vector store lacks some of a user's vectors. They will be sent again.")
            self.doubt = FailedQuery(generation, partition, vector, incomplete=True)
            return None
        return matches + closest({key: data for key, data in changed.items() if data}, vector, limit)


def _unchanged(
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
