"""Puts recalled text in the model's prompt, and nowhere else."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable
from typing import Any, cast

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AnyMessage, HumanMessage
from langgraph.types import Command

from factkeep.nodes.state import MemoryState
from factkeep.nodes.steps import Steps


class RecallMiddleware(AgentMiddleware[MemoryState, Any]):
    state_schema = MemoryState

    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        state = cast(MemoryState, request.state)
        if (text := self._steps.held(state)) is not None:
            return handler(_with_recalled(request, text))
        text, update = self._steps.recall(state, request.runtime)
        return ExtendedModelResponse(handler(_with_recalled(request, text)), Command(update=update))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        state = cast(MemoryState, request.state)
        if (text := self._steps.held(state)) is not None:
            return await handler(_with_recalled(request, text))
        text, update = await to_thread(self._steps.recall, state, request.runtime)
        return ExtendedModelResponse(await handler(_with_recalled(request, text)), Command(update=update))


def _with_recalled(request: ModelRequest[Any], text: str) -> ModelRequest[Any]:
    """The request with `text` at the head of the user's latest message.

    All that comes before it stays the same from turn to turn, so provider caches keep hitting. A message of its
    own would not do: Anthropic refuses a late system message, and many open models two user messages in a row.
    """
    if not text:
        return request
    messages = list(request.messages)
    latest = next((i for i in reversed(range(len(messages))) if isinstance(messages[i], HumanMessage)), None)
    if latest is None:
        return request.override(messages=[*messages, HumanMessage(text)])
    said = messages[latest].content
    content = f"{text}\n\n{said}" if isinstance(said, str) else [{"type": "text", "text": text}, *said]
    messages[latest] = messages[latest].model_copy(update={"content": content})
    # Anthropic caches up to a marker, and its automatic one falls after text that the next turn will not have.
    if latest and (marker := request.model_settings.get("cache_control")):
        messages[latest - 1] = _marked(messages[latest - 1], marker)
    return request.override(messages=messages)


def _marked(message: AnyMessage, marker: object) -> AnyMessage:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    last = {"type": "text", "text": blocks[-1]} if blocks and isinstance(blocks[-1], str) else blocks and blocks[-1]
    if not isinstance(last, dict) or not last.get("text", "").strip():
        return message
    return message.model_copy(update={"content": [*blocks[:-1], {**last, "cache_control": marker}]})
