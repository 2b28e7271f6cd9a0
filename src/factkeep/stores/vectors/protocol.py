"""What a vector store must do. The indexer sees to it that there is one writer at a time."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from factkeep.domain.errors import StorageError
from factkeep.models.embedder import Vectors, unit, unpack

Resend: TypeAlias = Callable[[Collection[int]], None]
"""Has all of these owners' vectors written again. Until then the store is not asked about them."""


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
    """An upper bound, by which a store chooses between an exact and an approximate search."""


class Match(NamedTuple):
    key: int
    score: float
    """The cosine."""


class VectorIndex(Protocol):
    """One generation of the index, in one store. Making one does no I/O and imports nothing heavy.

    A fault is an `IndexLostError` if the data is gone, and else a `StorageError`.
    """

    @property
    def folder(self) -> Path | None:
        """Where it lives, if that is on this machine's disk."""

    def open(self, *, create: bool) -> bool:
        """Connects, and with `create` starts it empty. False if another process has it to itself."""

    def write(self, entries: Sequence[IndexEntry], *, background: bool = False) -> None:
        """Applies any number of entries for distinct items. Applying them again changes nothing.

        In the `background` nobody waits for it, so it spares the process's memory and interpreter before time.
        """

    def purge(self, owner: int) -> None:
        """Removes all of an owner's vectors."""

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        """The owner's closest items to a unit vector, best first. Safe beside a write."""

    def tend(self, written: Sequence[Partition]) -> None:
        """Does whatever upkeep has become due through writes to these partitions."""

    def compact(self, resend: Resend) -> None:
        """Clears removed vectors off the disk where it can. It may clear others too, after `resend` for them."""

    def close(self) -> None:
        """Lets go of the index. Harmless if it is not open."""

    def drop(self) -> None:
        """Deletes the index, which is not open and may not exist."""


def wholes(packed: Sequence[bytes], width: int) -> Vectors:
    """`whole` of each, many times as fast as calling it for each."""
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
    scores = wholes(list(packed.values()), len(vector)) @ vector
    return [Match(keys[row], float(scores[row])) for row in np.argsort(-scores)[:limit]]


def best(matches: Iterable[Match], limit: int) -> list[int]:
    """The keys of the highest scores, best first."""
    return [match.key for match in sorted(matches, key=lambda match: (-match.score, match.key))[:limit]]
