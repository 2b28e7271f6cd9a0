"""The interface of a vector store. The indexer ensures that there is only one writer at a time."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from factkeep.domain.errors import StorageError
from factkeep.models.embedder import Vectors, unit, unpack

Resend: TypeAlias = Callable[[Collection[int]], None]
"""Schedules all of these owners' vectors to be written again. Until then, their searches use the ledger."""


class IndexLostError(StorageError):
    """The index is missing or damaged. Waiting will not help, and a rebuild will."""

    @classmethod
    def in_folder(cls, folder: Path, cause: BaseException) -> Self:
        return cls(
            f"The index in {folder} cannot be used ({cause}). It is rebuilt from the ledger; "
            "if this goes on, check the folder's permissions and free space."
        )


class IndexEntry(NamedTuple):
    """What the index should hold for one item: a unit vector, or nothing."""

    owner: int
    key: int
    vector: Vectors | None

    @property
    def id(self) -> str:
        return f"{self.owner}-{self.key}"


class Partition(NamedTuple):
    """One owner's part of an index."""

    owner: int
    size: int
    """An upper bound on the owner's items, which a store uses to choose an exact or an approximate search."""


class Match(NamedTuple):
    key: int
    score: float
    """The cosine similarity to the query."""


class VectorIndex(Protocol):
    """One generation (build) of the index in one store. Constructing it does no I/O and no heavy imports.

    Methods raise `IndexLostError` if the data is gone, and `StorageError` for any other failure.
    """

    @property
    def folder(self) -> Path | None:
        """The index's folder, or None if it is not on this machine's disk."""

    def open(self, *, create: bool) -> bool:
        """Connects, and with `create` makes an empty index.

        Returns False if another process has exclusive use of it.
        """

    def write(self, entries: Sequence[IndexEntry], *, background: bool = False) -> None:
        """Applies any number of entries for distinct items. Applying them again changes nothing.

        With `background`, nobody is waiting, so the store should use less memory and hold the GIL less, even if that is
        slower.
        """

    def purge(self, owner: int) -> None:
        """Removes all of an owner's vectors."""

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        """The owner's closest items to a unit vector, best first. Safe to call during a write."""

    def maintain(self, written: Sequence[Partition]) -> None:
        """Runs any maintenance that writes to these partitions have made due, such as building an index."""

    def compact(self, resend: Resend) -> None:
        """Erases removed vectors from the disk, if the store can.

        If that erases live vectors too, it must first call `resend` for their owners.
        """

    def close(self) -> None:
        """Closes the index. Does nothing if it is not open."""

    def drop(self) -> None:
        """Deletes the index, which is not open and may not exist."""


def item_vectors(packed: Sequence[bytes], width: int) -> Vectors:
    """One unit vector for each item. It gives the same result as calling `whole` on each, but much faster."""
    rows = unpack(b"".join(packed), width)
    if len(rows) == len(packed):
        return rows
    counts = np.array([len(data) // width for data in packed])
    starts = np.cumsum(counts) - counts
    sums = rows[starts]
    for position in range(1, counts.max()):
        longer = counts > position
        sums[longer] += rows[starts[longer] + position]
    return unit(sums)


def closest(packed: Mapping[int, bytes], vector: Vectors, limit: int) -> list[Match]:
    keys = list(packed)
    scores = item_vectors(list(packed.values()), len(vector)) @ vector
    return [Match(keys[row], float(scores[row])) for row in np.argsort(-scores)[:limit]]


def best(matches: Iterable[Match], limit: int) -> list[int]:
    """The keys of the highest scores, best first."""
    return [match.key for match in sorted(matches, key=lambda match: (-match.score, match.key))[:limit]]
