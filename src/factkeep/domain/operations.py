"""What `memory.operator` returns."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from factkeep.domain.items import Consent


@dataclass(frozen=True, slots=True)
class UserSummary:
    """One user in the operator's list. It holds nothing that they said."""

    user_id: str
    facts: int
    messages: int
    last_active: datetime | None
    """The date of their latest message or fact."""
    failed: int
    """Jobs whose last attempt failed."""
    consent: Consent


@dataclass(frozen=True, slots=True)
class FailedJobs:
    """The jobs of one kind that have failed for one user, or for one shared space."""

    user_id: str | None
    space: str | None
    kind: Literal["extract", "embed"]
    count: int
    attempts: int
    """The most that any of them has had."""
    error: str
    """The latest one. A provider's message may quote what it was sent."""
    next_retry: datetime


@dataclass(frozen=True, slots=True)
class Retried:
    jobs: int
    """How many failed jobs were made due."""
    failed: int
    """How many of them have not succeeded yet."""


@dataclass(frozen=True, slots=True)
class Usage:
    """What a user's extraction and consolidation have cost, in model calls and tokens."""

    user_id: str
    calls: int
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, slots=True)
class Health:
    ready: bool
    """The ledger answers. That is enough to save and recall, so nothing else counts against it."""
    problems: dict[str, str]
    """What is wrong, by part: "ledger", "embedder", "index" or "jobs"."""


@dataclass(frozen=True, slots=True)
class ApiKey:
    """A user's stored key, without its secret."""

    id: str
    user_id: str
    name: str | None
    created_at: datetime


@dataclass(frozen=True, slots=True)
class NewApiKey(ApiKey):
    key: str
    """What the client sends. Only its hash is stored, so it cannot be shown again."""
