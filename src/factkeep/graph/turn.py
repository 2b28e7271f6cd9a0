"""What memory does in a turn. `build_graph`, the middleware and `MemoryNodes` all call the methods of `Turn`.

1. `retrieve` makes sure whose turn it is, and recalls what bears on the user's message.
2. `prepare_call` runs before each model call, after the app's guardrails. It saves the user's message, acts on a
   request to forget, pages old messages out, and builds the prompt.
   `after_call` or `retry` follows the call.
3. `extract` saves the reply. The worker draws facts from both messages later, in `extraction/job.py`.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple, cast
from uuid import uuid4

from cachetools import LRUCache
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphInterrupt
from langgraph.runtime import Runtime
from langgraph.types import Overwrite

from factkeep.domain.errors import NotFoundError
from factkeep.domain.items import Message
from factkeep.domain.results import Context, Hit
from factkeep.domain.scope import Scope
from factkeep.facts.speech import check_storable, last_question, last_user_index, messages_after, thread_drafts
from factkeep.graph.branches import abandoned_ids, checksums, edited_ids
from factkeep.graph.claim import Claim, EnclosingTurn, claim_of, enclosing_turn
from factkeep.graph.delegation import briefs_in
from factkeep.graph.forgotten import PromptRedactor
from factkeep.graph.interrupts import answers_so_far, question_in, question_of, typed_text
from factkeep.graph.prompt import build_prompt, refuses_cache_markers
from factkeep.graph.provenance import (
    COPY,
    OWN,
    as_read,
    has_outside_text,
    input_length,
    is_marked,
    is_untrusted_hit,
    users_own,
    with_structured_reply,
    with_tool_results,
)
from factkeep.graph.record import TurnRecord
from factkeep.graph.run import (
    MemoryState,
    options_of,
    pages_of,
    scope_and_options,
    thread_of,
    turn_scope,
)
from factkeep.graph.thinking import stamp_replies
from factkeep.graph.window import ContextWindow
from factkeep.language import LANGUAGE
from factkeep.language.interface import ForgetRequest
from factkeep.language.text import terms
from factkeep.memory import Memory
from factkeep.memory.commands import asks_command
from factkeep.models.chat import is_overflow, named_model
from factkeep.models.prompting import tokens_in
from factkeep.paging.budget import Budget
from factkeep.paging.pager import Fit, Pager
from factkeep.paging.summary import Summariser, fitted, pressure_warning, summary_text
from factkeep.recall.context import CONTEXT_TOKENS

_SUMMARY_SECONDS = 10
# The agent is warned of an eviction when the prompt fills this share of the window, or the messages this share of
# their room. In a small window the messages get so little that the second comes first.
_WARN_AT_WINDOW = 0.7
_WARN_AT_ROOM = 0.85
# Only a run that failed or paused leaves its `TurnState` behind, and one that outlives its own recalls again.
_MOST_TURN_STATES = 1024

Update = dict[str, Any]
"""An update to the agent's state."""


@dataclass(slots=True)
class TurnState:
    """What a turn carries between its steps outside the graph's state, so that it is never checkpointed."""

    user_id: str = ""
    context: Context | None = None
    """What was recalled."""
    unsaved: Sequence[AnyMessage] = ()
    """The messages that wait to be saved, as they were last seen."""
    has_ids: bool = False
    saved: bool = False
    resumes: bool = True
    """The run did not pass through `retrieve`."""
    question: str = ""
    """What a tool that has paused is asking the user."""
    notice: str | None = None
    """What the model is told of a request to forget. None until the message has been looked at."""
    unanswered: bool = False
    """A model call has begun and has not succeeded. A middleware may be hiding its error."""
    record: TurnRecord = field(default_factory=TurnRecord)


class ModelCall(NamedTuple):
    request: ModelRequest[Any]
    update: Update
    """For the state, if the call succeeds."""
    message_tokens: int
    turn: TurnState


class Turn:
    """One instance serves all of a graph's turns, on any number of threads. Every method blocks."""

    def __init__(
        self,
        memory: Memory,
        default_user: str | None,
        context_window: int | None,
        *,
        commands: bool = False,
        keeps_messages: bool = False,
    ) -> None:
        """With `keeps_messages`, what is paged out of the prompt stays in the state, for other nodes to read."""
        self._keeps_messages = keeps_messages
        self._memory = memory
        self._default_user = default_user
        self._commands = commands
        self._window = ContextWindow(memory.settings.context_window if context_window is None else context_window)
        self._summariser = Summariser(_SUMMARY_SECONDS)
        self._named_model = cache(named_model)
        self._mark_cache = True
        self._shows_ids = False
        """Whether the last model call had tools that take a fact's id. `retrieve` cannot see the tools."""
        self._states: LRUCache[str, TurnState] = LRUCache(_MOST_TURN_STATES)
        self._states_lock = threading.Lock()
        memory.storage.register_cache(self)

    # 1. Retrieve

    def retrieve(self, state: MemoryState, runtime: Runtime[Any]) -> Update:
        """Makes sure whose turn it is, and recalls what bears on the user's message."""
        configurable = get_config()["configurable"]
        scope, options = scope_and_options(self._memory, state, configurable, runtime, self._default_user)
        thread_id, private = thread_of(configurable), bool(options.get("private"))
        self._claim_thread(state, runtime, scope, thread_id)
        if private and thread_id is not None:
            self._memory.consent.make_private(thread_id, user_id=scope.user_id)

        check_storable(state["messages"][-1:])
        update: Update = {"memory_scope": asdict(scope), "memory_unsaved": None}
        if options != state.get("memory_options", {}):
            update["memory_options"] = options
        if not all(message.id for message in state["messages"]):
            # Memory knows messages by their ids, and a Deep Agent gives none to input that is a bare string.
            with_ids = [m if m.id else m.model_copy(update={"id": str(uuid4())}) for m in state["messages"]]
            state, update["messages"] = state | {"messages": with_ids}, Overwrite(with_ids)

        if caller := state.get("memory_caller"):
            briefs = briefs_in(state["messages"], caller)
            update |= {"memory_briefs": briefs, "memory_question": caller["question"]}
            state = state | {"memory_briefs": briefs}

        messages, turn, edited = state["messages"], TurnState(scope.user_id, resumes=False), edited_ids(state)
        if self._commands and asks_command(messages):
            turn.context = Context()
        elif not private and not _is_delegated(state):
            # A turn that stopped before its first model call has left its messages to this one.
            unsaved = list(dict.fromkeys([*(state.get("memory_unsaved") or ()), *edited, *_new_ids(state, thread_id)]))
            update["memory_unsaved"], waiting = unsaved, set(unsaved)
            turn.unsaved = [message for message in messages if message.id in waiting]

        with self._memory.storage.reading(scope) as reader:
            abandoned = abandoned_ids(reader, state, scope, thread_id, configurable, can_look=not runtime.server_info)
        # An edit changes what is true, so recall then waits until it has been saved.
        if turn.context is None and not edited:
            # The window is known only at the model call, and is nearly always what it was at the last.
            last = state.get("memory_paging", {}).get("budget")
            tokens = Budget(*last).recalled if last else CONTEXT_TOKENS
            turn.has_ids = self._shows_ids
            turn.context = self._memory.threads.recall(
                scope, thread_id, messages, tokens, abandoned, ids=turn.has_ids, owner=reader.owner
            )
        return update | _mark_seen(state) | self._record_recall(state, scope, turn, [], abandoned)

    def _claim_thread(self, state: MemoryState, runtime: Runtime[Any], scope: Scope, thread_id: str | None) -> None:
        """Raises `NotFoundError` if the thread is another user's."""
        configurable, registry = get_config()["configurable"], self._memory.thread_registry
        # A server's saver is an adapter that only its event loop may call.
        if (saver := configurable.get(CONFIG_KEY_CHECKPOINTER)) and not runtime.server_info:
            registry.track(saver)
        # A thread outlives its owner's erasure in a checkpointer that `erase` could not reach.
        if thread_id is not None and _user_of(state) not in (None, scope.user_id):
            raise NotFoundError("thread", thread_id)
        claimed = claim_of(configurable) == Claim(id(self._memory), scope, thread_id)
        caller = state.get("memory_caller")
        # A sub-agent may have a user id of its own, and still runs on its caller's thread.
        if not claimed and not (caller and (caller["only_helps"] or caller["is_enclosed"])):
            registry.claim(scope.user_id, thread_id)

    def _abandoned_ids(self, state: MemoryState, scope: Scope, thread_id: str | None) -> list[str]:
        """For a step after `retrieve`, which has looked in the checkpointer already."""
        with self._memory.storage.reading(scope) as reader:
            return abandoned_ids(reader, state, scope, thread_id, get_config()["configurable"], can_look=False)

    def _record_recall(
        self, state: MemoryState, scope: Scope, turn: TurnState, earlier_ids: list[str], abandoned: list[str]
    ) -> Update:
        hits = [hit for hit in turn.context.hits if hit.id not in turn.context.profile_ids] if turn.context else []
        update: Update = {"memory_ids": list(dict.fromkeys([*(hit.id for hit in hits), *earlier_ids]))}
        update |= self._keep(state, turn, scope)
        if abandoned != state.get("memory_left", []):
            update["memory_left"] = abandoned
        if not state.get("memory_tainted") and self._any_untrusted(scope, hits):
            update["memory_tainted"] = True
        return update

    def _any_untrusted(self, scope: Scope, hits: Sequence[Hit]) -> bool:
        """Whether any of the hits is other people's text, or a reply that was written after reading some."""
        if any(map(is_untrusted_hit, hits)):
            return True
        if not (replies := [hit.id for hit in hits if hit.kind == "message" and hit.author == "assistant"]):
            return False
        with self._memory.storage.reading(scope) as reader:
            found = reader.messages([reader.owner.key_of(id) or 0 for id in replies])
        return any(reply.tainted for reply in found.values())

    # 2. Around each model call

    def prepare_call(
        self,
        request: ModelRequest[Any],
        update: Update | None = None,
        most_tokens: int | None = None,
        *,
        apart: bool = False,
    ) -> ModelCall:
        """Saves the user's message, pages old messages out, and builds the prompt.

        A second try goes on from the first one's `update`, with at most `most_tokens` for the messages.
        `apart` leaves the user's message as it is, and puts all of memory's text in a message before it.
        """
        update = dict(update or {})
        state = cast(MemoryState, {**request.state, **update, "messages": request.state["messages"]})
        scope, thread_id = self._scope_and_thread(state, request.runtime)
        turn = self._turn_state(state)
        turn.unanswered = True
        update |= self._save_input_and_forget(state, turn, scope, thread_id, request.messages)
        with self._memory.storage.reading(scope) as reader:
            redactor = PromptRedactor(reader, thread_id)

        tools = set(map(_tool_name, request.tools))
        budget, space = self._window.budget(request), state.get("memory_options", {}).get("space")
        editable = "core_memory_append" in tools
        # Recall has just caught up with the vault, and a tool that writes a note does so itself.
        parts, references = self._memory.threads.stable_parts(
            scope, reader.owner, budget, space=space, editable=editable
        )
        before, thread = state.get("memory_paging", {}), (scope.user_id, thread_id)
        stable_tokens = sum(map(tokens_in, parts.values()))
        room = self._window.room_for_messages(request, budget, stable_tokens, before.get("through"))
        # Notes may hold saved pages, and a shared block other people's words.
        if (parts["vault"] or space) and not state.get("memory_tainted"):
            update["memory_tainted"] = True

        pager = Pager(
            state["messages"],
            None
            if self._keeps_messages
            else pages_of(self._memory, get_config()["configurable"], request.runtime.server_info),
            lambda old, evicted: self._summariser.fold(
                redactor.summary(self._summariser.latest(old, thread)),
                evicted,
                self._dates_of(scope, thread_id, evicted),
                thread,
                lambda: self._summary_model(request),
                budget,
            ),
            readable="archival_memory_read" in tools,
        )
        fit = pager.fit(
            redactor.messages(request.messages), before, room if most_tokens is None else min(room, most_tokens)
        )
        paging = fit.paging | {"budget": list(budget), "room": room}
        if summary := paging.get("summary"):
            paging["summary"] = self._summariser.latest(summary, thread)
        self._archive_results(state, scope, thread_id, fit)

        recalled, evicted = turn.context, paging.get("through") != before.get("through")
        # What was evicted can be recalled now.
        self._shows_ids = not tools.isdisjoint(("correct_fact", "forget_fact"))
        if not recalled or recalled.tokens > budget.recalled or evicted or (self._shows_ids and not turn.has_ids):
            recalled, changes = self._recall_again(state, turn, scope, thread_id, fit.queue, budget.recalled)
            update |= changes

        stable = [
            *parts.values(),
            recalled.profile,
            summary_text(fitted(redactor.summary(paging.get("summary", "")), budget)),
        ]
        passing = [recalled.recalled, turn.notice or ""]
        total = (
            budget.instructions + budget.tools + sum(map(tokens_in, stable)) + fit.tokens + tokens_in(recalled.recalled)
        )
        nearly_full = total >= _WARN_AT_WINDOW * budget.window or fit.tokens >= _WARN_AT_ROOM * room
        if nearly_full and not evicted and not before.get("warned"):
            passing.append(pressure_warning(can_save="archival_memory_insert" in tools))
            paging["warned"] = True
        if paging != before:
            update["memory_paging"] = paging
        if paged_out := pager.removable_ids(paging):
            update["messages"] = [RemoveMessage(id=id) for id in paged_out]
        turn.record.prepare(references, recalled, fit.shown)
        prompt = build_prompt(request, stable, fit.shown, passing, mark_cache=self._mark_cache, apart=apart)
        return ModelCall(prompt, update, fit.tokens, turn)

    def retry(self, request: ModelRequest[Any], failed: ModelCall, error: Exception) -> ModelCall:
        """Another call, if the provider refused this one for its length or its cache markers. Else raises `error`."""
        if self._mark_cache and refuses_cache_markers(error):
            self._mark_cache = False
            return self.prepare_call(request, failed.update)
        if not is_overflow(error):
            raise error
        self._window.learn(request.model, error, failed.message_tokens)
        return self.prepare_call(request, failed.update, failed.message_tokens // 2)

    def after_call(self, call: ModelCall, response: ModelResponse[Any]) -> None:
        call.turn.unanswered = False
        call.turn.record.answered(response.result)
        stamp_replies(response.result, call.request)
        state = cast(MemoryState, {**call.request.state, **call.update})
        if outer := _outer_turn(state):
            outer.add_sources(state.get("memory_ids", []), call.turn.record)

    def admit(self, state: MemoryState, runtime: Runtime[Any]) -> tuple[TurnState, Update]:
        """The first part of `prepare_call` alone, for a graph in which others call the model."""
        scope, thread_id = self._scope_and_thread(state, runtime)
        turn = self._turn_state(state)
        if update := self._keep(state, turn, scope):
            update["memory_left"] = self._abandoned_ids(state, scope, thread_id)
        return turn, update | self._save_input_and_forget(state, turn, scope, thread_id, state["messages"])

    def _save_input_and_forget(
        self, state: MemoryState, turn: TurnState, scope: Scope, thread_id: str | None, sent: Sequence[AnyMessage]
    ) -> Update:
        """Saves the user's message, and acts on a request to forget in it.

        By now the app's guardrails have run, so what they refused or redacted never reaches memory.
        """
        unsaved, tainted = state.get("memory_unsaved"), bool(state.get("memory_tainted"))
        if turn.resumes and turn.notice is None and unsaved is not None:
            # The app may have edited a message during the pause.
            self._save(scope, thread_id, as_read(edited_ids(state), (), state["messages"], sent))
        if turn.notice is None and (outer := _outer_turn(state)) and (notice := outer.admit()):
            turn.notice, turn.context = notice, None
        if unsaved and not turn.saved:
            turn.unsaved = as_read(unsaved, turn.unsaved, state["messages"], sent)
        waiting = turn.unsaved if unsaved and not turn.saved else []
        if turn.notice is None and (request := _forget_request(state, scope.user_id, waiting)):
            # What is to be forgotten may have come in the same run of messages.
            self._save(scope, thread_id, waiting[:-1], tainted=tainted)
            forgetter, waiting = self._memory.chat_forgetter, waiting[-1:]
            turn.notice = forgetter.handle_request(scope, thread_id, request, state["messages"][-1].id)
            turn.context = turn.context if request.kind == "unclear" else None
        self._save(scope, thread_id, waiting, tainted=tainted)
        turn.saved, turn.notice = turn.saved or bool(unsaved), turn.notice or ""
        if not unsaved:
            return {}
        ids = set(unsaved)
        saved = checksums([message for message in state["messages"] if message.id in ids])
        return {"memory_unsaved": [], "memory_checksums": state.get("memory_checksums", {}) | saved}

    def _archive_results(self, state: MemoryState, scope: Scope, thread_id: str | None, fit: Fit) -> None:
        """Archives the tool results that have just been evicted, or have just arrived and been cut short."""
        shown = {message.id: message for message in fit.shown if message.type == "tool"}
        arrived = list(takewhile(lambda message: message.type == "tool", reversed(fit.queue)))[::-1]
        cut = [result for result in arrived if shown.get(result.id, result) is not result]
        results = [m for m in (*fit.evicted, *cut) if m.type == "tool" and not is_marked(m, OWN, COPY)]
        if results and not state.get("memory_options", {}).get("private"):
            self._memory.archive.save_tool_results(scope, thread_id, {str(m.id): m.text for m in results})

    def _recall_again(
        self,
        state: MemoryState,
        turn: TurnState,
        scope: Scope,
        thread_id: str | None,
        shown: Sequence[AnyMessage],
        tokens: int,
    ) -> tuple[Context, Update]:
        """For a turn whose window has changed, or that resumes, maybe in another process and after a `forget`."""
        abandoned = self._abandoned_ids(state, scope, thread_id)
        turn.has_ids = self._shows_ids
        turn.context = self._memory.threads.recall(scope, thread_id, shown, tokens, abandoned, ids=turn.has_ids)
        # What the model has seen in this turn stays on the record.
        earlier = state.get("memory_ids", []) if messages_after(state["messages"], state.get("memory_seen")) else []
        return turn.context, self._record_recall(state, scope, turn, earlier, abandoned)

    def _dates_of(self, scope: Scope, thread_id: str | None, messages: Sequence[AnyMessage]) -> dict[str, date]:
        """By id, the day on which each message was said. Only long-term memory knows it."""
        with self._memory.storage.reading(scope) as reader:
            known = reader.known(thread_drafts(scope, thread_id, messages))
            return {m.source_id: m.at.date() for m in reader.messages([one.key for one in known if one]).values()}

    def _summary_model(self, request: ModelRequest[Any]) -> BaseChatModel | None:
        model = self._memory.model or request.model
        return self._named_model(model) if isinstance(model, str) else model

    def after_tool(self, request: ToolCallRequest, paused: GraphInterrupt | None = None) -> None:
        """Saves what the user typed in answer to the tool's `interrupt`, with the question if this process knows it."""
        answers, call = answers_so_far(), request.tool_call
        if not (answers or paused) or request.state.get("memory_unsaved") is None:
            return
        scope, thread_id = self._scope_and_thread(request.state, cast(Runtime[Any], request.runtime))
        with self._states_lock:
            asked = self._states.pop(f"{thread_id}:{call['id']}", TurnState()).question or question_in(call["args"])
            if paused:
                self._states[f"{thread_id}:{call['id']}"] = TurnState(scope.user_id, question=question_of(paused))
        if answers and (answer := typed_text(answers[-1])):
            self.save_answer(scope, thread_id, f"{call['id']}:{len(answers)}", asked, answer)

    def save_answer(self, scope: Scope, thread_id: str | None, id: str, question: str, answer: str) -> None:
        self._save(
            scope, thread_id, [AIMessage(question, id=f"{id}:question"), HumanMessage(answer, id=f"{id}:answer")]
        )

    # 3. Extract

    def extract(self, state: MemoryState, runtime: Runtime[Any]) -> Update:
        """The graph's extract node. It only saves the reply, which queues it: the worker extracts facts later."""
        with self._states_lock:
            turn = self._states.pop(state.get("memory_ticket", ""), TurnState())
        scope, thread_id = self._scope_and_thread(state, runtime)
        unsaved, update = state.get("memory_unsaved"), {"memory_unsaved": None, **_mark_seen(state)}
        if not state.get("memory_scope"):
            # An earlier middleware has ended the thread's first turn before `retrieve`.
            update["memory_scope"] = asdict(scope)
        if (latest := checksums(state["messages"])) != state.get("memory_checksums", {}):
            update["memory_checksums"] = latest
        input_was_saved = unsaved == [] or turn.saved
        if input_was_saved:
            # After a call that failed, the last message is a middleware's apology.
            messages = state["messages"][:-1] if turn.unanswered else with_structured_reply(state)
            self._save_replies(cast(MemoryState, {**state, "messages": messages}), turn, scope, thread_id, update)
        elif unsaved and turn.unanswered:
            # It was the saving that failed, and the caller must hear of it.
            self._save(scope, thread_id, turn.unsaved)
        elif unsaved:
            # The model was never called, so a guardrail turned the question away. It stays out of memory for good.
            given = state["messages"][: input_length(state["messages"], state.get("memory_seen"))]
            if drafts := thread_drafts(scope, thread_id, question := given[slice(*last_question(given))]):
                self._memory.message_writer.refuse(scope, drafts)
            refused = {message.id for message in question}
            update["memory_unsaved"] = [id for id in unsaved if id not in refused] or None
        return update

    def _save_replies(
        self, state: MemoryState, turn: TurnState, scope: Scope, thread_id: str | None, update: Update
    ) -> None:
        messages, tainted = state["messages"], bool(update.get("memory_tainted") or state.get("memory_tainted"))
        given = input_length(messages, state.get("memory_seen"))
        end = last_question(messages[:given])[1]
        # A user's message that appeared during the turn is not the question: a tool or a middleware wrote it.
        said = [*messages[:end][-1:], *(message for message in messages[given:] if message.type == "ai")]
        drafts = [replace(draft, tainted=tainted) for draft in thread_drafts(scope, thread_id, said)]
        if any(draft.origin == "assistant" for draft in drafts):
            drafts = turn.record.attach(drafts)
            if self._memory.extraction.uses_model:
                drafts = with_tool_results(drafts, messages[given:])
            used = [*state.get("memory_ids", []), *_echoed_profile(turn.context, drafts)]
            self._memory.message_writer.save_replies(scope, drafts, used)

    # Shared by the steps

    def drop(self, user_id: str, _owner_key: int) -> None:
        """Forgets what this process holds of an erased user's turns."""
        self._summariser.drop(user_id)
        with self._states_lock:
            for ticket in [ticket for ticket, turn in self._states.items() if turn.user_id == user_id]:
                del self._states[ticket]

    def _turn_state(self, state: MemoryState) -> TurnState:
        """An empty one for a run that has resumed."""
        with self._states_lock:
            return self._states.get(state.get("memory_ticket", "")) or TurnState()

    def _keep(self, state: MemoryState, turn: TurnState, scope: Scope) -> Update:
        """The update through which the turn's later steps find `turn`."""
        if turn is self._turn_state(state):
            return {}
        ticket, turn.user_id = uuid4().hex, scope.user_id
        with self._states_lock:
            self._states[ticket] = turn
        return {"memory_ticket": ticket}

    def _scope_and_thread(self, state: MemoryState, runtime: Runtime[Any]) -> tuple[Scope, str | None]:
        configurable, saved = get_config()["configurable"], state.get("memory_scope")
        scope, thread_id = turn_scope(configurable, runtime.context, saved, self._default_user), thread_of(configurable)
        if not saved or saved["user_id"] != scope.user_id:
            self._memory.thread_registry.claim(scope.user_id, thread_id)
        # A run that resumes does not pass through `retrieve`, and may be the first to ask for a private thread.
        was_private = state.get("memory_options", {}).get("private")
        if thread_id and not was_private and options_of(configurable, runtime.context).get("private"):
            self._memory.consent.make_private(thread_id, user_id=scope.user_id)
        return scope, thread_id

    def _save(
        self, scope: Scope, thread_id: str | None, messages: Sequence[AnyMessage], *, tainted: bool = False
    ) -> None:
        if drafts := thread_drafts(scope, thread_id, messages):
            drafts = [replace(draft, tainted=tainted and draft.origin == "assistant") for draft in drafts]
            # A hosted embedder is left to the worker, so that the reply waits for one call: the query's. Claiming a
            # thread made its owner, so one who is missing now has been erased since, and is not made again.
            embed = self._memory.embedder.is_local
            self._memory.message_writer.save(scope, drafts, dated=False, embed=embed, create=thread_id is None)


def _echoed_profile(context: Context | None, drafts: Sequence[Message]) -> list[str]:
    """The ids of the profile's facts that share a word with the reply. Forgetting one must reach that reply."""
    if not (context and context.profile):
        return []
    said = {term for draft in drafts if draft.origin == "assistant" for term in terms(draft.text)}
    return [hit.id for hit in context.hits if hit.id in context.profile_ids and not said.isdisjoint(terms(hit.text))]


def _new_ids(state: MemoryState, thread_id: str | None) -> list[str]:
    """The ids of the run's input. A caller with no thread resends the whole conversation under new ids."""
    messages, briefs = state["messages"], set(state.get("memory_briefs", ()))
    if thread_id is not None and get_config()["configurable"].get(CONFIG_KEY_CHECKPOINTER):
        new = messages_after(messages, state.get("memory_seen"))
    else:
        new = messages[last_question(messages)[0] :]
    return [message.id for message in new if message.id and message.id not in briefs]


def _is_delegated(state: MemoryState) -> bool:
    """Whether the run answers another agent, or is part of a turn that the graph above it saves."""
    if not (caller := state.get("memory_caller")):
        return False
    asked = last_user_index(state["messages"])
    is_brief = asked is None or state["messages"][asked].id in state.get("memory_briefs", ())
    return is_brief or caller["only_helps"] or caller["is_enclosed"]


def _outer_turn(state: MemoryState) -> EnclosingTurn | None:
    """For a sub-agent, the same user's turn in the graph above it."""
    caller = state.get("memory_caller")
    outer = enclosing_turn(get_config()["configurable"]) if caller and caller["is_enclosed"] else None
    return outer if outer and _user_of(outer.state) == _user_of(state) else None


def _user_of(state: Mapping[str, Any]) -> str | None:
    return (state.get("memory_scope") or {}).get("user_id")


def _tool_name(tool: BaseTool | dict[str, Any]) -> object:
    """A model that has tools bound to it holds them in its provider's format."""
    return tool.name if isinstance(tool, BaseTool) else tool.get("function", tool).get("name")


def _forget_request(state: MemoryState, user_id: str, read: Sequence[AnyMessage]) -> ForgetRequest | None:
    """The request in the message that is about to be answered. `read` has it as the app's guardrails left it."""
    messages = state["messages"]
    if not messages or not users_own(state, user_id)[-1] or _is_delegated(state):
        return None
    question = read[-1] if read and read[-1].id == messages[-1].id else messages[-1]
    return LANGUAGE.forgetting.parse_forget_request(question.text)


def _mark_seen(state: MemoryState) -> Update:
    """The update that marks the messages as dealt with."""
    messages = state["messages"]
    update: Update = {"memory_seen": messages[-1].id if messages else None}
    if not state.get("memory_tainted") and (
        state.get("memory_briefs") or has_outside_text(messages, state.get("memory_seen"))
    ):
        update["memory_tainted"] = True
    return update
