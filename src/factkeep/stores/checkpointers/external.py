"""Opens another app's checkpoints for import: read-only, and without running any code that they name."""

import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from psycopg.rows import DictRow

from factkeep.domain.errors import InvalidInputError
from factkeep.stores.checkpointers.postgres import fetch_rows, libpq_url

_THREADS = "SELECT thread_id FROM checkpoints GROUP BY thread_id ORDER BY min(checkpoint_id)"


class _ReadOnlySqliteSaver(SqliteSaver):
    def setup(self) -> None:
        columns = self.conn.execute("SELECT name FROM pragma_table_info('writes')").fetchall()
        self._has_task_path = ("task_path",) in columns


class _ReadOnlyPostgresSaver(PostgresSaver):
    """Makes each transaction read-only, and not the session, which a pooler would hand on to the other app."""

    conn: psycopg.Connection[DictRow]

    @contextmanager
    def _cursor(self, *, pipeline: bool = False) -> Generator[psycopg.Cursor[DictRow], None, None]:
        with self.conn.transaction(), super()._cursor() as cursor:
            yield cursor


@contextmanager
def open_saver(source: Path | str) -> Iterator[BaseCheckpointSaver[Any]]:
    """The saver in a SQLite file, or at a Postgres URL."""
    # By default, deserializing a checkpoint calls any function that it names. This turns that off.
    serde = JsonPlusSerializer(allowed_msgpack_modules=None)
    try:
        if isinstance(source, Path):
            with closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as file:
                yield _ReadOnlySqliteSaver(file, serde=serde)
        else:
            with psycopg.connect(
                libpq_url(source), autocommit=True, connect_timeout=10, prepare_threshold=None
            ) as server:
                server.read_only = True
                yield _ReadOnlyPostgresSaver(server, serde=serde)  # type: ignore[arg-type]
    except (sqlite3.Error, psycopg.Error, UnicodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InvalidInputError(f"Cannot read LangGraph checkpoints there: {cause}. Check the path or URL.") from error


def thread_ids(saver: BaseCheckpointSaver[Any]) -> list[str]:
    """The saver's thread ids, oldest first. Uses SQL where it can, because `list` loads every checkpoint."""
    if isinstance(saver, SqliteSaver):
        with saver.cursor(transaction=False) as cursor:
            return [str(id) for (id,) in cursor.execute(_THREADS)]
    if isinstance(saver, PostgresSaver):
        return [row["thread_id"] for row in fetch_rows(saver, _THREADS)]
    found = {saved.config["configurable"]["thread_id"]: saved.checkpoint["id"] for saved in saver.list(None)}
    return [str(id) for id in sorted(found, key=found.__getitem__)]
