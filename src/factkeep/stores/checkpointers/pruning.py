"""Drops a thread's old checkpoints. Each holds all the messages in its state, so together they grow as a square."""

from collections.abc import Callable, Sequence
from typing import Any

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


def prune(run: Run, thread_id: str, kept: int, writes: str) -> bool:
    """Keeps at least the `kept` latest checkpoints, and says whether any went. `writes` names that table."""
    if not run(_NTH_LATEST, [thread_id, kept + SLACK]) or run(_HAS_DELTAS, [thread_id, '%"counters_since_delta%']):
        return False
    # Ids rise with time, in every namespace.
    for oldest in run(_NTH_LATEST, [thread_id, kept - 1]):
        for table in (writes, "checkpoints"):
            run(_DELETE.format(table=table), [thread_id, oldest, "%:%"])
    return True
