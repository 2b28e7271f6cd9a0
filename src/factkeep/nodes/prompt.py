"""Gives each model call its memories, and keeps it inside the window."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langgraph.types import Command

from factkeep.domain.errors import ConfigurationError
from factkeep.nodes.state import MemoryState
from factkeep.nodes.steps import Steps
from factkeep.nodes.thinking import stamp_replies
from factkeep.nodes.window import Prepared, Window

_SMALLEST_WINDOW = 1000


class RecallMiddleware(AgentMiddleware[MemoryState, Any]):
    """Token counts are estimates, so a call that the provider finds too long is made once more, with less."""

    state_schema = MemoryState

    def __init__(self, steps: Steps, context_window: int | None) -> None:
        if context_window is not None and not (isinstance(context_window, int) and context_window >= _SMALLEST_WINDOW):
            raise ConfigurationError(f"context_window is in tokens, from {_SMALLEST_WINDOW}, not {context_window!r}.")
        self._steps = steps
        self._window = Window(steps, context_window)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        call = self._window.prepare(request)
        try:
            return _answered(handler(call.request), call)
        except Exception as error:  # noqa: BLE001 - `retry` raises all that it cannot mend.
            call = self._window.retry(request, call, error)
            return _answered(handler(call.request), call)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        call = await to_thread(self._window.prepare, request)
        try:
            return _answered(await handler(call.request), call)
        except Exception as error:  # noqa: BLE001 - `retry` raises all that it cannot mend.
            call = await to_thread(self._window.retry, request, call, error)
            return _answered(await handler(call.request), call)


def _answered(response: ModelResponse[Any], call: Prepared) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
    call.held.unanswered = False
    stamp_replies(response.result, call.request)
    return ExtendedModelResponse(response, Command(update=call.update)) if call.update else response
