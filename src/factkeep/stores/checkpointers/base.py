"""What our two checkpointers add to LangGraph's savers: a check of the user, encryption, pruning and async methods."""

from abc import ABC, abstractmethod
from asyncio import to_thread
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from hashlib import blake2b
from typing import Any, NamedTuple, TypeAlias, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_metadata,
)

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.run_scope import refuse_other_user
from factkeep.langgraph_internals import CONFIG_KEY_RUNTIME, CONFIG_KEY_TASK_ID
from factkeep.stores.checkpointers import pages
from factkeep.stores.checkpointers.encryption import CheckpointCipher, Cipher

Release: TypeAlias = Callable[[], None]

# Pruning starts only when a thread has this many extra checkpoints, so that most turns cost one index lookup.
PRUNE_SLACK = 16

RunSql = Callable[[str, Sequence[object]], Sequence[Any]]
"""Runs one statement, whose parameters are marked "?", and returns the first column of its rows."""

_NTH_LATEST = """SELECT checkpoint_id FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ''
    ORDER BY checkpoint_id DESC LIMIT 1 OFFSET ?"""
# A `DeltaChannel` is rebuilt from earlier checkpoints, and would come back empty without them.
_HAS_DELTAS = "SELECT 1 FROM checkpoints WHERE thread_id = ? AND CAST(metadata AS TEXT) LIKE ? LIMIT 1"
# A namespace with a colon is one call of a subgraph. The others are pages, and subgraphs that keep their own state.
_DELETE = (
    "DELETE FROM {table} WHERE thread_id = ? AND checkpoint_id < ? AND (checkpoint_ns = '' OR checkpoint_ns LIKE ?)"
)
_DELETE_ALL_BUT_LATEST = """DELETE FROM {table} WHERE thread_id = ? AND checkpoint_ns <> ? AND checkpoint_id < (
    SELECT max(checkpoint_id) FROM checkpoints c WHERE c.thread_id = ? AND c.checkpoint_ns = {table}.checkpoint_ns)"""
_THREAD_OF_RUN = "SELECT DISTINCT thread_id FROM checkpoints WHERE {run_id} = ?"
_DELETE_RUN = """DELETE FROM {table} WHERE thread_id = ? AND checkpoint_id IN (
    SELECT checkpoint_id FROM checkpoints WHERE thread_id = ? AND {run_id} = ?)"""

_ADDRESS_KEYS = ("thread_id", "checkpoint_ns", "checkpoint_id")


def lock_key(thread_id: str) -> int:
    return int.from_bytes(blake2b(thread_id.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)


class Dialect(NamedTuple):
    writes: str
    """The name of the table of pending writes."""
    run_id: str
    """The SQL expression that reads the run id from a checkpoint's metadata."""
    cleanup: str | None = None
    """SQL that deletes the rows orphaned by deleting a thread's checkpoints. It takes the thread's id twice."""


class Pruner(NamedTuple):
    run: RunSql
    dialect: Dialect

    def keep(self, thread_id: str, count: int) -> None:
        """Deletes old checkpoints, keeping at least the latest `count`."""
        if self.run(_NTH_LATEST, [thread_id, count + PRUNE_SLACK]) and not self._has_deltas(thread_id):
            # Ids rise with time, in every namespace.
            for oldest in self.run(_NTH_LATEST, [thread_id, count - 1]):
                self._delete(_DELETE, thread_id, oldest, "%:%")

    def keep_latest(self, thread_id: str) -> None:
        """Keeps the latest of each namespace, and every page, since those hold the thread's older messages."""
        if not self._has_deltas(thread_id):
            self._delete(_DELETE_ALL_BUT_LATEST, thread_id, pages.NAMESPACE, thread_id)

    def delete_run(self, run_id: str) -> None:
        for thread_id in self.run(_THREAD_OF_RUN.format(run_id=self.dialect.run_id), [run_id]):
            self._delete(_DELETE_RUN, thread_id, thread_id, run_id)

    def _has_deltas(self, thread_id: str) -> bool:
        return bool(self.run(_HAS_DELTAS, [thread_id, '%"counters_since_delta%']))

    def _delete(self, statement: str, thread_id: str, *params: object) -> None:
        for table in (self.dialect.writes, "checkpoints"):
            self.run(statement.format(table=table, run_id=self.dialect.run_id), [thread_id, *params])
        if self.dialect.cleanup:
            self.run(self.dialect.cleanup, [thread_id, thread_id])


class Checkpointer(BaseCheckpointSaver[str], ABC):
    """A mixin that goes before a LangGraph saver in a class's bases.

    It encrypts if the codec has a key. Async calls run in a worker thread, so it is not tied to an event loop.
    A read that names a user raises `NotFoundError` if memory has run on that thread for another.
    """

    def __init__(self, connection: object, codec: Cipher, kept: int) -> None:
        self._kept = kept
        self._cipher = CheckpointCipher(codec) if codec.encrypts else None
        serde = self._cipher.serializer if self._cipher else None
        super().__init__(connection, serde=serde)  # type: ignore[arg-type, misc]

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def lock_thread(self, thread_id: str) -> Release | None:
        """Takes the thread's turn lock and returns what releases it, or None at once if another turn has it."""

    @abstractmethod
    def _pruner(self) -> AbstractContextManager[Pruner]: ...

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if isinstance(thread_ids, str) or strategy not in ("keep_latest", "delete", "delete_all"):
            raise InvalidInputError('prune takes a list of thread ids, and the strategy "keep_latest" or "delete".')
        if strategy != "keep_latest":
            self.delete_threads(map(str, thread_ids))
            return
        with self._pruner() as pruner:
            for thread_id in thread_ids:
                pruner.keep_latest(str(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """LangGraph Server calls this to roll a run back."""
        with self._pruner() as pruner:
            for run_id in run_ids:
                pruner.delete_run(str(run_id))

    def delete_threads(self, thread_ids: Iterable[str]) -> None:
        """Like `delete_thread` for each, and cheaper where a deletion ends by rewriting a file."""
        for thread_id in thread_ids:
            self.delete_thread(thread_id)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        # Prune only the threads of agents that use factkeep, because other graphs may share this saver.
        should_prune = 0 < self._kept < metadata.get("step", 0) and "memory_seen" in checkpoint["channel_values"]
        if cipher := self._cipher:
            checkpoint = {**checkpoint, "channel_values": cipher.encrypt_values(checkpoint["channel_values"])}
            metadata = cast(CheckpointMetadata, cipher.encrypt_metadata(get_checkpoint_metadata(config, metadata)))
            # Strip the config, because the saver would copy its other keys into the metadata unencrypted.
            config = {"configurable": {k: v for k, v in config["configurable"].items() if k in _ADDRESS_KEYS}}
        saved = super().put(config, checkpoint, metadata, new_versions)
        if should_prune and not saved["configurable"]["checkpoint_ns"]:
            with self._pruner() as pruner:
                pruner.keep(str(saved["configurable"]["thread_id"]), self._kept)
        return saved

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = super().get_tuple(config)
        saved = self._decrypted(saved) if saved else None
        address = config["configurable"]
        if address.get("checkpoint_id") or address.get("checkpoint_ns"):
            self._check_user(address)
        elif saved:
            self._check_user(address, saved)
        return saved

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        self._check_user((config or {}).get("configurable", {}))
        # Read to the end before yielding: the savers hold their connection while they iterate.
        if not (self._cipher and filter):
            return map(self._decrypted, [*super().list(config, filter=filter, before=before, limit=limit)])
        decrypted = map(self._decrypted, super().list(config, before=before))
        matching = [one for one in decrypted if all(one.metadata.get(k) == v for k, v in filter.items())]
        return iter(matching[:limit])

    def _check_user(self, configurable: Mapping[str, Any], latest: CheckpointTuple | None = None) -> None:
        """Every run and every call for a thread's state begins with a read, so a refusal here comes before all else."""
        # A subgraph's thread was checked for the graph around it, and a sub-agent may have a user id of its own.
        if CONFIG_KEY_TASK_ID in configurable or "thread_id" not in configurable:
            return
        if latest is None and configurable.keys() - _ADDRESS_KEYS:
            latest = self.get_tuple({"configurable": {"thread_id": configurable["thread_id"], "checkpoint_ns": ""}})
        if latest:
            context = getattr(configurable.get(CONFIG_KEY_RUNTIME), "context", None)
            refuse_other_user(latest.checkpoint["channel_values"], configurable, context)

    def _decrypted(self, saved: CheckpointTuple) -> CheckpointTuple:
        if not self._cipher:
            return saved
        values = self._cipher.decrypt_values(saved.checkpoint["channel_values"])
        return saved._replace(
            checkpoint={**saved.checkpoint, "channel_values": values},
            metadata=cast(CheckpointMetadata, self._cipher.decrypt_metadata(saved.metadata)),
        )

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        for saved in await to_thread(self.list, config, filter=filter, before=before, limit=limit):
            yield saved

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await to_thread(self.delete_thread, thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await to_thread(self.prune, thread_ids, strategy=strategy)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await to_thread(self.delete_for_runs, run_ids)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await to_thread(self.get_delta_channel_history, config=config, channels=channels)
