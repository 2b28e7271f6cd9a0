"""LanceDB, in a folder that any number of processes read."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from factkeep.models.embedder import Vectors
from factkeep.stores.vectors.protocol import IndexEntry, IndexLostError, Match, Partition, Resend

_TABLE = "vectors"
_QUANTISED = "quantised"
# From this size it pays to scan an owner's quantised vectors, and to check only the best in full.
QUANTISE_MIN_ITEMS = 5_000
_REFINE_FACTOR = 3
# Each merge adds a segment to the quantised copy, and LanceDB never joins them.
_MAX_SEGMENTS = 24
# Every write leaves a version, and a file that each search must open until it is merged and indexed.
_MERGE_EVERY_VERSIONS = 16
_MAX_UNINDEXED_ROWS = 1_000
# Files of this many rows are left alone, so that merging costs the same in a table of any size.
_ROWS_PER_FILE = 20_000
# Long enough for any search in another process to finish with the version that it began on.
_KEEP_VERSIONS = timedelta(seconds=30)
# The shortest age that LanceDB clears without a warning.
_MIN_CLEANUP_AGE = timedelta(milliseconds=1)


class LanceIndex:
    def __init__(self, folder: Path, width: int) -> None:
        self.folder = folder
        self._width = width

    def open(self, *, create: bool) -> bool:
        import lancedb
        import pyarrow as pa
        from lancedb.index import BTree

        with self._as_storage_errors():
            if not create and not self.folder.is_dir():
                raise FileNotFoundError("the folder is gone")
            # Without an interval of 0, reads miss what other processes write.
            database = lancedb.connect(self.folder, read_consistency_interval=timedelta(0))
            if create:
                vector = pa.list_(pa.float32(), self._width)
                schema = pa.schema({"id": pa.string(), "owner": pa.int64(), "key": pa.int64(), "vector": vector})
                table = database.create_table(_TABLE, schema=schema)
                table.create_index("id", config=BTree())
                table.create_index("owner", config=BTree())
            self._table: Any = database.open_table(_TABLE)
            self._maintained_version: int = self._table.version
            return True

    def write(self, entries: Sequence[IndexEntry], *, background: bool = False) -> None:
        from lancedb.expr import col

        with self._as_storage_errors():
            if removed := [entry.id for entry in entries if entry.vector is None]:
                self._table.delete(col("id").isin(removed))
            if kept := [entry for entry in entries if entry.vector is not None]:
                merge = self._table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
                merge.execute(self._rows(kept))

    def purge(self, owner: int) -> None:
        with self._as_storage_errors():
            self._table.delete(_owner_filter(owner))

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        with self._as_storage_errors():
            query = (
                self._table.search(vector).distance_type("dot").where(_owner_filter(partition.owner), prefilter=True)
            )
            large = partition.size >= QUANTISE_MIN_ITEMS
            query = query.refine_factor(_REFINE_FACTOR) if large else query.bypass_vector_index()
            found = query.select(["key", "_distance"]).limit(limit).to_arrow().to_pydict()
        return [Match(key, 1 - distance) for key, distance in zip(found["key"], found["_distance"], strict=True)]

    def maintain(self, written: Sequence[Partition]) -> None:
        with self._as_storage_errors():
            indices, version = self._table.list_indices(), self._table.version
            # Version numbers are shared, so this also counts the writes of other processes, even short-lived ones.
            due = version // _MERGE_EVERY_VERSIONS != self._maintained_version // _MERGE_EVERY_VERSIONS
            if _quantised_segments(indices) >= _MAX_SEGMENTS:
                self._rewrite()
            elif due or any(index.num_unindexed_rows >= _MAX_UNINDEXED_ROWS for index in indices):
                self._merge(_KEEP_VERSIONS)
            if any(partition.size >= QUANTISE_MIN_ITEMS for partition in written) and not _quantised_segments(indices):
                self._quantise()
            self._maintained_version = version

    def compact(self, resend: Resend) -> None:
        with self._as_storage_errors():
            self._rewrite()
            # If this deletes the version that a search is reading, that search falls back to the ledger.
            time.sleep(2 * _MIN_CLEANUP_AGE.total_seconds())
            self._merge(_MIN_CLEANUP_AGE)

    def close(self) -> None:
        """Does nothing, because LanceDB holds no lock and no connection."""

    def drop(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _merge(self, keep_versions: timedelta, **options: float) -> None:
        options = {"target_rows_per_fragment": _ROWS_PER_FILE, **options}
        self._table.optimize(cleanup_older_than=keep_versions, compaction_options=options)

    def _rewrite(self) -> None:
        """Drops the quantised index, merges, and rebuilds it. The index retains removed rows and blocks merging."""
        if quantised := _quantised_segments(self._table.list_indices()):
            self._table.drop_index(_QUANTISED)
        self._merge(_KEEP_VERSIONS, materialize_deletions_threshold=0.0)
        if quantised:
            self._quantise()

    def _quantise(self) -> None:
        from lancedb.index import IvfRq, IvfSq

        if self._table.count_rows() >= QUANTISE_MIN_ITEMS:
            # `IvfRq` stores one bit per dimension, and needs a width that is a multiple of 8.
            kind = IvfSq if self._width % 8 else IvfRq
            # Keep a single IVF partition: the owner filter already narrows the search, and clustering all owners' rows
            # would lose matches. `num_partitions=1` would not stay at one as the table grows.
            config = kind(distance_type="dot", target_partition_size=2**30)
            self._table.create_index("vector", config=config, name=_QUANTISED)

    def _rows(self, entries: Sequence[IndexEntry]) -> Any:
        import pyarrow as pa

        values = np.array([entry.vector for entry in entries], dtype=np.float32).ravel()
        return pa.table(
            {
                "id": [entry.id for entry in entries],
                "owner": [entry.owner for entry in entries],
                "key": [entry.key for entry in entries],
                "vector": pa.FixedSizeListArray.from_arrays(values, self._width),
            }
        )

    @contextmanager
    def _as_storage_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError) as error:
            raise IndexLostError.in_folder(self.folder, error) from error


def _quantised_segments(indices: Sequence[Any]) -> int:
    return sum(index.num_segments for index in indices if index.name == _QUANTISED)


def _owner_filter(owner: int) -> Any:
    from lancedb.expr import col, lit

    return col("owner") == lit(owner)
