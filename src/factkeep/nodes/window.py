"""Lays out one model call: instructions, core blocks, summary, recent messages, and last what was recalled."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple, cast

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, RemoveMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config

from factkeep.domain.scope import Scope
from factkeep.memory.hearing import COPY, OWN, is_marked
from factkeep.models.chat import named_model
from factkeep.nodes.held import Held
from factkeep.nodes.layout import laid_out
from factkeep.nodes.state import MemoryState
from factkeep.nodes.steps import Steps
from factkeep.nodes.underway import pages_of
from factkeep.paging.budget import Budget
from factkeep.paging.pager import Fit, Pager
from factkeep.paging.schemas import schemas_cost
from factkeep.paging.summarising import fitted, folded
from factkeep.paging.tokens import cost
from factkeep.prompts import paging as prompts
from factkeep.recall.packing import tokens_in

_SUMMARY_SECONDS = 180
_WARN_AT = 0.7
# In a small window the other parts leave the messages so little that they are evicted before that.
_WARN_AT_QUEUE = 0.85


class Prepared(NamedTuple):
    request: ModelRequest[Any]
    update: dict[str, Any]
    """For the state, if the call succeeds."""
    queue: int
    """What the messages cost."""
    held: Held


class Window:
    def __init__(self, steps: Steps, size: int | None) -> None:
        self._steps = steps
        self._memory = steps.memory
        self._size = size or steps.memory.settings.context_window
        self._named_model = cache(partial(named_model, timeout=_SUMMARY_SECONDS))

    def prepare(self, request: ModelRequest[Any], refused: Prepared | None = None) -> Prepared:
        """Blocks. Given the call that the provider `refused` as too long, it makes a shorter one."""
        state = cast(MemoryState, {**request.state, **(refused.update if refused else {})})
        state["messages"] = request.state["messages"]
        scope, thread_id = self._steps.turn(state, request.runtime)
        update = (refused.update if refused else {}) | self._steps.save(state, scope, thread_id, request.messages)
        tools = {tool.name for tool in request.tools if isinstance(tool, BaseTool)}
        instructions = cost([request.system_message] if request.system_message else [])
        budget = Budget.of(
            request.model, self._size, instructions, schemas_cost(request.tools, request.response_format)
        )
        space = state.get("memory_options", {}).get("space")
        standing = self._memory.threads.standing(scope, budget, space=space, editable="core_memory_append" in tools)
        room = budget.queue(sum(map(tokens_in, standing.values())))

        before = state.get("memory_paging", {})
        pager = Pager(
            state["messages"],
            pages_of(self._memory, get_config()["configurable"], request.runtime.server_info),
            partial(folded, model=lambda: self._summariser(request), budget=budget),
            readable="archival_memory_read" in tools,
        )
        fit = pager.fit(request.messages, before, min(room, refused.queue // 2) if refused else room)
        self._shelve(state, scope, thread_id, fit)

        recalled = self._steps.holder.get(state).context
        moved = fit.paging.get("through") != before.get("through")
        # Text with no hits is a notice, which stands.
        if not recalled or recalled.tokens > budget.recalled or (moved and (recalled.hits or not recalled.text)):
            recalled, changes = self._steps.recall(state, request.runtime, fit.queue, budget.recalled)
            update |= changes

        stable = [*standing.values(), prompts.summary(fitted(fit.paging.get("summary", ""), budget))]
        total = instructions + budget.tools + sum(map(tokens_in, stable)) + fit.tokens + recalled.tokens
        pressed = total >= _WARN_AT * budget.window or fit.tokens >= _WARN_AT_QUEUE * room
        warns = pressed and not moved and not before.get("warned")
        passing = [recalled.text, prompts.warning(can_save="archival_memory_insert" in tools) if warns else ""]

        paging = fit.paging | {"budget": list(budget), "room": room}
        if warns:
            paging["warned"] = True
        if paging != before:
            update["memory_paging"] = paging
        # Notes may hold saved pages, and a shared block other people's words.
        if (standing["vault"] or space) and not state.get("memory_tainted"):
            update["memory_tainted"] = True
        if spare := pager.spare(paging):
            update["messages"] = [RemoveMessage(id=id) for id in spare]
        return Prepared(
            laid_out(request, stable, fit.shown, passing),
            update,
            fit.tokens,
            self._steps.holder.get(cast(MemoryState, state | update)),
        )

    def _summariser(self, request: ModelRequest[Any]) -> BaseChatModel:
        model = self._memory.model or request.model
        return self._named_model(model) if isinstance(model, str) else model

    def _shelve(self, state: MemoryState, scope: Scope, thread_id: str | None, fit: Fit) -> None:
        """Archives the results that have just been evicted, or have just arrived and been cut short."""
        shown = {message.id: message for message in fit.shown if message.type == "tool"}
        cut = [result for result in _arrived(fit.queue) if shown.get(result.id, result) is not result]
        results = [m for m in (*fit.evicted, *cut) if m.type == "tool" and not is_marked(m, OWN, COPY)]
        if results and not state.get("memory_options", {}).get("private"):
            self._memory.threads.shelve(scope, thread_id, results)


def _arrived(messages: Sequence[AnyMessage]) -> Sequence[AnyMessage]:
    start = len(messages)
    while start and messages[start - 1].type == "tool":
        start -= 1
    return messages[start:]
