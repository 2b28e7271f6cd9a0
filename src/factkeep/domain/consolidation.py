"""What `memory.consolidate` takes by default, and what it returns."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

MAX_TOKENS = 50_000
ARCHIVE_AFTER_DAYS = 180

Action: TypeAlias = Literal["reextracted", "merged", "superseded", "disputed", "summarised", "archived"]


@dataclass(frozen=True, slots=True)
class ConsolidationChange:
    """One change. `before` and `after` are the texts of the facts that went into it and came out."""

    user_id: str
    action: Action
    before: tuple[str, ...]
    after: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Consolidation:
    """What a run changed or, in a dry run, would have."""

    changes: tuple[ConsolidationChange, ...]
    dry_run: bool
    calls: int
    tokens: int
    refused: int
    """Proposals of the model's that were malformed or that failed a check."""
    finished: bool
    """False if the token cap left work for the next run."""
