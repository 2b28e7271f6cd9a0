"""What the formats share: reasons for skipping, lenient parsing, and finding the branch of a chat that was shown."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from factkeep.interchange.records import Skipped, SourceMessage

MALFORMED = "malformed records"
TOOLS = "tool calls and their results"
REASONING = "model reasoning"
HIDDEN = "system and hidden messages"
EMPTY = "messages with no text"
ABANDONED = "edited or regenerated messages"
UNKNOWN = "content of an unknown type"
ATTACHMENTS = "attachments"
NO_MESSAGES = "conversations with no messages"

CONVERSATIONS = ("", "conversations")
"""The keys under which a file may list its conversations."""

_DATETIME = TypeAdapter(datetime)


def parse_time(value: object) -> datetime | None:
    """Parses ISO 8601 or epoch seconds, as UTC unless it has a zone. A placeholder such as 0 gives None.

    A date in any other form raises `ValueError`. A skipped record can be imported later, but a wrong date would stay.
    """
    given = value.strip() if isinstance(value, str) else value
    try:
        when = _DATETIME.validate_python(given)
    except ValidationError:
        if given and isinstance(given, str):
            raise ValueError("not an ISO 8601 time") from None
        return None
    return when.replace(tzinfo=when.tzinfo or UTC) if 1970 < when.year < 9999 else None


Time = Annotated[datetime | None, BeforeValidator(parse_time)]
LowercaseStr = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class LenientModel(BaseModel):
    """A model of another product's data. Unknown fields are ignored, and a null counts as a missing field."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given

    @classmethod
    def of(cls, given: object, where: str) -> Self | Skipped:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            return Skipped(MALFORMED, f"{where} ({'.'.join(map(str, error.errors()[0]['loc'])) or 'not an object'})")


def id_for(*parts: str) -> str:
    """An id for something that has none, the same in every export that holds it."""
    return blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def passages(*texts: str, at: datetime | None = None) -> list[SourceMessage]:
    return [SourceMessage(id_for(text), "document", text, at) for text in texts if text.strip()]


def unread(name: str, key: str, value: object) -> Iterator[Skipped]:
    """Reports what a file holds under a key that its format lacks. A number, id or date only describes the file."""
    is_prose = isinstance(value, str) and " " in value.strip() and not key.endswith("_at")
    if is_prose or (isinstance(value, dict | list) and value):
        yield Skipped(UNKNOWN, f"{name}, {key:.80}")


def why_not_speech(role: str) -> str:
    """Why a message that is neither the user's nor the assistant's is skipped."""
    if role in ("tool", "function", "approval"):
        return TOOLS
    return HIDDEN if role in ("system", "developer", "summary") else "messages from an unknown kind of sender"


def branch(parents: Mapping[str, str | None], times: Mapping[str, datetime | None], current: str | None) -> list[str]:
    """The ids from the root to `current` or, if that names nothing, to the newest leaf."""
    if current not in parents:
        inner = set(parents.values())
        leaves = [id for id in parents if id not in inner] or list(parents)
        # If several leaves have the same time, or none, the last in the file wins.
        current = max(reversed(leaves), key=lambda id: _seconds(id, parents, times), default=None)
    return list(_ancestry(current, parents))[::-1]


def _seconds(leaf: str, parents: Mapping[str, str | None], times: Mapping[str, datetime | None]) -> float:
    when = times.get(leaf) or times.get(parents[leaf] or "")
    return when.timestamp() if when else 0


def _ancestry(id: str | None, parents: Mapping[str, str | None]) -> Iterator[str]:
    seen = set()
    while id is not None and id in parents and id not in seen:
        seen.add(id)
        yield id
        id = parents[id]
