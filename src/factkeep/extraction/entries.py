"""One entry of a model's reply, as outside data.

What an entry does, and on what evidence, must be readable. A detail that is not falls back to its default.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    OnErrorOmit,
    ValidationError,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticUseDefault

from factkeep.domain.errors import ExtractionError
from factkeep.domain.inputs import clean_text
from factkeep.domain.items import FactKind

_T = TypeVar("_T")
_SYNONYMS = {"create": "add", "replace": "update", "delete": "retire", "remove": "retire", "none": "nothing"}


def _or_default(value: object, validate: Any) -> object:
    try:
        return validate(value)
    except ValidationError:
        raise PydanticUseDefault from None


def _word(value: object) -> object:
    return _SYNONYMS.get(word := value.strip().lower(), word) if isinstance(value, str) else value


def _each(field: str) -> BeforeValidator:
    """Reads a lone item as a list of one, and a bare string as an object with that one field."""

    def listed(value: object) -> list[object]:
        items = value if isinstance(value, list) else [value]
        return [{field: item} if isinstance(item, str) else item for item in items]

    return BeforeValidator(listed)


_Detail = Annotated[_T, WrapValidator(_or_default)]
_Word = Annotated[_T, BeforeValidator(_word)]
_Text = Annotated[str, BeforeValidator(lambda value: clean_text(str(value) if type(value) is int else value))]
_Words = Annotated[_Text, Field(min_length=1)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: object) -> object:
        return {key: inner for key, inner in value.items() if inner is not None} if isinstance(value, dict) else value


class Quoted(_Record):
    text: _Words = Field(validation_alias=AliasChoices("text", "quote"))
    message: _Detail[int | None] = None


class Named(_Record):
    name: _Words
    type: _Detail[_Words | None] = None
    aliases: _Detail[list[OnErrorOmit[_Words]]] = []


class Linked(_Record):
    subject: _Words
    relation: _Words
    object: _Words

    @model_validator(mode="before")
    @classmethod
    def _from_triple(cls, value: Any) -> Any:
        return dict(zip(cls.model_fields, value, strict=True)) if isinstance(value, list) else value


class Entry(_Record):
    action: _Word[Literal["add", "update", "retire", "repeat", "nothing"]] = Field(
        "add", validation_alias=AliasChoices("action", "op", "operation", "event")
    )
    id: _Detail[_Text] = ""
    target: _Text = ""
    text: _Text = Field("", validation_alias=AliasChoices("text", "fact", "memory"))
    quotes: Annotated[list[Quoted], _each("text")] = Field(
        [], validation_alias=AliasChoices("quotes", "quote", "evidence")
    )
    message: _Detail[int | None] = None
    """The number of the message, for quotes that have none of their own."""
    firmness: _Detail[_Word[Literal["stated", "mentioned", "tentative", "inferred"]]] = "stated"
    kind: _Detail[_Word[FactKind]] = "semantic"
    general: _Detail[bool] = False
    category: _Detail[_Text] = ""
    at: _Detail[_Text] = ""
    expires: _Detail[_Text] = ""
    entities: Annotated[list[OnErrorOmit[Named]], _each("name")] = []
    links: _Detail[list[OnErrorOmit[Linked]]] = []
    reason: _Detail[_Text] = ""
    attributed_to: _Detail[_Word[Literal["user", "assistant"]]] = "user"
    """Whose words mem0 drew it from."""


def readable(entries: Sequence[object]) -> list[Entry]:
    """The entries that can be read, in order. It is a failure if there are some, and none can."""
    read = [entry for entry in map(_read, entries) if entry is not None]
    if entries and not read:
        raise ExtractionError("No entry in the extraction model's reply could be read. Use a more capable model.")
    return read


def _read(value: object) -> Entry | None:
    try:
        entry = Entry.model_validate(value)
    except ValidationError:
        return None
    return entry if entry.text or entry.target or entry.action != "add" else None
