"""A user's profile, and the app's own type for it. Each field's value is kept on the fact that gave it."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from factkeep.domain.inputs import Metadata
from factkeep.domain.results import Fact

if TYPE_CHECKING:
    from pydantic import BaseModel

_KEY = "profile_field"


@dataclass(frozen=True, slots=True)
class UserProfile:
    """Who the user is, as their current facts have it."""

    text: str
    """As a prompt has it."""
    facts: tuple[Fact, ...]
    data: Any
    """An instance of the app's pydantic model, or None if it gave none. A required field that is unknown is None."""
    sources: Mapping[str, tuple[Fact, ...]]
    """For each field that is filled, the facts behind it. `Memory.history` has their evidence and earlier values."""


class Field(NamedTuple):
    name: str
    value: Any


def with_field(metadata: Metadata, field: Field | None, text: str) -> Metadata:
    return {**metadata, _KEY: {"name": field.name, "value": field.value, "text": text}} if field else metadata


def field_of(text: str, metadata: Metadata) -> Field | None:
    """The field that a fact fills. A later version inherits metadata, so it counts only while the text is the same."""
    held = metadata.get(_KEY)
    return (
        Field(held["name"], held.get("value"))
        if isinstance(held, dict) and "name" in held and held.get("text") == text
        else None
    )


class ProfileSchema:
    def __init__(self, model: "type[BaseModel]") -> None:
        self._model = model
        self._schema = model.model_json_schema(by_alias=False)

    @property
    def description(self) -> str:
        return json.dumps(
            {key: self._schema[key] for key in ("properties", "$defs") if key in self._schema}, ensure_ascii=False
        )

    @property
    def topics(self) -> list[str]:
        """For each field, words by which to find its fact."""
        return [f"{name.replace('_', ' ')} {one.description or ''}" for name, one in self._model.model_fields.items()]

    def is_list(self, name: str) -> bool:
        schema = self._schema["properties"].get(name, {})
        return any(option.get("type") == "array" for option in schema.get("anyOf", [schema]))

    def field(self, name: str, value: Any) -> Field | None:
        """None unless the model has this field and accepts the value. A list's value is always a list."""
        readings = [value]
        with suppress(ValueError, TypeError):
            readings.append(json.loads(value))
        if self.is_list(name):
            readings = [one if isinstance(one, list) else [one] for one in reversed(readings)] + [[value]]
        fitting = (one for one in readings if value is not None and self._assign(self._empty(), name, one))
        return next((Field(name, one) for one in fitting), None)

    def filled(self, facts: Sequence[Fact]) -> tuple["BaseModel", dict[str, tuple[Fact, ...]]]:
        """The model with what the facts give, and the facts behind each field. Of two values, the later wins."""
        data, values, sources = self._empty(), dict[str, Any](), dict[str, tuple[Fact, ...]]()
        for fact in sorted(facts, key=lambda fact: fact.valid_from):
            if not (field := field_of(fact.text, fact.metadata)):
                continue
            name, value = field
            appends = self.is_list(name) and isinstance(value, list)
            earlier = values.get(name, []) if appends else None
            value = [*earlier, *(item for item in value if item not in earlier)] if earlier else value
            if self._assign(data, name, value):
                values[name], sources[name] = value, (*(sources.get(name, ()) if appends else ()), fact)
        return data, sources

    def _empty(self) -> "BaseModel":
        unknown: dict[str, Any] = {name: None for name, one in self._model.model_fields.items() if one.is_required()}
        return self._model.model_construct(**unknown)

    def _assign(self, data: "BaseModel", name: str, value: Any) -> bool:
        """The app may have changed its model since the value was stored, so one that does not fit is passed over."""
        with suppress(ValueError, TypeError):
            if name in self._model.model_fields:
                self._model.__pydantic_validator__.validate_assignment(data, name, value)
                return True
        return False
