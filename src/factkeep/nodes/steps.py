"""What memory does in a turn. The graph's nodes and `MemoryMiddleware`'s hooks are these methods."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.runtime import Runtime
from langgraph.types import Overwrite

from factkeep.domain.errors import NotFoundError
from factkeep.domain.results import Context
from factkeep.domain.scope import Scope
from factkeep.memory import Memory
from factkeep.memory.hearing import is_foreign, since
from factkeep.memory.turns import CONTEXT_TOKENS, check_storable
from factkeep.nodes.caller import CLAIM_KEY, Claim, options_of, required_scope, thread_of
from factkeep.nodes.commands import asks_command
from factkeep.nodes.held import Held, Holder, as_read
from factkeep.nodes.state import MemoryState
from factkeep.nodes.underway import turn_scope
from factkeep.paging.budget import Budget


class Steps:
    """Each method blocks."""

    def __init__(self, memory: Memory, default_user: str | None = None, *, commands: bool = False) -> None:
        self.memory = memory
        self._commands = commands
        self._default_user = default_user
        self.holder = Holder()
        memory.turns.drop_on_erase(self.holder)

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

        check_storable(state["messages"][-1:])
        # Memory knows messages by their ids, and a Deep Agent gives none to input that is a bare string.
        identified = {}
        if not all(message.id for message in state["messages"]):
            with_ids = [m if m.id else m.model_copy(update={"id": str(uuid4())}) for m in state["messages"]]
            state, identified = state | {"messages": with_ids}, {"messages": Overwrite(with_ids)}
        messages, unsaved = state["messages"], None
        context = Context() if self._commands and asks_command(messages) else None
        if context is None and not delegated:
            keep, saved = not options.get("private"), bool(saver) and thread_id is not None
            new, context = turns.begin(
                scope, thread_id, messages, state.get("memory_seen"), keep=keep, resent=not saved
            )
            # A turn that stopped before its first model call has left its messages to this one.
            unsaved = list(dict.fromkeys([*(state.get("memory_unsaved") or ()), *new])) if keep else None
        left, waiting = self._left_behind(state, scope, thread_id), set(unsaved or ())
        if context is None:
            # The window is known only at the model call, and is nearly always what it was at the last.
            last = state.get("memory_paging", {}).get("budget")
            tokens = Budget(*last).recalled if last else CONTEXT_TOKENS
            context = turns.recall(scope, None if delegated else thread_id, messages, tokens, left)
        return {
            **identified,
            "memory_scope": asdict(scope),
            "memory_unsaved": unsaved,
            **({"memory_options": options} if options != state.get("memory_options", {}) else {}),
            **_seen(state),
            **self._recalled(state, scope, Held(context, [one for one in messages if one.id in waiting]), [], left),
        }

    def save(
        self, state: MemoryState, scope: Scope, thread_id: str | None, sent: Sequence[AnyMessage]
    ) -> dict[str, Any]:
        """Saves what the user said, just before the model is `sent` it.

        By now the app's guardrails have had their say, so what they refused or redacted never reaches memory.
        """
        held = self.holder.get(state)
        held.unanswered = True
        if not (unsaved := state.get("memory_unsaved")):
            return {}
        if not held.saved:
            held.unsaved = as_read(unsaved, held.unsaved, state["messages"], sent)
            self.memory.turns.save(scope, thread_id, held.unsaved)
            held.saved = True
        return {"memory_unsaved": []}

    def recall(
        self, state: MemoryState, runtime: Runtime[Any], shown: Sequence[AnyMessage], tokens: int
    ) -> tuple[Context, dict[str, Any]]:
        """Recalls anew, beside the messages `shown`, and returns the state update too.

        It is for a turn whose window has changed, or that resumes, maybe elsewhere and after a `forget`.
        """
        scope, thread_id = self.turn(state, runtime)
        held, left = self.holder.get(state), self._left_behind(state, scope, thread_id)
        held.context = self.memory.turns.recall(scope, thread_id, shown, tokens, left)
        # What the model has seen in this turn stays on the record.
        earlier = state.get("memory_ids", []) if since(state["messages"], state.get("memory_seen")) else []
        return held.context, self._recalled(state, scope, held, earlier, left)

    def extract(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Saves the reply and returns. The worker extracts facts later."""
        turns, held, unsaved = self.memory.turns, self.holder.pop(state), state.get("memory_unsaved")
        scope, thread_id = self.turn(state, runtime)
        seen, update = state.get("memory_seen"), {"memory_unsaved": None, **_seen(state)}
        if unsaved == [] or held.saved:
            # After a call that failed, the last message is a middleware's apology.
            messages = state["messages"][:-1] if held.unanswered else _with_answer(state)
            tainted = bool(update.get("memory_tainted") or state.get("memory_tainted"))
            turns.finish(scope, thread_id, messages, seen, used=state.get("memory_ids", []), tainted=tainted)
        elif unsaved and held.unanswered:
            # It was the saving that failed, and the caller must hear of it.
            turns.save(scope, thread_id, held.unsaved)
        elif unsaved:
            refused = turns.refuse(scope, thread_id, state["messages"], seen)
            update["memory_unsaved"] = [id for id in unsaved if id not in refused] or None
        return update

    def turn(self, state: MemoryState, runtime: Runtime[Any]) -> tuple[Scope, str | None]:
        """The scope and thread of a turn under way."""
        configurable, saved = get_config()["configurable"], state.get("memory_scope")
        scope = turn_scope(configurable, runtime.context, saved, self._default_user)
        if not saved or saved["user_id"] != scope.user_id:
            self.memory.turns.claim(scope, thread_of(configurable))
        return scope, thread_of(configurable)

    def _left_behind(self, state: MemoryState, scope: Scope, thread_id: str | None) -> list[str]:
        """The ids of the messages on branches that the thread has left, which stay out of this one's prompts."""
        claim, left = get_config()["configurable"].get(CLAIM_KEY), state.get("memory_left", [])
        if thread_id is None or not (isinstance(claim, Claim) and claim.rewinds):
            return left
        return sorted({*left, *self.memory.turns.left_behind(scope, thread_id, state["messages"])})

    def _recalled(
        self, state: MemoryState, scope: Scope, held: Held, earlier_ids: list[str], left: list[str]
    ) -> dict[str, Any]:
        """The update for a turn that has just recalled."""
        hits = held.context.hits if held.context else ()
        update: dict[str, Any] = {"memory_ids": list(dict.fromkeys([*(hit.id for hit in hits), *earlier_ids]))}
        if held is not self.holder.get(state):
            update["memory_ticket"] = self.holder.put(held, scope.user_id)
        if left != state.get("memory_left", []):
            update["memory_left"] = left
        if not state.get("memory_tainted") and self.memory.turns.any_foreign(scope, hits):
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
