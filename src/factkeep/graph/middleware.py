"""Memory inside an agent that you already have."""

from asyncio import to_thread
from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware import hook_config
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AnyMessage, RemoveMessage
from langgraph.channels import UntrackedValue
from langgraph.runtime import Runtime

from factkeep.domain.errors import NotFoundError
from factkeep.memory import Memory
from factkeep.nodes.prompt import RecallMiddleware
from factkeep.nodes.state import MemoryState
from factkeep.nodes.steps import Steps


class _State(MemoryState):
    memory_refusal: NotRequired[Annotated[tuple[str, str], UntrackedValue, PrivateStateAttr]]


class MemoryMiddleware(RecallMiddleware):
    """Saves each turn and recalls into the prompt, as `build_graph` does. List it last in `middleware`.

    LangGraph writes a run's input to the thread before any hook can look at it. So a run on another user's
    thread first takes its messages out again, and then fails; `guard_threads` refuses it before it starts.
    """

    state_schema = _State

    def __init__(self, memory: Memory | None = None, *, default_user: str | None = None) -> None:
        super().__init__(Steps(memory or Memory(), default_user))

    @hook_config(can_jump_to=["end"])
    def before_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        try:
            return self._steps.retrieve(state, runtime)
        except NotFoundError as refusal:
            intruding = _since(state["messages"], state.get("memory_seen"))
            removals = [RemoveMessage(id=message.id) for message in intruding if message.id]
            return {"messages": removals, "memory_refusal": refusal.args, "jump_to": "end"}

    def after_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        if refusal := cast(_State, state).get("memory_refusal"):
            raise NotFoundError(*refusal)
        return self._steps.extract(state, runtime)

    @hook_config(can_jump_to=["end"])
    async def abefore_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await to_thread(self.before_agent, state, runtime)

    async def aafter_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await to_thread(self.after_agent, state, runtime)


def _since(messages: Sequence[AnyMessage], seen: str | None) -> Sequence[AnyMessage]:
    """What follows the owner's last message, apart from the agent's own steps in a turn that it did not finish."""
    start = next((i + 1 for i, message in enumerate(messages) if message.id == seen), len(messages) - 1)
    while start < len(messages) and messages[start].type in ("ai", "tool"):
        start += 1
    return messages[start:]
