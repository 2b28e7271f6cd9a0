"""Chroma as a server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from factkeep.domain.errors import StorageError
from factkeep.models.embedder import Vectors
from factkeep.stores.vectors.chroma.shards import MOST_ROWS, SHARDS, Shards, by_shard, client_settings
from factkeep.stores.vectors.protocol import Entry, IndexLostError, Match, Partition, Resend

if TYPE_CHECKING:
    from chromadb.api.client import Client

_CONNECT_SECONDS = 3
_REQUEST_SECONDS = 60


class ChromaServer:
    """Collections on a server that any number of processes share."""

    folder = None

    def __init__(self, url: str, generation: str) -> None:
        self._url = url.rstrip("/")
        self._generation = generation
        self._client: Client | None = None

    def open(self, *, create: bool) -> bool:
        with self._faults():
            self._connect()
            self._shards.start() if create else self._shards.check()
            return True

    def write(self, entries: Sequence[Entry], *, background: bool = False) -> None:
        with self._faults():
            self._shards.check()
            for shard, group in by_shard(entries).items():
                self._shards.write(shard, group, MOST_ROWS, displacing=lambda: None)

    def purge(self, owner: int) -> None:
        with self._faults():
            self._shards.purge(owner)

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        with self._faults():
            return self._shards.nearest(partition, vector, limit)

    def tend(self, written: Sequence[Partition]) -> None:
        """The server keeps its own graph up to date."""

    def compact(self, resend: Resend) -> None:
        """Not even a deleted collection leaves the server's files."""

    def close(self) -> None:
        if self._client:
            self._client.close()

    def drop(self) -> None:
        try:
            with self._faults():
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
