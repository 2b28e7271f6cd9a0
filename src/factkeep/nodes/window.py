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
from factkeep.models.chat import named_model, window_of
from factkeep.models.overflow import is_overflow, stated_limit
from factkeep.nodes.held import Held
from factkeep.nodes.layout import laid_out, refuses_cache_markers
from factkeep.nodes.state import MemoryState
from factkeep.nodes.steps import Steps
from factkeep.nodes.underway import pages_of
from factkeep.paging.budget import Budget
from factkeep.paging.pager import Fit, Pager
from factkeep.paging.schemas import schemas_cost
from factkeep.paging.summarising import Summariser, fitted
from factkeep.paging.tokens import cost, message_cost
from factkeep.prompts import paging as prompts
from factkeep.recall.packing import tokens_in

_REPLY_WAITS_SECONDS = 10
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
        self._named_model = cache(named_model)
        self._summariser = Summariser(_REPLY_WAITS_SECONDS)
        self._memory.turns.drop_on_erase(self._summariser)
        # What providers have said in refusing a call. An app may switch between models, so limits are by name.
        self._limits: dict[str, int] = {}
        self._mark_cache = True

    def retry(self, request: ModelRequest[Any], failed: Prepared, error: Exception) -> Prepared:
        """Another call, if the provider refused this one for something that is ours to mend. Else raises `error`."""
        if self._mark_cache and refuses_cache_markers(error):
            self._mark_cache = False
            return self.prepare(request, failed.update)
        if not is_overflow(error):
            raise error
        if limit := stated_limit(error):
            self._limits[_name(request.model)] = limit
        return self.prepare(request, failed.update, most=failed.queue // 2)

    def prepare(
        self, request: ModelRequest[Any], update: dict[str, Any] | None = None, most: int | None = None
    ) -> Prepared:
        """Blocks. A second try goes on from the first one's state `update`, with at `most` so many message tokens."""
        state = cast(MemoryState, {**request.state, **(update or {})})
        state["messages"] = request.state["messages"]
        scope, thread_id = self._steps.turn(state, request.runtime)
        update = (update or {}) | self._steps.save(state, scope, thread_id, request.messages)
        tools = {tool.name for tool in request.tools if isinstance(tool, BaseTool)}
        instructions = cost([request.system_message] if request.system_message else [])
        budget, spare = self._budget(request, instructions)
        space = state.get("memory_options", {}).get("space")
        standing = self._memory.threads.standing(scope, budget, space=space, editable="core_memory_append" in tools)
        room = budget.queue(sum(map(tokens_in, standing.values())))

        # The default bound on the window is for history. A long document from the user is still read whole.
        longest = max((message_cost(m) for m in request.messages if m.type == "human"), default=0) if spare else 0
        room = max(room, min(room + spare, 2 * longest))
        before, thread = state.get("memory_paging", {}), (scope.user_id, thread_id)
        pager = Pager(
            state["messages"],
            pages_of(self._memory, get_config()["configurable"], request.runtime.server_info),
            partial(self._summariser.fold, thread=thread, model=lambda: self._summary_model(request), budget=budget),
            readable="archival_memory_read" in tools,
        )
        fit = pager.fit(request.messages, before, room if most is None else min(room, most))
        if summary := fit.paging.get("summary"):
            fit = fit._replace(paging=fit.paging | {"summary": self._summariser.latest(summary, thread)})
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
        if paged_out := pager.spare(paging):
            update["messages"] = [RemoveMessage(id=id) for id in paged_out]
        return Prepared(
            laid_out(request, stable, fit.shown, passing, mark_cache=self._mark_cache),
            update,
            fit.tokens,
            self._steps.holder.get(cast(MemoryState, state | update)),
        )

    def _budget(self, request: ModelRequest[Any], instructions: int) -> tuple[Budget, int]:
        """The budget, and how many tokens more the model could take."""
        tools = schemas_cost(request.tools, request.response_format)
        budget = Budget.of(request.model, self._size, instructions, tools)
        limit = self._limits.get(_name(request.model))
        if limit and limit < budget.window:
            return Budget.of(request.model, limit, instructions, tools), 0
        return budget, 0 if self._size else max((limit or window_of(request.model) or 0) - budget.window, 0)

    def _summary_model(self, request: ModelRequest[Any]) -> BaseChatModel:
        model = self._memory.model or request.model
        return self._named_model(model) if isinstance(model, str) else model

    def _shelve(self, state: MemoryState, scope: Scope, thread_id: str | None, fit: Fit) -> None:
        """Archives the results that have just been evicted, or have just arrived and been cut short."""
        shown = {message.id: message for message in fit.shown if message.type == "tool"}
        cut = [result for result in _arrived(fit.queue) if shown.get(result.id, result) is not result]
        results = [m for m in (*fit.evicted, *cut) if m.type == "tool" and not is_marked(m, OWN, COPY)]
        if results and not state.get("memory_options", {}).get("private"):
            self._memory.threads.shelve(scope, thread_id, results)


def _name(model: BaseChatModel) -> str:
    return str(next(filter(None, (getattr(model, name, None) for name in ("model_name", "model", "model_id"))), ""))


def _arrived(messages: Sequence[AnyMessage]) -> Sequence[AnyMessage]:
    start = len(messages)
    while start and messages[start - 1].type == "tool":
        start -= 1
    return messages[start:]
