"""What tools and a response format cost in a prompt."""

from collections.abc import Sequence
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter

from factkeep.paging.tokens import json_cost

_MOST_KNOWN = 4096
# Making a schema takes a millisecond, and there are many to count for every model call.
_known: dict[object, int] = {}


def schemas_cost(tools: Sequence[BaseTool | dict[str, Any]], response_format: object) -> int:
    if len(_known) > _MOST_KNOWN:
        _known.clear()
    schema = getattr(response_format, "schema", None)
    return sum(map(_cost, [*tools, *([schema] if schema else [])]))


def _cost(thing: Any) -> int:
    if isinstance(thing, dict):
        return json_cost(thing)
    is_tool = isinstance(thing, BaseTool)
    key = (thing.name, thing.description, id(thing.args_schema)) if is_tool else thing
    if (tokens := _known.get(key)) is None:
        tokens = _known[key] = json_cost(convert_to_openai_tool(thing) if is_tool else TypeAdapter(thing).json_schema())
    return tokens
