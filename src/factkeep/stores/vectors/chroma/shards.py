"""The collections of one generation, on any Chroma client."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from factkeep.models.embedder import Vectors
from factkeep.stores.vectors.protocol import Entry, Match, Partition

if TYPE_CHECKING:
    from chromadb import Collection, Where
    from chromadb.api.client import Client
    from chromadb.config import Settings

# A filtered query takes time in proportion to its collection, so owners are spread over several. Each takes
# four file handles and some megabytes, which rules out one for every owner.
_SHARDS = 64
# From this size an owner is likely to be most of their collection, and a filter costs more than it saves.
_DOMINANT = 2_000
# Chroma refuses more than 5,461 rows in a call.
_BATCH = 5_000


class Shards:
    """Each collection is made by its first write."""

    def __init__(self, client: Client, generation: str) -> None:
        self.client = client
        self._generation = generation
        self._collections: dict[int, Collection] = {}

    def start(self) -> None:
        """Makes the first collection, whose presence tells an empty generation from a lost one."""
        self._collection(0, create=True)

    def check(self) -> None:
        self.client.get_collection(self._name(0))

    def has_loaded(self, owner: int) -> bool:
        return owner % _SHARDS in self._collections

    def changes(self, entries: Sequence[Entry]) -> Iterator[tuple[Collection, list[Entry], bool]]:
        """Batches of the entries that would change something, and whether each displaces a stored vector."""
        shards = defaultdict(list)
        for entry in entries:
            shards[entry.owner % _SHARDS].append(entry)
        for shard, group in shards.items():
            collection = self._collection(shard, create=True)
            for start in range(0, len(group), _BATCH):
                batch = group[start : start + _BATCH]
                found = collection.get([_id(entry) for entry in batch], include=["embeddings"])
                stored = dict(zip(found["ids"], np.asarray(found["embeddings"]), strict=True))
                batch = [entry for entry in batch if not _same(entry.vector, stored.get(_id(entry)))]
                yield collection, batch, any(_id(entry) in stored for entry in batch)

    def purge(self, owner: int) -> None:
        self._collection(owner % _SHARDS, create=True).delete(where={"owner": owner})

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        from chromadb.errors import NotFoundError

        shard = partition.owner % _SHARDS
        try:
            collection = self._collection(shard, create=False)
        except NotFoundError:
            self.check()
            return []
        owned: Where = {"owner": partition.owner}
        if partition.size >= _DOMINANT:
            matches = _query(collection, partition.owner, vector, 2 * limit, where=None)
            if len(matches) >= limit:
                return matches[:limit]
        if partition.size > 2 * limit:
            matches = _query(collection, partition.owner, vector, limit, where=owned)
            if len(matches) == limit:
                return matches
        # The graph has nodes that no search reaches, which shows when nearly all are asked for.
        return _scan(collection, owned, vector)[:limit]

    def drop(self) -> None:
        from chromadb.errors import NotFoundError

        for shard in range(_SHARDS):
            with suppress(NotFoundError):
                self.client.delete_collection(self._name(shard))

    def _collection(self, shard: int, *, create: bool) -> Collection:
        from langchain_chroma import Chroma

        if shard not in self._collections:
            self._collections[shard] = Chroma(
                self._name(shard),
                client=self.client,
                # Writes since the last save are replayed on loading, and slow every filter until then.
                collection_configuration={"hnsw": {"space": "ip", "sync_threshold": 200}},
                create_collection_if_not_exists=create,
            )._collection  # The wrapper has no call that takes ready-made vectors.
        return self._collections[shard]

    def _name(self, shard: int) -> str:
        return f"factkeep_{self._generation}_{shard}"


def client_settings() -> Settings:
    from chromadb.config import Settings

    return Settings(anonymized_telemetry=False)


def _id(entry: Entry) -> str:
    return f"{entry.owner}-{entry.key}"


def _same(wanted: Vectors | None, stored: Vectors | None) -> bool:
    if wanted is None or stored is None:
        return wanted is stored
    return bool(np.allclose(wanted, stored, atol=1e-6))


def apply(collection: Collection, batch: Sequence[Entry]) -> None:
    if removed := [_id(entry) for entry in batch if entry.vector is None]:
        collection.delete(removed)
    if kept := [entry for entry in batch if entry.vector is not None]:
        collection.upsert(
            ids=[_id(entry) for entry in kept],
            embeddings=np.array([entry.vector for entry in kept]),
            metadatas=[{"owner": entry.owner} for entry in kept],
        )


def _query(collection: Collection, owner: int, vector: Vectors, limit: int, where: Where | None) -> list[Match]:
    found = collection.query(vector, n_results=limit, where=where, include=["distances"])
    prefix = f"{owner}-"
    return [
        Match(int(id.removeprefix(prefix)), 1 - distance)
        for id, distance in zip(found["ids"][0], (found["distances"] or [[]])[0], strict=True)
        if id.startswith(prefix)
    ]


def _scan(collection: Collection, where: Where, vector: Vectors) -> list[Match]:
    found = collection.get(where=where, include=["embeddings"])
    scores = np.asarray(found["embeddings"]).reshape(-1, len(vector)) @ vector
    return [Match(int(found["ids"][row].partition("-")[2]), float(scores[row])) for row in np.argsort(-scores)]
