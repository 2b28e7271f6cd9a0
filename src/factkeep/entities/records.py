"""What `memory.entities` returns."""

from dataclasses import dataclass
from datetime import datetime

from factkeep.domain.results import Fact


@dataclass(frozen=True, slots=True)
class Node:
    """A person, place or thing, under all of its names."""

    name: str
    type: str | None
    aliases: tuple[str, ...]
    fact_count: int


@dataclass(frozen=True, slots=True)
class Edge:
    """One relation between two entities, however many facts state it. Its ends are the `name` of a `Node`."""

    subject: str
    relation: str
    object: str
    fact_ids: tuple[str, ...]
    source_ids: tuple[str, ...]
    """The caller's ids of the messages behind those facts."""
    valid_from: datetime
    valid_to: datetime | None


@dataclass(frozen=True, slots=True)
class Profile:
    """An entity with all that is known of it."""

    name: str
    type: str | None
    aliases: tuple[str, ...]
    facts: tuple[Fact, ...]
    edges: tuple[Edge, ...]


@dataclass(frozen=True, slots=True)
class EntityGraph:
    """A part of the graph that is small enough to draw."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    total: int
    """How many entities the whole graph has."""
