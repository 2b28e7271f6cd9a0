"""Feeds the ledger's changes to an index, in batches across owners."""

from collections.abc import Callable, Iterator, Sequence

from factkeep.domain.progress import Progress
from factkeep.stores.ledger.index_state import Change, Generation, IndexState, Lag
from factkeep.stores.vectors.exact import wholes
from factkeep.stores.vectors.protocol import Entry, Partition, VectorIndex

# Large enough to spread a store's cost for each call, and small enough to stop within seconds.
_BATCH = 2_500

_Batch = tuple[list[tuple[int, Change]], dict[int, int]]


def feed(
    state: IndexState,
    generation: Generation,
    index: VectorIndex,
    progress: Progress,
    stop: Callable[[], bool],
) -> None:
    """Brings the index up to the ledger as it is now, or as far as it gets before `stop` says so."""
    for owner in state.erased():
        index.purge(owner)
        state.purged(owner)
    lags = state.lags()
    total = sum(lag.size for lag in lags)
    done = 0
    for changes, marks in _batches(state, generation, lags):
        if changes:
            index.write(_entries(changes, generation.width))
        # Only after the write: a crash in between repeats it, which is harmless.
        state.mark(generation, marks)
        done += len(changes)
        progress("Indexing", min(done, total), total)
        if stop():
            return
    index.tend([Partition(lag.owner, lag.size) for lag in lags])
    progress("Indexing", total, total)


def _batches(state: IndexState, generation: Generation, lags: Sequence[Lag]) -> Iterator[_Batch]:
    """Owners' changes, with the watermarks that hold once they are written."""
    changes: list[tuple[int, Change]] = []
    marks: dict[int, int] = {}
    for lag in lags:
        for change in state.changes(lag, generation.embedder):
            if len(changes) == _BATCH:
                # Rows of one write share a stamp, and the batch may end among them.
                yield changes, {**marks, lag.owner: change.stamp - 1}
                changes, marks = [], {}
            changes.append((lag.owner, change))
        marks[lag.owner] = lag.version
    if marks:
        yield changes, marks


def _entries(changes: Sequence[tuple[int, Change]], width: int) -> list[Entry]:
    vectors = iter(wholes([change.data for _, change in changes if change.data], width))
    return [Entry(owner, change.key, next(vectors) if change.data else None) for owner, change in changes]
