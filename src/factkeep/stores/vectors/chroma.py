"""Chroma as a server, and the sharded collections that it shares with embedded Chroma."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from factkeep.domain.errors import StorageError
from factkeep.models.embedder import Vectors
from factkeep.stores.vectors.protocol import IndexEntry, IndexLostError, Match, Partition, Resend

if TYPE_CHECKING:
    from chromadb import Collection, Where
    from chromadb.api.client import Client
    from chromadb.config import Settings

# A filtered query takes time in proportion to its collection, so owners are spread over several. Each takes
# four file handles and some megabytes, which rules out one for every owner.
SHARDS = 64
# From this size an owner is likely to be most of their collection, and a filter costs more than it saves.
_UNFILTERED_MIN_ITEMS = 2_000
# Chroma refuses more than 5,461 rows in a call.
MAX_ROWS_PER_CALL = 5_000

_CONNECT_SECONDS = 3
_REQUEST_SECONDS = 60


def shard_of(owner: int) -> int:
    return owner % SHARDS


def by_shard(entries: Sequence[IndexEntry]) -> dict[int, list[IndexEntry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[shard_of(entry.owner)].append(entry)
    return groups


def client_settings() -> Settings:
    from chromadb.config import Settings

    return Settings(anonymized_telemetry=False)


class Shards:
    """The collections of one generation. Each is created by its first write."""

    def __init__(self, client: Client, generation: str) -> None:
        self.client = client
        self.opened: dict[int, Collection] = {}
        self._prefix = f"factkeep_{generation}_"

    def start(self) -> None:
        """Creates the first collection. Its presence distinguishes an empty generation from a lost one."""
        self._collection(0)

    def check(self) -> None:
        self.client.get_collection(f"{self._prefix}0")

    def write(self, shard: int, entries: Sequence[IndexEntry], rows: int, before_overwrite: Callable[[], None]) -> None:
        """Writes the entries that differ from what is stored, `rows` at a time.

        It calls `before_overwrite` before it replaces or deletes a stored vector.
        """
        collection = self._collection(shard)
        for start in range(0, len(entries), rows):
            batch = entries[start : start + rows]
            found = collection.get([entry.id for entry in batch], include=["embeddings"])
            stored = dict(zip(found["ids"], np.asarray(found["embeddings"]), strict=True))
            batch = [entry for entry in batch if not _same(entry.vector, stored.get(entry.id))]
            if any(entry.id in stored for entry in batch):
                before_overwrite()
            if removed := [entry.id for entry in batch if entry.vector is None]:
                collection.delete(removed)
            if kept := [entry for entry in batch if entry.vector is not None]:
                collection.upsert(
                    ids=[entry.id for entry in kept],
                    embeddings=np.array([entry.vector for entry in kept]),
                    metadatas=[{"owner": entry.owner} for entry in kept],
                )

    def purge(self, owner: int) -> None:
        self._collection(shard_of(owner)).delete(where={"owner": owner})

    def ids_of(self, owner: int) -> list[str]:
        return self._collection(shard_of(owner)).get(where={"owner": owner}, include=[])["ids"]

    def remove(self, owner: int, ids: list[str]) -> None:
        self._collection(shard_of(owner)).delete(ids)

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        from chromadb.errors import NotFoundError

        try:
            collection = self._collection(shard_of(partition.owner), create=False)
        except NotFoundError:
            self.check()
            return []
        owned: Where = {"owner": partition.owner}
        if partition.size >= _UNFILTERED_MIN_ITEMS:
            matches = _query(collection, partition.owner, vector, 2 * limit, where=None)
            if len(matches) >= limit:
                return matches[:limit]
        if partition.size > 2 * limit:
            matches = _query(collection, partition.owner, vector, limit, where=owned)
            if len(matches) == limit:
                return matches
        # HNSW search can miss some nodes, which matters when most of an owner's items are wanted, so scan instead.
        return _scan(collection, owned, vector)[:limit]

    def owners(self, shard: int) -> set[int]:
        return {int(id.partition("-")[0]) for id in self._collection(shard).get(include=[])["ids"]}

    def drop(self, shard: int) -> None:
        from chromadb.errors import NotFoundError

        self.opened.pop(shard, None)
        with suppress(NotFoundError):
            self.client.delete_collection(f"{self._prefix}{shard}")

    def _collection(self, shard: int, *, create: bool = True) -> Collection:
        from langchain_chroma import Chroma

        if shard not in self.opened:
            name = f"{self._prefix}{shard}"
            Chroma(
                name,
                client=self.client,
                # Writes since the last save are replayed on loading, and slow every filter until then.
                collection_configuration={"hnsw": {"space": "ip", "sync_threshold": 200}},
                create_collection_if_not_exists=create,
            )
            # LangChain's wrapper cannot store a vector that is ready made, or return a row that has no text.
            self.opened[shard] = self.client.get_collection(name, embedding_function=None)
        return self.opened[shard]


def _same(wanted: Vectors | None, stored: Vectors | None) -> bool:
    if wanted is None or stored is None:
        return wanted is stored
    return bool(np.allclose(wanted, stored, atol=1e-6))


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


class ChromaServer:
    """Collections on a server that any number of processes share."""

    folder = None

    def __init__(self, url: str, generation: str) -> None:
        self._url = url.rstrip("/")
        self._generation = generation
        self._client: Client | None = None

    def open(self, *, create: bool) -> bool:
        with self._as_storage_errors():
            self._connect()
            self._shards.start() if create else self._shards.check()
            return True

    def write(self, entries: Sequence[IndexEntry], *, background: bool = False) -> None:
        with self._as_storage_errors():
            self._shards.check()
            for shard, group in by_shard(entries).items():
                self._shards.write(shard, group, MAX_ROWS_PER_CALL, before_overwrite=lambda: None)

    def purge(self, owner: int) -> None:
        with self._as_storage_errors():
            self._shards.purge(owner)

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        with self._as_storage_errors():
            return self._shards.nearest(partition, vector, limit)

    def maintain(self, written: Sequence[Partition]) -> None:
        """Does nothing, because the server maintains its own index."""

    def compact(self, resend: Resend) -> None:
        """Does nothing. The server keeps removed vectors in its files even after their collection is deleted."""

    def close(self) -> None:
        if self._client:
            self._client.close()

    def drop(self) -> None:
        try:
            with self._as_storage_errors():
                self._connect()
                for shard in range(SHARDS):
                    self._shards.drop(shard)
        finally:
            self.close()

    def _connect(self) -> None:
        import chromadb
        import httpx

        # Chroma's client has no time-out, and calls the server before we can give it one.
        httpx.get(f"{self._url}/api/v2/heartbeat", timeout=_CONNECT_SECONDS).raise_for_status()
        self._client = cast("Client", chromadb.HttpClient(self._url, settings=client_settings()))
        cast(Any, self._client)._server._session.timeout = httpx.Timeout(_REQUEST_SECONDS, connect=_CONNECT_SECONDS)
        self._shards = Shards(self._client, self._generation)

    @contextmanager
    def _as_storage_errors(self) -> Iterator[None]:
        from chromadb.errors import NotFoundError

        try:
            yield
        except NotFoundError as error:
            raise IndexLostError("The Chroma server has lost the index. It is rebuilt from the ledger.") from error
        except Exception as error:  # The client raises a bare Exception for a status that it does not know.
            raise StorageError(
                f"The Chroma server failed ({error}). Check that it runs at FACTKEEP_CHROMA_URL; "
                "the index catches up when it is back."
            ) from error
