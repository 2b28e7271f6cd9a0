"""Whose memory a call may touch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from factkeep.domain.inputs import checked_id


class Place(NamedTuple):
    """Where in an owner's memory something lives. With neither id it is general."""

    agent_id: str | None = None
    project_id: str | None = None

    def sees(self, other: "Place") -> bool:
        """Whether a read from here reaches what lives at `other`: its own and general, never a sibling's."""
        if self == GENERAL or other == GENERAL:
            return True
        shared = [mine == theirs for mine, theirs in zip(self, other, strict=True) if mine and theirs]
        return bool(shared) and all(shared)


GENERAL = Place()
SPACE_MARK = "\x00"
"""Opens the ledger's name for a shared space. No user id can hold it."""
LOCAL_USER = "local"
"""Who is talking in the CLI and the dev app when nobody is named."""
OPERATOR = "an operator"
"""Who did it, in the audit trail, when it was done through `memory.operator`."""


@dataclass(frozen=True, slots=True)
class Scope:
    """A user, and optionally one of their agents and projects. Every read and write names one."""

    user_id: str
    agent_id: str | None = None
    project_id: str | None = None
    space: str | None = None
    """A shared space that the user acts in, in place of their own memory."""

    def __post_init__(self) -> None:
        checked_id(self.user_id, "user_id")
        for name, value in (*self.place._asdict().items(), ("space", self.space)):
            if value is not None:
                checked_id(value, name)

    @property
    def owner(self) -> str:
        """The ledger's name for whoever owns this memory."""
        return self.user_id if self.space is None else SPACE_MARK + self.space

    @property
    def ids(self) -> dict[str, Any]:
        """The user, agent and project, as keywords for `Memory`'s calls."""
        return {"user_id": self.user_id, **self.place._asdict()}

    @property
    def place(self) -> Place:
        return Place(self.agent_id, self.project_id)
