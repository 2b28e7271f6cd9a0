"""The contract between an extractor and the storage: an extractor reads a batch and only proposes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from factkeep.domain.items import Entity, FactKind, Firmness, Link, Message
from factkeep.domain.profile import Field
from factkeep.domain.results import Fact


class Quote(NamedTuple):
    """Words from `message.visible`, by the message's key. With no `text`, the whole message."""

    message: int
    text: str | None = None


@dataclass(frozen=True, slots=True)
class Proposal:
    """A change that an extractor asks for. It may be refused, or held for review."""

    action: Literal["add", "update", "retire", "forget", "fiction"]
    """The last two store nothing. One forgets the quoted words and any target; one keeps them out of recall."""
    text: str = ""
    quotes: tuple[Quote, ...] = ()
    """Every quote must be in its message, and one must be from the batch's new messages."""
    target: str | None = None
    """For update, retire and forget: the id of a fact that `Batch.related` returned."""
    reason: str = ""
    firmness: Firmness = "stated"
    kind: FactKind = "semantic"
    category: str | None = None
    general: bool = False
    """About the person, and so true in every project and for every agent."""
    at: datetime | None = None
    """When it became true, if that is not when it was said."""
    expires: datetime | None = None
    """When a passing state ends."""
    entities: tuple[Entity, ...] = ()
    links: tuple[Link, ...] = ()
    follows: "Proposal | None" = None
    """For update and retire, in place of `target`: an earlier proposal of this extraction, whose fact has no id yet."""
    field: Field | None = None
    """The field of the app's typed profile that it fills."""
    correction: bool = False
    """The user says outright that the target is wrong or over."""
    sensitive: bool = False
    """It needs the approval of a user whose consent policy is `ask_sensitive`."""


@dataclass(frozen=True, slots=True)
class Batch:
    """Some turns of one thread, in order."""

    messages: Sequence[Message]
    """The user's and the assistant's messages that have not been extracted yet."""
    earlier: Sequence[Message]
    """What was said just before them, to make sense of the first."""
    related: Callable[[str, int], Sequence[Fact]]
    """Given a text and a limit, the current facts in this scope that are nearest to it."""
    tool_results: Sequence[Message] = ()
    """What tools returned during these turns. Keys give the order among `messages`."""


@dataclass(frozen=True, slots=True)
class Extraction:
    """What an extractor made of a batch, and what that cost."""

    proposals: Sequence[Proposal] = ()
    malformed: int = 0
    """Entries in the model's reply that could not be read as proposals."""
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def with_cost_of(self, other: "Extraction") -> "Extraction":
        return replace(
            self,
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
        )


@runtime_checkable
class Extractor(Protocol):
    """Turns messages into proposals. It may be called from several threads at once."""

    @property
    def name(self) -> str:
        """Queued work waits for a process whose extractor has the same name."""

    def extract(self, batch: Batch) -> Extraction:
        """Raises on failure, so that the batch is kept. No proposals means that nothing was worth keeping."""
