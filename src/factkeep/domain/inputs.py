"""Checks on what callers hand in, and the limits past which it is refused."""

import math
import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time
from typing import Any, TypeAlias
from uuid import UUID

import orjson

from factkeep.domain.errors import InvalidInputError

MAX_TEXT_CHARS = 1_000_000
MAX_ID_CHARS = 512
MAX_METADATA_BYTES = 65_536
MAX_METADATA_DEPTH = 16

Metadata: TypeAlias = Mapping[str, Any]
When: TypeAlias = datetime | date | str

# No database or JSON encoder takes NUL or half of a surrogate pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with the step's name, how much of it is done, and how much there is."""


def clean_text(text: object, name: str = "text") -> str:
    return storable(text, name).strip()


def storable(text: object, name: str = "text") -> str:
    """`text` with each unstorable character replaced by a space."""
    if not isinstance(text, str):
        raise InvalidInputError(f"{name} must be a string, not {type(text).__name__}.")
    if len(text) > MAX_TEXT_CHARS:
        raise InvalidInputError(
            f"{name} has {len(text):,} characters and the limit is {MAX_TEXT_CHARS:,}. Split it into parts."
        )
    return _UNSTORABLE.sub(" ", text)


def fact_text(text: object) -> str:
    """The text of a fact."""
    if not (cleaned := clean_text(text)):
        raise InvalidInputError("A fact needs some text. To remove one, use forget().")
    return cleaned


def checked_id(value: object, name: str) -> str:
    """An id exactly as given. Ids are never repaired, since two different ones could become one."""
    if not isinstance(value, str) or not value.strip():
        raise InvalidInputError(f"{name} must be a non-empty string, not {value!r:.60}.")
    if len(value) > MAX_ID_CHARS:
        raise InvalidInputError(f"{name} is longer than {MAX_ID_CHARS} characters. Use a shorter id.")
    if _UNSTORABLE.search(value):
        raise InvalidInputError(f"{name} holds a NUL or an unpaired surrogate: {value!r:.60}. Remove it.")
    return value


def checked_thread_id(thread_id: object) -> str:
    """A thread's id as LangGraph's checkpointers store it, which take a UUID or a number too."""
    return checked_id(str(thread_id) if isinstance(thread_id, UUID | int) else thread_id, "thread_id")


def checked_count(value: object, name: str) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not 0 <= value < 2**63:
        raise InvalidInputError(f"{name} must be a whole number of 0 or more, not {value!r:.60}.")
    return value


def clean_metadata(metadata: object) -> Metadata:
    """A copy of `metadata` as it will read back from storage: dates and UUIDs become strings."""
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise InvalidInputError(f"metadata must be a dict, not {type(metadata).__name__}.")
    try:
        encoded = orjson.dumps(_plain(metadata, MAX_METADATA_DEPTH), option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError as error:
        raise InvalidInputError(f"metadata must be JSON with string keys: {error}.") from error
    if len(encoded) > MAX_METADATA_BYTES:
        raise InvalidInputError(f"metadata is over {MAX_METADATA_BYTES:,} bytes. Put long content in text.")
    copy: Metadata = orjson.loads(encoded)
    return copy


def _plain(value: object, depth: int) -> object:
    if depth < 0:
        raise InvalidInputError(f"metadata is nested more than {MAX_METADATA_DEPTH} deep. Flatten it.")
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidInputError(f"metadata holds {value}, which JSON cannot store. Use None.")
    if isinstance(value, Mapping):
        return {key: _plain(inner, depth - 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, depth - 1) for inner in value]
    return value


def to_datetime(value: When | None, name: str, *, end_of_day: bool = False) -> datetime | None:
    """An aware datetime. A time with no zone is local, as it is everywhere in Python.

    A bare date is the start of that day, or its last instant with `end_of_day`.
    """
    if value is None:
        return None
    try:
        if isinstance(value, str):
            text = value.strip().upper()
            value = date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
        if not isinstance(value, datetime):
            value = datetime.combine(value, time.max if end_of_day else time.min)
        aware = value if value.tzinfo else value.astimezone()
        aware.astimezone(UTC)
    except (TypeError, ValueError, OverflowError, OSError) as error:
        raise InvalidInputError(
            f"{name} must be a datetime, a date or an ISO 8601 string such as '2025-03-01', not {value!r:.60}."
        ) from error
    return aware


def no_progress(step: str, done: int, total: int) -> None:
    """The `Progress` of a task that nobody watches."""
