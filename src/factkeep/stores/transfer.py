"""Moves the ledger and the threads from SQLite to Postgres while other processes go on using them."""

import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, Generic, TypeVar

import ormsgpack
import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg import Cursor
from psycopg.types.json import Jsonb
from sqlalchemy import Connection, Table, exists, select, update

from factkeep.domain.errors import ConfigurationError, StorageError
from factkeep.domain.inputs import Progress, no_progress
from factkeep.settings import Settings
from factkeep.stores.checkpointers import open_checkpointer
from factkeep.stores.ledger import Ledger, migrations
from factkeep.stores.ledger.codec import Codec
from factkeep.stores.ledger.database import Database, open_database
from factkeep.stores.ledger.index_state import reset_index
from factkeep.stores.ledger.pool import driver_of
from factkeep.stores.ledger.schema import DATA_TABLES, documents, items, owners, sources, state, vectors
from factkeep.stores.sqlite_files import has_moved, make_read_only_after, open_source

_OTHER_CONNECTIONS = r"""
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND strpos(query, 'factkeep_') > 0
"""

Part = TypeVar("Part")

# These hold nearly all the bytes, and change only together with their owner's version.
_VERSIONED = (items, vectors, sources)

_FINGERPRINTS = """
    SELECT thread_id, count(*), max(checkpoint_id), total(rowid), total(size) FROM (
        SELECT thread_id, checkpoint_id, rowid, length(checkpoint) AS size FROM checkpoints UNION ALL
        SELECT thread_id, checkpoint_id, rowid, length(value) FROM writes
    ) GROUP BY thread_id
"""
_CHECKPOINTS = """
    SELECT checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint, CAST(metadata AS TEXT)
    FROM checkpoints WHERE thread_id = ?
"""
_WRITES = """
    SELECT thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, value
    FROM writes WHERE thread_id = ?
"""
# Postgres's JSON cannot hold a NUL.
_ESCAPED_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")
_NON_STR_KEYS = ormsgpack.OPT_NON_STR_KEYS


def transfer(
    old: Settings,
    new: Settings,
    old_ledger: Ledger,
    backend: str,
    without_index: AbstractContextManager[object],
    progress: Progress,
) -> None:
    """Copies `old`'s data folder to `new`'s database, where its index is to be built in `backend`.

    The copy is one Postgres transaction, so an interruption leaves nothing there. It commits after the old files have
    become read-only, so there is no moment when both accept writes. `without_index` is entered for that last step.
    """
    codec = old_ledger.codec
    with closing(open_database(new)) as db:
        migrations.upgrade(db)
        open_checkpointer(old, codec, old_ledger.db).close()
        open_checkpointer(new, codec, db).close()
        with open_source(old.data_dir) as source, _exclusive(db) as (connection, target):
            if _already_transferred(source, connection, source_closed=has_moved(old.data_dir)):
                return
            ledger = OwnerCopier(source, target)
            copiers = (ledger, ThreadCopier(source, target, codec))
            # Copy twice before blocking writers. The second pass is short, and leaves little for the final one.
            for report in (progress, no_progress):
                for copier in copiers:
                    copier.refresh(report)
            with without_index, make_read_only_after(source):
                for copier in copiers:
                    copier.refresh(no_progress)
                ledger.copy_unversioned_tables()
                connection.execute(update(state).values(store=backend))
                reset_index(connection)
        with db.read() as connection:
            connection.exec_driver_sql(f"ANALYZE {', '.join(table.name for table in DATA_TABLES)}")


@contextmanager
def _exclusive(db: Database) -> Iterator[tuple[Connection, psycopg.Cursor[Any]]]:
    """A transaction that locks every table, so that an app started too early cannot write to the empty ledger."""
    try:
        with db.write(long=True) as connection:
            connection.exec_driver_sql(f"LOCK TABLE {', '.join(table.name for table in DATA_TABLES)}")
            yield connection, driver_of(connection).cursor()
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        raise StorageError(f"Copying to Postgres failed: {cause}. Run `factkeep migrate` again.") from error


def _already_transferred(source: sqlite3.Connection, target: Connection, *, source_closed: bool) -> bool:
    """Whether an earlier run finished. Refuses a database that holds, or is about to hold, other data."""
    [(salt,)] = source.execute(f"SELECT salt FROM {state.name}")
    target_salt = target.scalar(select(state.c.salt))
    if target_salt == salt and source_closed:
        return True
    if target.scalar(select(exists().select_from(owners) | exists().select_from(documents))):
        raise ConfigurationError("That database already holds factkeep data. Use an empty database.")
    if target_salt and target.exec_driver_sql(_OTHER_CONNECTIONS).scalar():
        raise ConfigurationError("Another factkeep process has that database open. Stop it, and try again.")
    return False


class Copier(ABC, Generic[Part]):
    """Copies a source part by part. Each `refresh` copies only the parts that have changed since the last."""

    step: str

    def __init__(self, source: sqlite3.Connection, target: Cursor[Any]) -> None:
        self._source = source
        self._target = target
        self._copied: Mapping[Part, object] = {}

    def refresh(self, progress: Progress) -> None:
        # Fingerprints come first, so that a part that changes while it is copied is copied again.
        present = self._fingerprints()
        for done, (part, fingerprint) in enumerate(present.items(), 1):
            if self._copied.get(part) != fingerprint:
                if part in self._copied:
                    self._delete(part)
                self._copy(part)
            progress(self.step, done, len(present))
        for part in self._copied.keys() - present.keys():
            self._delete(part)
        self._copied = present

    @abstractmethod
    def _fingerprints(self) -> Mapping[Part, object]:
        """For each part of the source, something that changes whenever the part does."""

    @abstractmethod
    def _copy(self, part: Part, /) -> None: ...

    @abstractmethod
    def _delete(self, part: Part, /) -> None: ...


class OwnerCopier(Copier[int]):
    step = "Copying memories"

    def _fingerprints(self) -> Mapping[int, object]:
        # Include the salt: encrypting the ledger rewrites every row and the salt, but changes no version.
        found = self._source.execute(f"SELECT key, version, salt FROM {owners.name}, {state.name}")
        return {owner: fingerprint for owner, *fingerprint in found}

    def _copy(self, owner: int) -> None:
        for table in _VERSIONED:
            self._copy_rows(table, f"WHERE owner = {owner:d}")

    def _delete(self, owner: int) -> None:
        for table in _VERSIONED:
            self._target.execute(f"DELETE FROM {table.name} WHERE owner = %s", [owner])

    def copy_unversioned_tables(self) -> None:
        """Copies the tables whose changes cannot be detected. Call it only while writers are blocked."""
        for table in DATA_TABLES:
            if table not in _VERSIONED:
                self._target.execute(f"DELETE FROM {table.name}")
                self._copy_rows(table)

    def _copy_rows(self, table: Table, where: str = "") -> None:
        columns = ", ".join(f'"{column.name}"' for column in table.c)
        with self._target.copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
            for row in self._source.execute(f"SELECT {columns} FROM {table.name} {where}"):
                copy.write_row(row)


class ThreadCopier(Copier[str]):
    step = "Copying threads"

    def __init__(self, source: sqlite3.Connection, target: Cursor[Any], codec: Codec) -> None:
        super().__init__(source, target)
        self._codec = codec

    def _fingerprints(self) -> Mapping[str, object]:
        return {thread: fingerprint for thread, *fingerprint in self._source.execute(_FINGERPRINTS)}

    def _copy(self, thread: str) -> None:
        if self._target.execute("SELECT FROM checkpoints WHERE thread_id = %s LIMIT 1", [thread]).rowcount:
            raise ConfigurationError(f"That database already has a thread {thread!r}. Use an empty database.")
        copied: set[tuple[str, str, str]] = set()
        for namespace, id, parent, type, data, checkpoint_metadata in self._source.execute(_CHECKPOINTS, [thread]):
            encrypted = "+" in type
            checkpoint = ormsgpack.unpackb(
                self._codec.decrypt(data) if encrypted else data, ext_hook=ormsgpack.Ext, option=_NON_STR_KEYS
            )
            values = checkpoint["channel_values"]
            # `PostgresSaver` stores each version of a channel once, as a blob. A checkpoint only records that it
            # exists.
            inline = checkpoint["channel_values"] = {}
            for channel in values.keys() & checkpoint["channel_versions"].keys():
                inline[channel] = None if values[channel] is None else True
                address = (namespace, channel, str(checkpoint["channel_versions"][channel]))
                if inline[channel] and address not in copied:
                    copied.add(address)
                    blob = ormsgpack.packb(values[channel], option=_NON_STR_KEYS)
                    self._target.execute(
                        PostgresSaver.UPSERT_CHECKPOINT_BLOBS_SQL,
                        [thread, *address, type, self._codec.encrypt(blob) if encrypted else blob],
                    )
            self._target.execute(
                PostgresSaver.UPSERT_CHECKPOINTS_SQL,
                [
                    thread,
                    namespace,
                    id,
                    parent,
                    Jsonb(checkpoint),
                    _ESCAPED_NUL.sub(r"\1", checkpoint_metadata or "{}"),
                ],
            )
        writes = self._source.execute(_WRITES, [thread])
        self._target.executemany(PostgresSaver.UPSERT_CHECKPOINT_WRITES_SQL, writes)

    def _delete(self, thread: str) -> None:
        for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes"):
            self._target.execute(f"DELETE FROM {table} WHERE thread_id = %s", [thread])
