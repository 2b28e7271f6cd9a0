"""Puts memory's text in the model's prompt, and nowhere else."""

from collections.abc import Sequence
from typing import Any, TypeVar

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AnyMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.tools import BaseTool

from factkeep.graph.thinking import without_stale_thinking

AMessage = TypeVar("AMessage", bound=BaseMessage)

MEMORY_MESSAGE_ID = "factkeep-memory"
"""The id of a message that holds only memory's text."""

_MARKER = "cache_control"
_MOST_MARKERS = 4


def build_prompt(
    request: ModelRequest[Any],
    stable: Sequence[str],
    messages: Sequence[AnyMessage],
    passing: Sequence[str],
    *,
    mark_cache: bool,
    apart: bool = False,
) -> ModelRequest[Any]:
    """The request with `stable` after its instructions, and `passing` at the head of the user's latest message.

    All that comes before that stays the same from turn to turn, so provider caches keep hitting. A message of its
    own would not do: Anthropic refuses a late system message, and many open models two user messages in a row.

    With `apart`, all of the text does go in one message, before the user's latest. That is for a node that knows
    nothing of memory, and may look for a system message or take the last message as a query.
    """
    system, messages = request.system_message, list(messages)
    if apart:
        stable, passing = (), [*stable, *passing]
    if text := "\n\n".join(filter(None, stable)):
        system = _joined(system, "", text) if system else SystemMessage(text)
    latest = next((i for i in reversed(range(len(messages))) if isinstance(messages[i], HumanMessage)), None)
    if text := "\n".join(filter(None, passing)):
        if latest is None or apart:
            recalled = HumanMessage(text, id=MEMORY_MESSAGE_ID)
            messages.insert(len(messages) if latest is None else latest, recalled)
        else:
            messages[latest] = _joined(messages[latest], text, "")
    # Anthropic caches up to a marker, and its automatic one falls after text that the next turn will not have.
    if mark_cache and latest and (marker := _marker(request)):
        messages[latest - 1] = _marked(messages[latest - 1], marker)
    return without_stale_thinking(request.override(system_message=system, messages=messages))


def _joined(message: AMessage, before: str, after: str) -> AMessage:
    content: str | list[Any]
    if isinstance(message.content, str):
        content = "\n\n".join(filter(None, (before, message.content, after)))
    else:
        first, last = ([{"type": "text", "text": text}] if text else [] for text in (before, after))
        content = [*first, *message.content, *last]
    return message.model_copy(update={"content": content})


def _marker(request: ModelRequest[Any]) -> object:
    """The cache marker for the end of the history, or None if the request has no place for one."""
    if getattr(request.model, "_llm_type", None) != "anthropic-chat" and _MARKER not in request.model_settings:
        return None
    contents = (message.content for message in (request.system_message, *request.messages) if message)
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    tools = [tool.extras if isinstance(tool, BaseTool) else tool for tool in request.tools]
    placed = sum(isinstance(part, dict) and _MARKER in part for part in (*blocks, *tools))
    # A one-hour marker may not follow a five-minute one, so ours is like the automatic one, which comes last.
    if automatic := request.model_settings.get(_MARKER) or getattr(request.model, "model_kwargs", {}).get(_MARKER):
        return automatic if placed + 2 <= _MOST_MARKERS else None
    # A Deep Agent with a memory of its own places all four after this has run.
    return None if placed or "memory_contents" in request.state else {"type": "ephemeral"}


def _marked(message: AMessage, marker: object) -> AMessage:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    last = {"type": "text", "text": blocks[-1]} if blocks and isinstance(blocks[-1], str) else blocks and blocks[-1]
    if not isinstance(last, dict) or not last.get("text", "").strip():
        return message
    return message.model_copy(update={"content": [*blocks[:-1], {**last, _MARKER: marker}]})


def refuses_cache_markers(error: Exception) -> bool:
    """Whether the provider found the markers too many or out of order, as a later middleware can make them."""
    return getattr(error, "status_code", None) == 400 and _MARKER in str(error)
