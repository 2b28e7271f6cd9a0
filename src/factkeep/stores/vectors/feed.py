"""Cuts the ledger's changes into batches for an index, across owners."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from factkeep.stores.ledger.index_state import Change, IndexState, Work
from factkeep.stores.vectors.exact import wholes
from factkeep.stores.vectors.protocol import Entry

# Large enough to spread a store's cost for each call, and small enough to stop within seconds.
_BATCH = 2_500


class Batch(NamedTuple):
    entries: list[Entry]
    marks: dict[int, int]
    """The owners' watermarks that hold once the entries are written."""


def batches(state: IndexState, work: Work) -> Iterator[Batch]:
    changes: list[tuple[int, Change]] = []
    marks: dict[int, int] = {}
    for lag in work.lags:
        for change in state.changes(lag, work.generation.embedder):
            if len(changes) == _BATCH:
                # Rows of one write share a stamp, and the batch may end among them.
                yield Batch(_entries(changes, work.generation.width), {**marks, lag.owner: change.stamp - 1})
                changes, marks = [], {}
            changes.append((lag.owner, change))
        marks[lag.owner] = lag.version
    if marks:
        yield Batch(_entries(changes, work.generation.width), marks)


def _entries(changes: Sequence[tuple[int, Change]], width: int) -> list[Entry]:
    vectors = iter(wholes([change.data for _, change in changes if change.data], width))
    return [Entry(owner, change.key, next(vectors) if change.data else None) for owner, change in changes]
