"""What `memory.audit.explain` returns."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

GivenKind: TypeAlias = Literal["fact", "message", "passage", "note", "block"]
GivenState: TypeAlias = Literal["current", "changed", "ended", "gone", "no_access"]


@dataclass(frozen=True, slots=True)
class Given:
    """One thing that memory gave the model."""

    via: str
    """The part of the prompt, which is "profile", "recalled", "blocks" or "vault", or else the name of a tool."""
    kind: GivenKind
    state: GivenState
    """What has become of it. "ended" is no longer true, or a deleted note. "gone" was forgotten, erased or removed.
    "no_access" is in a space that the user may no longer read. The last two have no text and no source."""
    text: str = ""
    """The words that were given. A message keeps only its latest wording, so for an edited one this is empty."""
    now: str = ""
    """What a fact or a message that has changed says today."""
    id: str | None = None
    """For `get`, `update` and `forget`. A note's passage has one for as long as it is unchanged."""
    path: str | None = None
    """For a note or a block, where it is today. For a passage, the file that it was read from."""
    space: str | None = None
    author: str | None = None
    at: datetime | None = None
    thread_id: str | None = None
    """The conversation that it came from."""
    pinned: bool = False
    """The fact was pinned or a standing instruction, and so was given whatever the message."""
    earlier: bool = False
    """A tool gave it in an earlier turn, and the model could still see that."""


@dataclass(frozen=True, slots=True)
class Explanation:
    """A reply, the message that it answered, and all that memory gave the model for it."""

    id: str
    text: str
    at: datetime
    question: str
    """Empty if there was none, or it has been forgotten."""
    question_id: str | None
    thread_id: str | None
    agent_id: str | None
    project_id: str | None
    given: tuple[Given, ...]
    complete: bool
    """False for a reply that was stored with no full record, such as an imported one. `given` then has at most the
    user's own recalled items, each one whole."""
