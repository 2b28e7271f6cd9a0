"""A tool, apart from whatever runs it."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Concatenate, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from factkeep.domain.errors import FactkeepError, NotFoundError
from factkeep.domain.references import Reference
from factkeep.domain.results import Hit
from factkeep.domain.scope import Scope
from factkeep.facts.support import ConversationText
from factkeep.memory import Memory

PAGE_TOKENS = 4000


@dataclass(frozen=True)
class ToolContext:
    """Whom a tool acts for, and what was said before it was called. With no conversation, only the first two."""

    memory: Memory
    scope: Scope
    thread_id: str | None = None
    conversation: ConversationText | None = None
    """Given only if the model has read untrusted text in the conversation, and then changes are checked against it."""
    latest: str = ""
    """The user's own words in this turn."""
    private: bool = False
    space: str | None = None
    """A shared space whose blocks are in the prompt beside the user's own."""
    confirm: Callable[[str, str], None] | None = None
    """For where no conversation can be checked, as over MCP. It gets the old and the new text before an instruction
    changes or anything is deleted for good, and raises unless the user agrees."""
    room: int = PAGE_TOKENS
    """The most tokens that a result may take."""
    question_id: str | None = None
    """The id of the message that is being answered."""
    read_message: Callable[[str], str | None] = lambda _: None
    """The whole text of one of the thread's messages, by id."""
    given: list[Reference] = field(default_factory=list)
    """A tool adds here what of memory its result shows, for the reply's record. `Tool.run` fills in `via`."""

    @property
    def ids(self) -> dict[str, Any]:
        """The scope, as the arguments of a call on `Memory`."""
        return {**self.scope.ids, "space": self.scope.space}


def hit_anywhere(memory: Memory, scope: Scope, id: str) -> Hit:
    """The whole of what a search has found, which may be in any space that the user has joined."""
    for space in [scope.space] if scope.space else [None, *memory.spaces.joined(user_id=scope.user_id)]:
        with suppress(NotFoundError):
            return replace(memory.get(id, **scope.ids, space=space), space=space)
    raise NotFoundError("memory", id)


class Result(NamedTuple):
    text: str
    failed: bool = False
    given: tuple[Reference, ...] = ()


@dataclass(frozen=True)
class Tool:
    """A function that takes a `ToolContext` and then the model's arguments. Its docstring is the description."""

    function: Callable[Concatenate[ToolContext, ...], str]
    read_only: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or "").split())

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the arguments, without the titles and defaults that every prompt would pay for."""
        full = self._arguments.model_json_schema()
        properties = {
            name: {key: value for key, value in one.items() if key not in ("title", "default")}
            for name, one in full["properties"].items()
        }
        required = {"required": full["required"]} if "required" in full else {}
        return {"type": "object", "properties": properties, **required}

    def run(self, context: ToolContext, arguments: Mapping[str, Any]) -> Result:
        """Blocks. A mistake comes back as text that the model can act on. Arguments that it made up are ignored."""
        try:
            given = self._arguments.model_validate({k: v for k, v in arguments.items() if v is not None})
        except ValidationError as error:
            problems = "; ".join(f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
            return Result(f"Correct the arguments. {problems}.", failed=True)
        context = replace(context, given=[])
        try:
            text = self.function(context, **dict(given))
            return Result(text, given=tuple(reference._replace(via=self.name) for reference in context.given))
        except NotFoundError as error:
            # Its own advice is for the app, which can choose the scope.
            return Result("No {} {!r}. Search for it, and copy the id or name.".format(*error.args), failed=True)
        except FactkeepError as error:
            return Result(str(error), failed=True)

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        _, *parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        return create_model(self.name, __config__=ConfigDict(coerce_numbers_to_str=True), **fields)
