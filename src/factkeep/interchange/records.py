"""What every format is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Self, TypeAlias

from factkeep.domain.inputs import Metadata
from factkeep.domain.items import Entity, Firmness, Link


@dataclass(frozen=True, slots=True)
class Said:
    """One message. Only the "user" origin can become a fact about the user."""

    id: str
    origin: Literal["user", "assistant", "document"]
    text: str
    at: datetime | None = None
    tainted: bool = False
    """A reply that was written after reading tool results or attachments."""


@dataclass(frozen=True, slots=True)
class Chat:
    thread_id: str
    messages: Sequence[Said]
    title: str | None = None
    at: datetime | None = None
    live: bool = False
    """The thread can go on in a checkpointer, so it needs an owner."""


@dataclass(frozen=True, slots=True)
class Statement:
    """A ready-made fact."""

    text: str
    where: str
    at: datetime | None = None
    expires: datetime | None = None
    author: str = "user"
    firmness: Firmness = "mentioned"
    """A model wrote it down, so whatever the user says later weighs at least as much."""
    agent_id: str | None = None
    metadata: Metadata = field(default_factory=dict)
    entities: tuple[Entity, ...] = ()
    links: tuple[Link, ...] = ()
    replaces: Sequence["Statement"] = ()
    """Earlier wordings, which are kept as its history."""

    @classmethod
    def relating(cls, link: Link, where: str) -> Self:
        """The fact that a bare relation states: "Noor works at Lumen"."""
        relation = link.relation.replace("_", " ")
        entities = (Entity(link.subject), Entity(link.object))
        return cls(f"{link.subject} {relation} {link.object}", where, entities=entities, links=(link,))


@dataclass(frozen=True, slots=True)
class Page:
    """A note, or under `system/` a block."""

    path: str
    text: str
    """The whole file, front matter included."""
    at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Skipped:
    why: str
    """The same words for all of one kind, so that they can be counted."""
    where: str


@dataclass(frozen=True, slots=True)
class Caveat:
    """Something to know about the source as a whole."""

    text: str


Record: TypeAlias = Chat | Statement | Page | Skipped | Caveat
