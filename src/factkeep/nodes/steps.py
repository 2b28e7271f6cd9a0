"""What memory does in a turn. The graph's nodes and `MemoryMiddleware`'s hooks are these methods."""

import json
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.runtime import Runtime

from factkeep.domain.errors import NotFoundError
from factkeep.domain.results import Context
from factkeep.domain.scope import Scope
from factkeep.memory import Memory
from factkeep.memory.hearing import is_foreign, since
from factkeep.memory.turns import CONTEXT_TOKENS
from factkeep.nodes.caller import CLAIM_KEY, Claim, options_of, required_scope, thread_of
from factkeep.nodes.commands import asks_command
from factkeep.nodes.state import MemoryState
from factkeep.nodes.underway import turn_scope
from factkeep.paging.budget import Budget

# Only a run that failed or paused leaves its text behind, and one that outlives its text recalls again.
_MAX_HELD = 1024


class Steps:
    """Each method blocks. Recalled text waits here between them, since state is checkpointed."""

    def __init__(self, memory: Memory, default_user: str | None = None, *, commands: bool = False) -> None:
        self.memory = memory
        self._commands = commands
        self._default_user = default_user
        self._held: OrderedDict[str, Context] = OrderedDict()

    def retrieve(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Makes sure whose turn it is, and recalls what bears on the user's message."""
        configurable = get_config()["configurable"]
        scope = required_scope(configurable, runtime.context, self._default_user)
        thread_id, options = thread_of(configurable), options_of(configurable, runtime.context)
        # A server's saver is an adapter that only its event loop may call.
        if (saver := configurable.get(CONFIG_KEY_CHECKPOINTER)) and not runtime.server_info:
            self.memory.turns.track(saver)
        # A thread outlives its owner's erasure in a checkpointer that `erase` could not reach.
        if thread_id is not None and (state.get("memory_scope") or {}).get("user_id") not in (None, scope.user_id):
            raise NotFoundError("thread", thread_id)
        turns, delegated = self.memory.turns, _is_delegated()
        if not delegated and configurable.get(CLAIM_KEY) != Claim(id(self.memory), scope, thread_id):
            turns.claim(scope, thread_id)
        if options.get("private") and thread_id is not None:
            self.memory.consent.make_private(thread_id, user_id=scope.user_id)

        update = {"memory_scope": asdict(scope), "memory_unsaved": None, **_seen(state)}
        if options != state.get("memory_options", {}):
            update["memory_options"] = options
        context = Context() if self._commands and asks_command(state["messages"]) else None
        if context is None and not delegated:
            keep = not options.get("private")
            unsaved, context = turns.begin(scope, thread_id, state["messages"], state.get("memory_seen"), keep=keep)
            update["memory_unsaved"] = unsaved if keep else None
        if context is None:
            # The window is known only at the model call, and is nearly always what it was at the last.
            last = state.get("memory_paging", {}).get("budget")
            update |= self._left_behind(state, scope, thread_id)
            left = update.get("memory_left", state.get("memory_left", ()))
            tokens = Budget(*last).recalled if last else CONTEXT_TOKENS
            context = turns.recall(scope, None if delegated else thread_id, state["messages"], tokens, left)
        return update | self._hold(state, scope, context, [])

    def save(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Saves what the user said, just before the model reads it.

        By now the app's guardrails have had their say, so what they refused or redacted never reaches memory.
        """
        if not (unsaved := set(state.get("memory_unsaved") or ())):
            return {}
        self.memory.turns.save(*self.turn(state, runtime), [one for one in state["messages"] if one.id in unsaved])
        return {"memory_unsaved": []}

    def held(self, state: MemoryState) -> Context | None:
        """What this run recalled, or None if it has to `recall`."""
        return self._held.get(state.get("memory_ticket", ""))

    def recall(
        self, state: MemoryState, runtime: Runtime[Any], shown: Sequence[AnyMessage], tokens: int
    ) -> tuple[Context, dict[str, Any]]:
        """Recalls anew, beside the messages `shown`, and returns the state update too.

        It is for a turn whose window has changed, or that resumes, maybe elsewhere and after a `forget`.
        """
        scope, thread_id = self.turn(state, runtime)
        update = self._left_behind(state, scope, thread_id)
        left = update.get("memory_left", state.get("memory_left", ()))
        context = self.memory.turns.recall(scope, thread_id, shown, tokens, left)
        self._held.pop(state.get("memory_ticket", ""), None)
        # What the model has seen in this turn stays on the record.
        earlier = state.get("memory_ids", []) if since(state["messages"], state.get("memory_seen")) else []
        return context, update | self._hold(state, scope, context, earlier)

    def extract(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Saves the reply and returns. The worker extracts facts later."""
        self._held.pop(state.get("memory_ticket", ""), None)
        scope, thread_id = self.turn(state, runtime)
        update = {"memory_unsaved": None, **_seen(state)}
        if state.get("memory_unsaved") == []:
            seen, used = state.get("memory_seen"), state.get("memory_ids", [])
            tainted = bool(update.get("memory_tainted") or state.get("memory_tainted"))
            self.memory.turns.finish(scope, thread_id, _with_answer(state), seen, used=used, tainted=tainted)
        return update

    def turn(self, state: MemoryState, runtime: Runtime[Any]) -> tuple[Scope, str | None]:
        """The scope and thread of a turn under way."""
        configurable, saved = get_config()["configurable"], state.get("memory_scope")
        scope = turn_scope(configurable, runtime.context, saved, self._default_user)
        if not saved or saved["user_id"] != scope.user_id:
            self.memory.turns.claim(scope, thread_of(configurable))
        return scope, thread_of(configurable)

    def _left_behind(self, state: MemoryState, scope: Scope, thread_id: str | None) -> dict[str, Any]:
        """The update that keeps a branch that the thread has left out of this one's prompts."""
        claim = get_config()["configurable"].get(CLAIM_KEY)
        if thread_id is None or not (isinstance(claim, Claim) and claim.rewinds):
            return {}
        left = self.memory.turns.left_behind(scope, thread_id, state["messages"])
        return {"memory_left": sorted({*state.get("memory_left", ()), *left})} if left else {}

    def _hold(self, state: MemoryState, scope: Scope, context: Context, earlier_ids: list[str]) -> dict[str, Any]:
        ticket = uuid4().hex
        self._held[ticket] = context
        if len(self._held) > _MAX_HELD:
            self._held.popitem(last=False)
        ids = dict.fromkeys([*(hit.id for hit in context.hits), *earlier_ids])
        update: dict[str, Any] = {"memory_ids": list(ids), "memory_ticket": ticket}
        if not state.get("memory_tainted") and self.memory.turns.any_foreign(scope, context.hits):
            update["memory_tainted"] = True
        return update


def _is_delegated() -> bool:
    """Whether a tool started this run. Then its "user" is the model that called the tool."""
    return any(part.startswith("tools:") for part in get_config()["configurable"].get("checkpoint_ns", "").split("|"))


def _with_answer(state: MemoryState) -> Sequence[AnyMessage]:
    """The messages, with a structured response that was given as a tool call spelled out as the reply."""
    messages = state["messages"]
    call = messages[-2] if len(messages) > 1 and messages[-1].type == "tool" else None
    if state.get("structured_response") is None or not isinstance(call, AIMessage) or call.text or not call.tool_calls:
        return messages
    return [*messages, AIMessage(json.dumps(call.tool_calls[-1]["args"], ensure_ascii=False), id=call.id)]


def _seen(state: MemoryState) -> dict[str, Any]:
    """The update that marks the messages as dealt with."""
    messages = state["messages"]
    update: dict[str, Any] = {"memory_seen": messages[-1].id if messages else None}
    if not state.get("memory_tainted") and any(map(is_foreign, since(messages, state.get("memory_seen")))):
        update["memory_tainted"] = True
    return update
