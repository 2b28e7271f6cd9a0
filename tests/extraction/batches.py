"""Batches, stored facts and model replies for the extractors' tests."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from factkeep.domain.items import Message, Owner, Version
from factkeep.domain.proposals import Batch
from factkeep.domain.results import Fact

# For a test's child process, which imports this module too.
ROOT = Path(__file__).parents[2]
FRIDAY = datetime(2022, 6, 10, 9, tzinfo=UTC)
_OWNER = Owner(key=0xABCDEF, version=1, indexed=1, size=1, now=FRIDAY, embedder=1)


def batch(
    *said: str | tuple[str, str],
    earlier: Sequence[str | tuple[str, str]] = (),
    known: Sequence[Fact] = (),
    at: datetime = FRIDAY,
) -> Batch:
    """A string is the user's and a pair is (origin, text). Keys count from 1, and a minute passes with each."""
    pairs = [("user", one) if isinstance(one, str) else one for one in (*earlier, *said)]
    messages = [
        Message(key, text, at + timedelta(minutes=key - 1), origin, f"m{key}", "thread")
        for key, (origin, text) in enumerate(pairs, 1)
    ]
    return Batch(messages[len(earlier) :], messages[: len(earlier)], lambda _, limit: known[:limit])


def fact(text: str, key: int = 900, **fields: object) -> Fact:
    since = FRIDAY - timedelta(days=100)
    return Fact.of(Version(key, key, text, since, since, **fields), _OWNER)


def reply(*entries: object) -> str:
    return json.dumps({"facts": entries})


def mem0_reply(*texts: str, by: str = "user") -> str:
    return json.dumps({"memory": [{"id": str(n), "text": t, "attributed_to": by} for n, t in enumerate(texts)]})
