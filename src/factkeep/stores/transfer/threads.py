"""Copies checkpoints from `SqliteSaver`'s tables to `PostgresSaver`'s.

Going through the savers would revive every object in a thread's state, and flatten those whose classes only
the app can import. Here each value stays the bytes that it was.
"""

import re
import sqlite3
from collections.abc import Mapping
from typing import Any

import ormsgpack
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg import Cursor
from psycopg.types.json import Jsonb

from factkeep.domain.errors import ConfigurationError
from factkeep.stores.ledger.codec import Codec
from factkeep.stores.transfer.copier import Copier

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
_ANY_KEYS = ormsgpack.OPT_NON_STR_KEYS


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
        for namespace, id, parent, type, data, metadata in self._source.execute(_CHECKPOINTS, [thread]):
            sealed = "+" in type
            checkpoint = ormsgpack.unpackb(
                self._codec.open(data) if sealed else data, ext_hook=ormsgpack.Ext, option=_ANY_KEYS
            )
            values = checkpoint["channel_values"]
            # Postgres keeps each version of a channel once, beside checkpoints that only note its presence.
            inline = checkpoint["channel_values"] = {}
            for channel in values.keys() & checkpoint["channel_versions"].keys():
                inline[channel] = None if values[channel] is None else True
                address = (namespace, channel, str(checkpoint["channel_versions"][channel]))
                if inline[channel] and address not in copied:
                    copied.add(address)
                    blob = ormsgpack.packb(values[channel], option=_ANY_KEYS)
                    self._target.execute(
                        PostgresSaver.UPSERT_CHECKPOINT_BLOBS_SQL,
                        [thread, *address, type, self._codec.seal(blob) if sealed else blob],
                    )
            self._target.execute(
                PostgresSaver.UPSERT_CHECKPOINTS_SQL,
                [thread, namespace, id, parent, Jsonb(checkpoint), _ESCAPED_NUL.sub(r"\1", metadata or "{}")],
            )
        writes = self._source.execute(_WRITES, [thread])
        self._target.executemany(PostgresSaver.UPSERT_CHECKPOINT_WRITES_SQL, writes)

    def _delete(self, thread: str) -> None:
        for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes"):
            self._target.execute(f"DELETE FROM {table} WHERE thread_id = %s", [thread])
