"""What a vector store must do. The indexer sees to it that there is one writer at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from factkeep.domain.errors import StorageError
from factkeep.models.embedder import Vectors


class IndexLostError(StorageError):
    """The index is missing or damaged. Waiting will not help, and a rebuild will."""


class Entry(NamedTuple):
    """What the index should hold for one item: a unit vector, or nothing."""

    owner: int
    key: int
    vector: Vectors | None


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

    folder: Path | None
    """Where it lives, if that is on this machine's disk."""

    def open(self, *, create: bool) -> bool:
        """Connects, and with `create` starts it empty. False if another process has it to itself."""

    def write(self, entries: Sequence[Entry]) -> None:
        """Applies any number of entries for distinct items. Applying them again changes nothing."""

    def purge(self, owner: int) -> None:
        """Removes all of an owner's vectors."""

    def nearest(self, partition: Partition, vector: Vectors, limit: int) -> list[Match]:
        """The owner's closest items to a unit vector, best first. Safe beside a write."""

    def tend(self, written: Sequence[Partition]) -> None:
        """Does whatever upkeep has become due through writes to these partitions."""

    def compact(self) -> bool:
        """Clears removed vectors off the disk where it can. False if a new generation is the way to do it."""

    def close(self) -> None:
        """Lets go of the index. Harmless if it is not open."""

    def drop(self) -> None:
        """Deletes the index, which is not open and may not exist."""
