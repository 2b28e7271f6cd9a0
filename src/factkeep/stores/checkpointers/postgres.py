"""Checkpoints in Postgres, over the ledger's connections."""

import re
from collections.abc import Generator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointMetadata
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.errors import DivisionByZero
from psycopg.rows import DictRow, dict_row

from factkeep.domain.errors import ConflictError, StorageError
from factkeep.stores.checkpointers.base import Checkpointer, Dialect, Pruner, Release, lock_key
from factkeep.stores.checkpointers.encryption import Cipher
from factkeep.stores.ledger.pool import driver_of
from factkeep.stores.ledger.postgres import PostgresDatabase

# The lease of the thread that is being saved. LangGraph's methods pass `_cursor` nothing that names it.
_required_lease: ContextVar[str | None] = ContextVar("factkeep_required_lease", default=None)

_DELETE_UNUSED_BLOBS = """
    DELETE FROM checkpoint_blobs b WHERE thread_id = ? AND (checkpoint_ns = '' OR strpos(checkpoint_ns, ':') > 0)
    AND (checkpoint_ns, channel, version) NOT IN (
        SELECT checkpoint_ns, key, value FROM checkpoints, jsonb_each_text(checkpoint -> 'channel_versions')
        WHERE thread_id = ?
    )
"""
_DIALECT = Dialect("checkpoint_writes", "metadata ->> 'run_id'", _DELETE_UNUSED_BLOBS)


def libpq_url(url: str) -> str:
    """The URL without any SQLAlchemy driver name, such as "+psycopg", which libpq does not accept."""
    return re.sub(r"^(\w+)\+\w+://", r"\1://", url)


def fetch_rows(saver: PostgresSaver, sql: str) -> list[DictRow]:
    """Runs a query on any `PostgresSaver`, whose only way to get a cursor is private."""
    with saver._cursor() as cursor:
        return cursor.execute(sql).fetchall()


class _Installer(PostgresSaver):
    """Creates LangGraph's tables inside one transaction, whose lock cannot outlive it even behind a pooler."""

    MIGRATIONS = [step.replace(" CONCURRENTLY", "") for step in PostgresSaver.MIGRATIONS]  # noqa: RUF012


class PostgresCheckpointer(Checkpointer, PostgresSaver):
    def __init__(self, db: PostgresDatabase, codec: Cipher, kept: int = 0) -> None:
        super().__init__(None, codec, kept)
        self._db = db
        self._closed = False
        with _as_storage_errors(), db.migrating() as connection:
            _Installer(driver_of(connection)).setup()

    def lock_thread(self, thread_id: str) -> Release | None:
        return self._db.leases.try_take(_lease_of(thread_id))

    def close(self) -> None:
        self._closed = True
        self._db.close()

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """A turn that has lost its thread's lock fails here, or it would overwrite the turn that took the lock."""
        token = _required_lease.set(_lease_of(str(config["configurable"]["thread_id"])))
        try:
            return super().put(config, checkpoint, metadata, new_versions)
        finally:
            _required_lease.reset(token)

    @contextmanager
    def _cursor(self, *, pipeline: bool = False) -> Generator[psycopg.Cursor[DictRow], None, None]:
        if self._closed:
            raise StorageError("This checkpointer's Memory is closed. Make a new one.")
        with _as_storage_errors(), self._db.connect() as connection:
            driver = driver_of(connection)
            with (
                driver.pipeline() if pipeline else nullcontext(),
                driver.cursor(binary=True, row_factory=dict_row) as cursor,
            ):
                if pipeline and (lease := _required_lease.get()):
                    self._db.leases.require(lease, driver.cursor())
                yield cursor

    @contextmanager
    def _pruner(self) -> Generator[Pruner, None, None]:
        with self._cursor() as cursor:

            def run(sql: str, params: Sequence[object]) -> list[Any]:
                cursor.execute(sql.replace("?", "%s"), params)
                return [next(iter(row.values())) for row in cursor] if cursor.description else []

            yield Pruner(run, _DIALECT)


def _lease_of(thread_id: str) -> str:
    return f"turn-{lock_key(thread_id)}"


@contextmanager
def _as_storage_errors() -> Generator[None, None, None]:
    try:
        yield
    except DivisionByZero as error:
        raise ConflictError(
            "This turn lost the lock on its thread while it was out of touch with Postgres, so it is not saved in the "
            "thread. Send it again."
        ) from error
    except psycopg.Error as error:
        raise StorageError(
            f"The checkpoints in Postgres failed: {str(error).strip()}. Check that the server is up "
            "and that FACTKEEP_DATABASE_URL is right, then try again."
        ) from error
