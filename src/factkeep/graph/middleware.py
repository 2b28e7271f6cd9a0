"""Memory inside an agent that you already have."""

from asyncio import to_thread
from collections import OrderedDict
from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware import hook_config
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AnyMessage
from langgraph.channels import UntrackedValue
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.runtime import Runtime
from langgraph.types import Overwrite

from factkeep.domain.errors import ConflictError, NotFoundError
from factkeep.memory import Memory
from factkeep.memory.turns import UnstorableMessageError
from factkeep.nodes.caller import thread_of
from factkeep.nodes.prompt import RecallMiddleware
from factkeep.nodes.state import MemoryState
from factkeep.nodes.steps import Steps

_MOST_TURNS = 4096
_REFUSALS = {error.__name__: error for error in (NotFoundError, UnstorableMessageError)}


class _State(MemoryState):
    memory_refusal: NotRequired[Annotated[tuple[str, ...], UntrackedValue, PrivateStateAttr]]
    memory_turn: NotRequired[Annotated[str, UntrackedValue, PrivateStateAttr]]


class MemoryMiddleware(RecallMiddleware):
    """Saves each turn, recalls into the prompt and pages, as `build_graph` does. List it last in `middleware`.

    LangGraph writes a run's input to the thread before any hook can look at it. So a run on another user's
    thread first takes its messages out again, and then fails; `guard_threads` refuses it before it starts.
    """

    state_schema = _State
    # Deep Agents replaces any middleware of its own that has the same name, and it has a `MemoryMiddleware`.
    name = "FactkeepMemory"

    def __init__(
        self, memory: Memory | None = None, *, default_user: str | None = None, context_window: int | None = None
    ) -> None:
        super().__init__(Steps(memory or Memory(), default_user), context_window)
        self._latest_turns: OrderedDict[str | None, str] = OrderedDict()

    @hook_config(can_jump_to=["end"])
    def before_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        try:
            update = self._steps.retrieve(state, runtime)
        except NotFoundError as refusal:
            return _refusing(state, len(_since(state["messages"], state.get("memory_seen"))), refusal)
        except UnstorableMessageError as refusal:
            return _refusing(state, 1, refusal)
        if thread := _saved_thread():
            self._latest_turns[thread] = update["memory_turn"] = update["memory_ticket"]
            if len(self._latest_turns) > _MOST_TURNS:
                self._latest_turns.popitem(last=False)
        return update

    def after_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        if refusal := cast(_State, state).get("memory_refusal"):
            raise _REFUSALS[refusal[0]](*refusal[1:])
        update = self._steps.extract(state, runtime)
        if (turn := cast(_State, state).get("memory_turn")) and self._latest_turns.get(_saved_thread(), turn) != turn:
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
