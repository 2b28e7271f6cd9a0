"""Memory as middleware: for an agent that you already have, and for the agent inside `build_graph`."""

import threading
from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any, NotRequired, TypeAlias, cast

from cachetools import LRUCache
from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse, hook_config
from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langgraph.channels import UntrackedValue
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphInterrupt
from langgraph.runtime import Runtime
from langgraph.types import Command, Overwrite

from factkeep.domain.errors import ConflictError, NotFoundError
from factkeep.domain.run_scope import refuse_other_user
from factkeep.domain.scope import Scope
from factkeep.facts.speech import UnstorableMessageError
from factkeep.graph.interrupts import answers_so_far
from factkeep.graph.provenance import users_own
from factkeep.graph.run import MemoryState, thread_of
from factkeep.graph.turn import ModelCall, Turn
from factkeep.memory import Memory
from factkeep.memory.commands import asks_command, run_command

_MOST_TURNS = 4096
_REFUSALS = {error.__name__: error for error in (NotFoundError, UnstorableMessageError)}

ToolResult: TypeAlias = ToolMessage | Command[Any]

_SOURCE = "factkeep_command"


class RecallMiddleware(AgentMiddleware[MemoryState, Any]):
    """Token counts are estimates, so a call that the provider finds too long is made once more, with less."""

    state_schema = MemoryState

    def __init__(self, turn: Turn) -> None:
        self._turn = turn

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        call = self._turn.prepare_call(request)
        try:
            return self._answered(handler(call.request), call)
        except Exception as error:  # noqa: BLE001 - `retry` raises all that it cannot mend.
            call = self._turn.retry(request, call, error)
            return self._answered(handler(call.request), call)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        call = await to_thread(self._turn.prepare_call, request)
        try:
            return self._answered(await handler(call.request), call)
        except Exception as error:  # noqa: BLE001 - `retry` raises all that it cannot mend.
            call = await to_thread(self._turn.retry, request, call, error)
            return self._answered(await handler(call.request), call)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        _check_user(request)
        try:
            result = handler(request)
        except GraphInterrupt as paused:
            self._turn.after_tool(request, paused)
            raise
        self._turn.after_tool(request)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        _check_user(request)
        try:
            result = await handler(request)
        except GraphInterrupt as paused:
            await to_thread(self._turn.after_tool, request, paused)
            raise
        if answers_so_far():
            await to_thread(self._turn.after_tool, request)
        return result

    def _answered(
        self, response: ModelResponse[Any], call: ModelCall
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        self._turn.after_call(call, response)
        return ExtendedModelResponse(response, Command(update=call.update)) if call.update else response


def _check_user(request: ToolCallRequest) -> None:
    """A run that resumes does not pass through `retrieve`, and an app's own checkpointer lets anyone resume."""
    refuse_other_user(request.state, get_config()["configurable"], request.runtime.context)


class _State(MemoryState):
    memory_refusal: NotRequired[Annotated[tuple[str, ...], UntrackedValue, PrivateStateAttr]]
    memory_turn: NotRequired[Annotated[str, UntrackedValue, PrivateStateAttr]]


class MemoryMiddleware(RecallMiddleware):
    """Saves each turn, recalls into the prompt and pages, as `build_graph` does. List it last in `middleware`.

    `memory.checkpointer` refuses a call on another user's thread. With any other checkpointer, pass the agent through
    `guard_threads`: LangGraph reads the thread and writes the run's input before any hook can refuse it.
    """

    state_schema = _State
    # Deep Agents replaces any middleware of its own that has the same name, and it has a `MemoryMiddleware`.
    name = "FactkeepMemory"

    def __init__(
        self, memory: Memory | None = None, *, default_user: str | None = None, context_window: int | None = None
    ) -> None:
        super().__init__(Turn(memory or Memory(), default_user, context_window))
        self._latest_turns: LRUCache[str | None, str] = LRUCache(_MOST_TURNS)
        self._lock = threading.Lock()

    @hook_config(can_jump_to=["end"])
    def before_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        try:
            update = self._turn.retrieve(state, runtime)
        except NotFoundError as refusal:
            return _refusing(state, len(_since(state["messages"], state.get("memory_seen"))), refusal)
        except UnstorableMessageError as refusal:
            return _refusing(state, 1, refusal)
        if thread := _saved_thread():
            with self._lock:
                self._latest_turns[thread] = update["memory_turn"] = update["memory_ticket"]
        return update

    def after_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        if refusal := cast(_State, state).get("memory_refusal"):
            raise _REFUSALS[refusal[0]](*refusal[1:])
        update = self._turn.extract(state, runtime)
        turn = cast(_State, state).get("memory_turn")
        with self._lock:
            overtaken = turn and self._latest_turns.get(_saved_thread(), turn) != turn
        if overtaken:
            raise ConflictError(
                "Another turn began on this thread while this one ran, so the thread may lack one of the two. "
                "Long-term memory has both. Pass the agent through guard_threads, which queues them."
            )
        return update

    @hook_config(can_jump_to=["end"])
    async def abefore_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await to_thread(self.before_agent, state, runtime)

    async def aafter_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await to_thread(self.after_agent, state, runtime)


def _refusing(state: MemoryState, count: int, error: Exception) -> dict[str, Any]:
    """Takes the last messages out of the thread, and leaves it to `after_agent` to raise the error."""
    kept = state["messages"][: len(state["messages"]) - count]
    return {"messages": Overwrite(kept), "memory_refusal": (type(error).__name__, *error.args), "jump_to": "end"}


def _saved_thread() -> str | None:
    """The run's thread, if the agent saves to it by itself and not as part of another graph."""
    configurable = get_config()["configurable"]
    saves = configurable.get(CONFIG_KEY_CHECKPOINTER) and "|" not in configurable.get("checkpoint_ns", "")
    return thread_of(configurable) if saves else None


def _since(messages: Sequence[AnyMessage], seen: str | None) -> Sequence[AnyMessage]:
    """What follows the owner's last message, apart from the agent's own steps in a turn that it did not finish."""
    start = next((i + 1 for i, message in enumerate(messages) if message.id == seen), len(messages) - 1)
    while start < len(messages) and messages[start].type in ("ai", "tool"):
        start += 1
    return messages[start:]


class CommandMiddleware(AgentMiddleware[MemoryState, Any]):
    """Answers commands, such as /facts, in place of the model. A remote user may not choose a folder with /init."""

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
        if users_own(state, scope.user_id)[-1]:
            thread_id = thread_of(get_config()["configurable"])
            answer = run_command(self._memory, state["messages"][-1].text, scope, thread_id=thread_id) or ""
        return ModelResponse([AIMessage(answer, additional_kwargs={"lc_source": _SOURCE})])
