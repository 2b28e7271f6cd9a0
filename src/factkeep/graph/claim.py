"""What the outermost graph hands down in the config, to its nodes and to every agent that they start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from langchain_core.messages import AnyMessage

from factkeep.domain.scope import Scope
from factkeep.graph.record import TurnRecord

# With the underscores, savers do not copy these into a checkpoint's metadata.
CLAIM_KEY = "__factkeep_claim"
TURN_KEY = "__factkeep_turn"


@dataclass(frozen=True, slots=True)
class Claim:
    """Says that the graph has made sure of the thread's owner. JSON cannot forge it."""

    memory: int
    scope: Scope | None
    """None if the run resumes, and names nobody."""
    thread_id: str | None
    rewinds: bool = field(default=False, compare=False)
    """The run names the checkpoint that it starts from. Nodes are not told that."""
    said: Sequence[str] = field(default=(), compare=False)
    """Digests of the texts in the run's input."""


class EnclosingTurn(Protocol):
    """The turn of a graph that has the memory nodes, as the agents inside it see it."""

    state: dict[str, Any]
    """The `memory_*` keys of that graph's state."""

    def attach(self, configurable: Mapping[str, Any]) -> None:
        """Shows it a task's config, through which it can read its graph's state if the task is that graph's own."""

    def user_messages(self) -> list[AnyMessage]:
        """The messages that the user wrote."""

    def state_for(self, messages: Sequence[AnyMessage]) -> dict[str, Any]:
        """A state with these messages, which a node has or has made, and with memory's keys."""

    def admit(self) -> str:
        """Saves the user's message, which a model is about to read. Returns what to tell of a request to forget."""

    def add_sources(self, ids: Sequence[str], record: TurnRecord) -> None:
        """Notes what memory gave an agent, since the turn's replies may draw on it."""


def claim_of(configurable: Mapping[str, Any]) -> Claim | None:
    claim = configurable.get(CLAIM_KEY)
    return claim if isinstance(claim, Claim) else None


def enclosing_turn(configurable: Mapping[str, Any]) -> EnclosingTurn | None:
    turn = configurable.get(TURN_KEY)
    return turn if hasattr(turn, "admit") else None
