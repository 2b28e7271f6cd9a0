"""What memory does in a turn. The graph's nodes and `MemoryMiddleware`'s hooks are these three methods."""

from collections import OrderedDict
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.runtime import Runtime

from factkeep.domain.results import Context
from factkeep.domain.scope import Scope
from factkeep.memory import Memory
from factkeep.nodes.caller import named_scope, required_scope, thread_of
from factkeep.nodes.state import MemoryState

# Only a run that failed or paused leaves its text behind, and one that outlives its text recalls again.
_MAX_HELD = 1024


class Steps:
    """Each method blocks. Recalled text waits here between them, since state is checkpointed."""

    def __init__(self, memory: Memory, default_user: str | None = None) -> None:
        self._memory = memory
        self._default_user = default_user
        self._held: OrderedDict[str, str] = OrderedDict()

    def retrieve(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Saves what the user said, and recalls what bears on it."""
        configurable = get_config()["configurable"]
        scope = required_scope(configurable, runtime.context, self._default_user)
        # A server's saver is an adapter that only its event loop may call.
        if (saver := configurable.get(CONFIG_KEY_CHECKPOINTER)) and not runtime.server_info:
            self._memory.turns.track(saver)
        context = self._memory.turns.begin(scope, thread_of(configurable), state["messages"], state.get("memory_seen"))
        return {"memory_scope": asdict(scope), **_seen(state), **self._hold(context, [])}

    def held(self, state: MemoryState) -> str | None:
        """The text that this run recalled, or None if it has to `recall`. This never blocks."""
        return self._held.get(state.get("memory_ticket", ""))

    def recall(self, state: MemoryState, runtime: Runtime[Any]) -> tuple[str, dict[str, Any]]:
        """The text and the state update for a turn that resumes, maybe elsewhere and after a `forget`."""
        context = self._memory.turns.recall(*self._turn(state, runtime), state["messages"])
        return context.text, self._hold(context, state.get("memory_ids", []))

    def extract(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Saves the reply and returns. The worker extracts facts later."""
        self._held.pop(state.get("memory_ticket", ""), None)
        scope, thread_id = self._turn(state, runtime)
        seen, used = state.get("memory_seen"), state.get("memory_ids", [])
        self._memory.turns.finish(scope, thread_id, state["messages"], seen, used=used)
        return _seen(state)

    def _turn(self, state: MemoryState, runtime: Runtime[Any]) -> tuple[Scope, str | None]:
        """The scope and thread of a turn under way. Whoever resumes it need not say again who they are."""
        configurable = get_config()["configurable"]
        thread_id = thread_of(configurable)
        if saved := state.get("memory_scope"):
            begun, named = Scope(**saved), named_scope(configurable, runtime.context)  # type: ignore[arg-type]
            if named is None or named.user_id == begun.user_id:
                return begun, thread_id
        scope = required_scope(configurable, runtime.context, self._default_user)
        self._memory.turns.claim(scope, thread_id)
        return scope, thread_id

    def _hold(self, context: Context, earlier_ids: list[str]) -> dict[str, Any]:
        ticket = uuid4().hex
        self._held[ticket] = context.text
        if len(self._held) > _MAX_HELD:
            self._held.popitem(last=False)
        ids = dict.fromkeys([*(hit.id for hit in context.hits), *earlier_ids])
        return {"memory_ids": list(ids), "memory_ticket": ticket}


def _seen(state: MemoryState) -> dict[str, Any]:
    return {"memory_seen": state["messages"][-1].id if state["messages"] else None}
