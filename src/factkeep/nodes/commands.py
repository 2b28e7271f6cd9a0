"""Answers commands, such as /remember and /facts, in place of the model."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage
from langgraph.config import get_config

from factkeep.domain.scope import Scope
from factkeep.memory import Memory
from factkeep.memory.commands import is_command, run_command
from factkeep.memory.hearing import by_user
from factkeep.nodes.caller import thread_of
from factkeep.nodes.state import MemoryState

_SOURCE = "factkeep_command"


def asks_command(messages: Sequence[BaseMessage]) -> bool:
    """Whether the turn that is starting is a command."""
    last = messages[-1] if messages else None
    return bool(last and last.type == "human" and "lc_source" not in last.additional_kwargs and is_command(last.text))


class CommandMiddleware(AgentMiddleware[MemoryState, Any]):
    """Whoever chats here may be anybody, so /init takes no folder."""

    state_schema = MemoryState

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return self._answer(request) if asks_command(request.state["messages"]) else handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if asks_command(request.state["messages"]):
            return await to_thread(self._answer, request)
        return await handler(request)

    def _answer(self, request: ModelRequest[Any]) -> ModelResponse[Any]:
        state = cast(MemoryState, request.state)
        scope = Scope(**cast(dict[str, Any], state["memory_scope"]))
        answer = "Only the user whose memory this is can run its commands."
        if by_user(state["messages"], scope.user_id)[-1]:
            thread_id = thread_of(get_config()["configurable"])
            answer = run_command(self._memory, state["messages"][-1].text, scope, thread_id=thread_id) or ""
        return ModelResponse([AIMessage(answer, additional_kwargs={"lc_source": _SOURCE})])
