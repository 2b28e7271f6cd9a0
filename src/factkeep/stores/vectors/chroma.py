"""Chroma, embedded or as a server."""

from __future__ import annotations

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from filelock import FileLock, Timeout

from factkeep.domain.errors import StorageError
from factkeep.models.embedder import Vectors
from factkeep.stores.vectors.protocol import Entry, IndexLostError, Match, Partition
from factkeep.stores.vectors.seal import Seal

if TYPE_CHECKING:
    from chromadb import Collection, Where
    from chromadb.api.client import Client

# A filtered query takes time in proportion to its collection, so owners are spread over several. Each takes
# four file handles and some megabytes, which rules out one for every owner.
_SHARDS = 64
# From this size an owner is likely to be most of their collection, and a filter costs more than it saves.
_DOMINANT = 2_000
# Chroma refuses more than 5,461 rows in a call.
_BATCH = 5_000
_CONNECT_SECONDS = 3
_REQUEST_SECONDS = 60


class _Shards:
    """The collections of one generation. Each is made by its first write."""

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


class EmbeddedChroma:
    """A folder that one process owns until it closes or dies, since a second writer would corrupt it."""

    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = folder
        self._path = folder
        self._lock = FileLock(folder / "owner.lock", thread_local=False)
        self._seal = Seal(folder)
        # Chroma never clears a removed vector from its files. This marks a generation that holds one.
        self._residue = folder / "residue"
        self._client: Client | None = None

    def open(self, *, create: bool) -> bool:
        with self._faults():
            if create:
                self._path.mkdir(parents=True)
                self._seal.write()
            elif not self._path.is_dir():
                raise FileNotFoundError("the folder is gone")
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                return False
            self._seal.check()
        # Outside the guard: a library that fails to load says nothing about the data.
        import langchain_chroma  # noqa: F401
        from chromadb import PersistentClient

        with self._faults():
            self._client = cast("Client", PersistentClient(self._path, _client_settings()))
            self._shards = _Shards(self._client, self._path.name)
            self._shards.start() if create else self._shards.check()
            return True

    def write(self, entries: Sequence[Entry]) -> None:
        with self._faults(), self._seal.broken():
            for collection, batch, displaces in self._shards.changes(entries):
                if displaces:
                    self._residue.touch()
                _apply(collection, batch)

    def purge(self, owner: int) -> None:
        with self._faults(), self._seal.broken():
            self._residue.touch()
            self._shards.purge(owner)

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        with self._faults():
            if not self._shards.has_loaded(partition.owner):
                self._seal.check()
            return self._shards.nearest(partition, vector, limit)

    def tend(self, written: Sequence[Partition]) -> None:
        """Chroma keeps its own graph up to date."""

    def compact(self) -> bool:
        return not self._residue.exists()

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._lock.release()

    def drop(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Chroma's Rust is not an Exception.
            raise IndexLostError(
                f"The Chroma index in {self._path} cannot be used ({error}). It is rebuilt from the ledger; "
                "if this goes on, check the folder's permissions and free space."
            ) from error


class ChromaServer:
    """Collections on a server that any number of processes share."""

    folder: Path | None = None

    def __init__(self, url: str, generation: str) -> None:
        self._url = url.rstrip("/")
        self._generation = generation
        self._client: Client | None = None

    def open(self, *, create: bool) -> bool:
        with self._faults():
            self._connect()
            self._shards.start() if create else self._shards.check()
            return True

    def write(self, entries: Sequence[Entry]) -> None:
        with self._faults():
            self._shards.check()
            for collection, batch, _ in self._shards.changes(entries):
                _apply(collection, batch)

    def purge(self, owner: int) -> None:
        with self._faults():
            self._shards.purge(owner)

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        with self._faults():
            return self._shards.nearest(partition, vector, limit)

    def tend(self, written: Sequence[Partition]) -> None:
        """The server keeps its own graph up to date."""

    def compact(self) -> bool:
        """Not even a deleted collection leaves the server's files, so a new generation would not help."""
        return True

    def close(self) -> None:
        if self._client:
            self._client.close()

    def drop(self) -> None:
        try:
            with self._faults():
                self._connect()
                self._shards.drop()
        finally:
            self.close()

    def _connect(self) -> None:
        import chromadb
        import httpx

        # Chroma's client has no time-out, and calls the server before we can give it one.
        httpx.get(f"{self._url}/api/v2/heartbeat", timeout=_CONNECT_SECONDS).raise_for_status()
        self._client = cast("Client", chromadb.HttpClient(self._url, settings=_client_settings()))
        cast(Any, self._client)._server._session.timeout = httpx.Timeout(_REQUEST_SECONDS, connect=_CONNECT_SECONDS)
        self._shards = _Shards(self._client, self._generation)

    @contextmanager
    def _faults(self) -> Iterator[None]:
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


def _client_settings() -> Any:
    from chromadb.config import Settings

    return Settings(anonymized_telemetry=False)


def _id(entry: Entry) -> str:
    return f"{entry.owner}-{entry.key}"


def _same(wanted: Vectors | None, stored: Vectors | None) -> bool:
    if wanted is None or stored is None:
        return wanted is stored
    return bool(np.allclose(wanted, stored, atol=1e-6))


def _apply(collection: Collection, batch: Sequence[Entry]) -> None:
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
