"""The records that every source format is read into, and the batches in which they are stored."""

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
class SourceMessage:
    """One message. Only the "user" origin can become a fact about the user."""

    id: str
    origin: Literal["user", "assistant", "document"]
    text: str
    at: datetime | None = None
    tainted: bool = False
    """It comes after a tool result or an attachment, so a reply may be repeating untrusted text."""


@dataclass(frozen=True, slots=True)
class SourceThread:
    thread_id: str
    messages: Sequence[SourceMessage]
    title: str | None = None
    at: datetime | None = None
    live: bool = False
    """The thread is in a checkpointer and can be continued, so it needs an owner."""


@dataclass(frozen=True, slots=True)
class SourceFact:
    """A fact that the source has already extracted. `where` is its position in the source, for the report."""

    text: str
    where: str
    at: datetime | None = None
    expires: datetime | None = None
    author: str = "user"
    firmness: Firmness = "mentioned"
    """Another product's model wrote it, so by default it is weaker than what the user states outright."""
    agent_id: str | None = None
    metadata: Metadata = field(default_factory=dict)
    entities: tuple[Entity, ...] = ()
    links: tuple[Link, ...] = ()
    replaces: Sequence["SourceFact"] = ()
    """Earlier wordings, which are kept as its history."""

    @classmethod
    def relating(cls, link: Link, where: str) -> Self:
        """The fact that a bare relation states: "Noor works at Lumen"."""
        relation = link.relation.replace("_", " ")
        entities = (Entity(link.subject), Entity(link.object))
        return cls(f"{link.subject} {relation} {link.object}", where, entities=entities, links=(link,))


@dataclass(frozen=True, slots=True)
class SourceNote:
    """A note, or under `system/` a block."""

    path: str
    text: str
    """The whole file, front matter included."""
    at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Skipped:
    why: str
    """The reason, which is worded the same for every record of its kind, so that they can be counted."""
    where: str


@dataclass(frozen=True, slots=True)
class Caveat:
    """A warning about the source as a whole."""

    text: str


@dataclass(frozen=True, slots=True)
class FileRead:
    """The records that follow are this file's."""

    name: str


Record: TypeAlias = SourceThread | SourceFact | SourceNote | Skipped | Caveat | FileRead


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
