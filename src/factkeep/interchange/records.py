"""What every format is read into, and the batches in which it is stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Self, TypeAlias, TypeVar

from factkeep.domain.inputs import Metadata
from factkeep.domain.items import Entity, Firmness, Link

T = TypeVar("T")

# A batch is one transaction, during which a running app's writes wait.
BATCH_RECORDS = 500
BATCH_CHARS = 1_000_000


@dataclass(frozen=True, slots=True)
class Said:
    """One message. Only the "user" origin can become a fact about the user."""

    id: str
    origin: Literal["user", "assistant", "document"]
    text: str
    at: datetime | None = None
    tainted: bool = False
    """It follows tool results or attachments, which may be speaking through it if it is a reply."""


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


def batches(things: Iterable[T], text_of: Callable[[T], str]) -> Iterator[list[T]]:
    batch, chars = [], 0
    for thing in things:
        batch.append(thing)
        chars += len(text_of(thing))
        if len(batch) == BATCH_RECORDS or chars >= BATCH_CHARS:
            yield batch
            batch, chars = [], 0
    if batch:
        yield batch
