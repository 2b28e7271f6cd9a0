"""Drops a thread's old checkpoints. Each holds all the messages in its state, so together they grow as a square."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from factkeep.stores.checkpointers import pages

# Pruning waits for this many more, so that most turns pay for one look at an index and nothing else.
SLACK = 16

Run = Callable[[str, Sequence[object]], Sequence[Any]]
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


class Dialect(NamedTuple):
    writes: str
    """The name of the table of pending writes."""
    run_id: str
    """How to read that from a checkpoint's metadata."""
    tidy: str | None = None
    """Deletes what a thread's deleted checkpoints have left behind. It takes the thread's id twice."""


class Pruner(NamedTuple):
    run: Run
    dialect: Dialect

    def keep(self, thread_id: str, count: int) -> None:
        """Keeps at least so many of the latest checkpoints."""
        if self.run(_NTH_LATEST, [thread_id, count + SLACK]) and not self._has_deltas(thread_id):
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

    def _delete(self, statement: str, thread_id: str, *given: object) -> None:
        for table in (self.dialect.writes, "checkpoints"):
            self.run(statement.format(table=table, run_id=self.dialect.run_id), [thread_id, *given])
        if self.dialect.tidy:
            self.run(self.dialect.tidy, [thread_id, thread_id])
