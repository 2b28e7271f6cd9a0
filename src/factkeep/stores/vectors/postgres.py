"""pgvector, in the ledger's own database."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from factkeep.domain.errors import StorageError
from factkeep.models.embedder import Vectors
from factkeep.stores.ledger.database import Database
from factkeep.stores.vectors.protocol import IndexEntry, IndexLostError, Match, Partition, Resend

# From this size an exact scan of one owner takes ten milliseconds, and an HNSW index is worth building.
HNSW_MIN_ITEMS = 10_000
# The widest `halfvec` that pgvector indexes. Wider vectors are always scanned.
_HNSW_MAX_WIDTH = 4_000
# pgvector's default graph, searched 100 wide, found 0.85 of the top 10 among 100,000 in benchmarks/scale.py.
_EF_CONSTRUCTION = 100
# A search reads pages in proportion to this. Twice as wide finds 0.002 more of the top 10 among 50,000 messages.
_EF_SEARCH = 200
_MAX_EF_SEARCH = 1_000

_EXTENSION_SCHEMA = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
_USE_HNSW = """
    SELECT set_config('hnsw.ef_search', %s, true), set_config('hnsw.iterative_scan', 'strict_order', true),
        set_config('enable_sort', 'off', true), set_config('jit', 'off', true)
"""


class PostgresIndex:
    """A table for each generation, and an HNSW graph for each large owner.

    One graph over all owners would spend its search on other people's rows. Half precision loses nothing that
    the ledger's eight bits kept, and it lifts the limit of 2,000 dimensions on an indexed `vector`.
    """

    folder = None

    def __init__(self, db: Database, generation: str, width: int) -> None:
        self._db = db
        self._table = f"factkeep_index_{generation}"
        self._width = width
        self._pgvector = "public"
        """The extension's schema, which need not be on the search path."""

    def open(self, *, create: bool) -> bool:
        with self._cursor(transaction=create) as cursor:
            if create:
                _create_extension(cursor)
            (self._pgvector,) = cursor.execute(_EXTENSION_SCHEMA).fetchone() or (self._pgvector,)
            if create:
                cursor.execute(
                    f"CREATE TABLE {self._table} (owner bigint, key bigint, "
                    f"vector {self._pgvector}.halfvec({self._width}) NOT NULL, PRIMARY KEY (owner, key))"
                )
            cursor.execute(f"SELECT FROM {self._table} LIMIT 0")
        return True

    def write(self, entries: Sequence[IndexEntry], *, background: bool = False) -> None:
        with self._cursor(transaction=False) as cursor:
            if removed := [entry for entry in entries if entry.vector is None]:
                cursor.execute(
                    f"DELETE FROM {self._table} WHERE (owner, key) IN (SELECT * FROM unnest(%b::int8[], %b::int8[]))",
                    ([entry.owner for entry in removed], [entry.key for entry in removed]),
                )
            if kept := [entry for entry in entries if entry.vector is not None]:
                if not cursor.adapters.types.get("halfvec"):
                    _send_arrays_as_halfvec(cursor.connection, self._pgvector)
                # Most changes to an item leave its vector alone, and rewriting one costs an insertion in the graph.
                cursor.connection.execute(
                    f"INSERT INTO {self._table} AS held "
                    f"SELECT * FROM unnest(%b::int8[], %b::int8[], %b::{self._pgvector}.halfvec[]) "
                    "ON CONFLICT (owner, key) DO UPDATE SET vector = excluded.vector "
                    f"WHERE held.vector OPERATOR({self._pgvector}.<>) excluded.vector",
                    [list(column) for column in zip(*kept, strict=True)],
                )

    def purge(self, owner: int) -> None:
        with self._cursor() as cursor:
            cursor.execute(f"DROP INDEX IF EXISTS {self._hnsw_name(owner)}")
            cursor.execute(f"DELETE FROM {self._table} WHERE owner = %s", (owner,))

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        approximate = self._needs_hnsw(partition)
        with self._cursor(transaction=False) as cursor:
            # A pipeline is one transaction, so the settings last for this query only.
            with cursor.connection.pipeline() if approximate else nullcontext():
                if approximate:
                    cursor.connection.execute(_USE_HNSW, [str(min(max(limit, _EF_SEARCH), _MAX_EF_SEARCH))])
                # The owner is a literal, or the planner could not see that the owner's graph applies.
                cursor.execute(
                    f"SELECT key, vector OPERATOR({self._pgvector}.<#>) %s::{self._pgvector}.halfvec AS distance "
                    f"FROM {self._table} WHERE owner = {partition.owner:d} ORDER BY distance LIMIT {limit:d}",
                    (str(vector.astype(np.float16).tolist()),),
                    prepare=False,
                )
            return [Match(key, -distance) for key, distance in cursor.fetchall()]

    def maintain(self, written: Sequence[Partition]) -> None:
        for partition in filter(self._needs_hnsw, written):
            with self._cursor() as cursor:
                # A graph that outgrows this memory is built many times more slowly. A parallel build would ask
                # for it as shared memory, which a container seldom has.
                cursor.execute("SET LOCAL maintenance_work_mem = '512MB'")
                cursor.execute("SET LOCAL max_parallel_maintenance_workers = 0")
                cursor.execute(
                    f"CREATE INDEX IF NOT EXISTS {self._hnsw_name(partition.owner)} ON {self._table} "
                    f"USING hnsw (vector {self._pgvector}.halfvec_ip_ops) WITH (ef_construction = {_EF_CONSTRUCTION}) "
                    f"WHERE owner = {partition.owner:d}"
                )

    def compact(self, resend: Resend) -> None:
        """Does nothing. Autovacuum clears dead rows, as it does for the ledger."""

    def close(self) -> None:
        """Does nothing, because the connections belong to the ledger."""

    def drop(self) -> None:
        with self._cursor() as cursor:
            cursor.execute(f"DROP TABLE IF EXISTS {self._table}")

    def _needs_hnsw(self, partition: Partition) -> bool:
        return partition.size >= HNSW_MIN_ITEMS and self._width <= _HNSW_MAX_WIDTH

    def _hnsw_name(self, owner: int) -> str:
        return f"{self._table}_{owner:x}"

    @contextmanager
    def _cursor(self, *, transaction: bool = True) -> Iterator[Any]:
        """A raw psycopg cursor, which can send vectors in binary.

        A missing or corrupt table raises `IndexLostError`.
        """
        import psycopg
        from psycopg.errors import DataCorrupted, IndexCorrupted, UndefinedTable

        try:
            with self._db.write() if transaction else self._db.connect() as connection:
                yield connection.connection.cursor()
        except psycopg.Error as error:
            cause = str(error).partition("\n")[0]
            if isinstance(error, UndefinedTable | DataCorrupted | IndexCorrupted):
                raise IndexLostError(
                    f"The index in Postgres is lost ({cause}). It is rebuilt from the ledger."
                ) from error
            raise StorageError(
                f"The index in Postgres failed ({cause}). Check that the server runs and has pgvector 0.8 or later, "
                "and that this role or an administrator has run `CREATE EXTENSION vector`."
            ) from error


def _create_extension(cursor: Any) -> None:
    """A database has it only once. It goes in `public`, or dropping one memory's schema would break the others."""
    cursor.execute("SELECT pg_advisory_xact_lock(hashtext('factkeep extension'))")
    (has_public,) = cursor.execute("SELECT to_regnamespace('public') IS NOT NULL").fetchone()
    cursor.execute(f"CREATE EXTENSION IF NOT EXISTS vector{' SCHEMA public' if has_public else ''}")


def _send_arrays_as_halfvec(connection: Any, schema: str) -> None:
    """The pgvector package does this too, but under other names in the old version that langchain-postgres needs."""
    from psycopg.adapt import Dumper
    from psycopg.pq import Format
    from psycopg.types import TypeInfo

    halfvec = TypeInfo.fetch(connection, f"{schema}.halfvec")
    if halfvec is None:
        return  # The extension is gone, and the statement that follows will report it.

    class HalfvecDumper(Dumper):
        format = Format.BINARY
        oid = halfvec.oid

        def dump(self, vector: Vectors) -> bytes:
            # The width, two unused bytes and the values, all big-endian.
            return struct.pack(">HH", len(vector), 0) + vector.astype(">f2").tobytes()

    halfvec.register(connection)
    connection.adapters.register_dumper(np.ndarray, HalfvecDumper)
