"""One run of a hand-built graph, whose nodes and agents all take part in the same `Turn`.

The app's nodes neither get memory's keys nor return them, and some run in subgraphs. So while the run lasts, those
keys are kept here, and every node finds this object in its config. They are written to the state for the next run.
"""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any, cast
from uuid import uuid4

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, SystemMessage, convert_to_messages
from langgraph.config import get_config
from langgraph.runtime import get_runtime
from langgraph.types import Command, Interrupt, StateSnapshot

from factkeep.domain.errors import ConfigurationError
from factkeep.domain.scope import Scope
from factkeep.facts.speech import is_from_user, messages_after
from factkeep.graph.delegation import current_caller, messages_in, read_key, strings_in
from factkeep.graph.interrupts import question_in, typed_text
from factkeep.graph.provenance import input_length, users_own
from factkeep.graph.record import TurnRecord
from factkeep.graph.run import SAVED_KEYS, MemoryState, thread_of
from factkeep.graph.thinking import stamp_replies
from factkeep.graph.turn import Turn, TurnState, Update
from factkeep.langgraph_internals import CONFIG_KEY_SEND, CONFIG_KEY_TASK_ID
from factkeep.memory import Memory


class SharedTurn:
    """Any thread of the run may call it. The methods that take the lock block, and the rest suit an event loop.

    Args:
        configurable: The run's.
        input: The run's.
        paused: For a run that resumes or repeats a turn, the state that it starts from.
        cached: The names of the nodes whose results LangGraph caches.
        private: Whether the run asks for a private thread.
        is_saved: Whether a checkpointer keeps the run's thread.
    """

    def __init__(
        self,
        memory: Memory,
        turn: Turn,
        configurable: Mapping[str, Any],
        input: Any,
        paused: StateSnapshot | None,
        *,
        cached: Collection[str],
        private: bool,
        is_saved: bool,
    ) -> None:
        self._cached = cached
        self._private = private
        self.memory = memory
        self._turn = turn
        self._lock = threading.RLock()
        self._thread_id = thread_of(configurable)
        self._id_prefix = self._thread_id if is_saved else uuid4().hex
        self._with_ids: dict[int, tuple[object, BaseMessage]] = {}
        self._depth = len(_path(configurable)) + 1
        self._node: Mapping[str, Any] | None = None
        """The config of one of the graph's own tasks. It reads the latest state, even after that task has ended."""
        self._paused = paused.values if paused else {}
        self._written = {key: self._paused[key] for key in SAVED_KEYS if key in self._paused}
        self.state: dict[str, Any] = dict(self._written)
        if caller := current_caller():
            # Another graph's turn is out of reach of a run that has a thread or a memory of its own.
            only_helps = caller["only_helps"] or caller["is_enclosed"]
            self.state["memory_caller"] = caller | {"only_helps": only_helps, "is_enclosed": False}
        self._has_begun = "memory_scope" in self.state
        self._requests: dict[str, tuple[ModelRequest[Any], str | None]] = {}
        """By node, its last prompt, and the id of the message that the reply will follow."""
        self._unsent: dict[str, Update] = {}
        """By task, the changes to memory's keys that wait for its node to succeed."""

        sent = messages_in(input.update if isinstance(input, Command) else input)
        self._sent_count = len(sent)
        if paused and (paused.metadata or {}).get("source") == "update":
            # The app has changed the thread with `update_state`, as it does to add or replace the user's message.
            sent = [*sent, *self._messages()[-1:]]
        self._answers = dict(_answers_in(input, paused))
        """What the user typed to resume the run, until it is saved, with the interrupt that each answers."""
        typed = [message.text for message in sent if paused and is_from_user(message)] if sent else strings_in(input)
        self._typed = {*self._answers, *typed}
        """The user's words that were not in the run's messages. A node may add them as one."""

    # The graph's own nodes

    def retrieve(self) -> Update:
        return self._as_node(self._begin)

    def extract(self) -> Update:
        return self._as_node(self._finish)

    def prompt(self, request: ModelRequest[Any], *, apart: bool) -> list[AnyMessage]:
        """The messages to send in place of the request's, which may be in any form that LangChain takes."""
        config = get_config()
        with self._lock:
            self.attach(config["configurable"])
            turn, node = self._admit(), config["metadata"]["langgraph_node"]
            messages = self.identified(request.messages)
            self._stamp_reply(node, messages)
            if not request.system_message and messages and isinstance(first := messages[0], SystemMessage):
                request, messages = request.override(system_message=first), messages[1:]
            request = request.override(messages=messages, state=cast(Any, self._with(self._messages() or messages)))
            call = self._turn.prepare_call(request, apart=apart)
            self._apply(call.update)
            # The node makes the call itself, and only fails or goes on.
            turn.unanswered = False
            turn.record.answered(())
            self._requests[node] = call.request, messages[-1].id if messages else None
            if self._is_own(config["configurable"]):
                self._unsent.setdefault(config["configurable"][CONFIG_KEY_TASK_ID], {}).update(self._changes())
        return [*filter(None, [call.request.system_message]), *call.request.messages]

    def after_node(self, configurable: Mapping[str, Any]) -> None:
        """Writes what the node's prompts changed, now that it has succeeded.

        LangGraph takes a failed node that has written anything for a finished one, and would not run it again.
        """
        if changes := self._unsent.pop(configurable.get(CONFIG_KEY_TASK_ID, ""), None):
            configurable[CONFIG_KEY_SEND](list(changes.items()))

    def close(self) -> None:
        """Saves an answer to an `interrupt`, in a run that reached no other step of memory's."""
        with self._lock:
            self._save_answers()

    # For the agents and tools inside the graph: see `EnclosingTurn`

    def attach(self, configurable: Mapping[str, Any]) -> None:
        if (node := _path(configurable)[self._depth - 1]) in self._cached:
            raise ConfigurationError(
                f"The node {node!r} uses memory and is cached, so one user could get another's reply. Remove its "
                "cache_policy."
            )
        if self._node is None and self._is_own(configurable):
            self._written = {k: value for k in SAVED_KEYS if (value := read_key(configurable, k)) is not None}
            self.state, self._node = self._written | self.state, configurable

    def user_messages(self) -> list[AnyMessage]:
        state = self._with(self._messages())
        own = users_own(state, self.state["memory_scope"]["user_id"]) if self._has_begun else []
        pairs = zip(state["messages"], own, strict=False)
        return [message for message, is_own in pairs if is_own or self._was_typed(message)]

    def state_for(self, messages: Sequence[AnyMessage]) -> dict[str, Any]:
        given, users = self.identified(messages), {message.id for message in self.user_messages()}
        briefs = [message.id for message in given if is_from_user(message) and message.id not in users]
        return {**self.state, "messages": given, "memory_seen": None, "memory_briefs": briefs}

    def admit(self) -> str:
        with self._lock:
            return (self._admit().notice or "") if self._has_begun else ""

    def add_sources(self, ids: Sequence[str], record: TurnRecord) -> None:
        with self._lock:
            if self._has_begun:
                self.state["memory_ids"] = list(dict.fromkeys([*self.state.get("memory_ids", ()), *ids]))
                self._admit().record.include(record)

    # The steps

    def _as_node(self, step: Callable[[Sequence[AnyMessage]], None]) -> Update:
        """In a subgraph, the memory nodes do nothing: the turn is the outer graph's."""
        configurable = get_config()["configurable"]
        if not self._is_own(configurable):
            return {}
        with self._lock:
            self.attach(configurable)
            step(self._messages())
            self._written = {}
            return self._changes()

    def _begin(self, messages: Sequence[AnyMessage]) -> None:
        self._save_answers()
        if self.state.get("memory_unsaved") is not None:
            # The last turn never reached `extract`, so what its nodes wrote comes before this one's input.
            later = self._unseen(messages)
            self._note_briefs(messages, later[: len(later) - self._sent_count])
        self._apply(self._turn.retrieve(self._with(messages), get_runtime()))
        # There is no telling what the graph's nodes read, so their replies are never taken on trust.
        self.state["memory_tainted"] = self._has_begun = True

    def _admit(self) -> TurnState:
        messages = self._messages()
        typed = next((message for message in self._unseen(messages) if self._was_typed(message)), None)
        if typed and self._has_begun:
            # The graph asks for each message with `interrupt`, and so has many turns in one run.
            self._answers.pop(typed.text, None)
            self._finish(messages[: messages.index(typed)])
        if typed or not self._has_begun:
            self._begin(messages)
        self._save_answers()
        return self._save_input(messages)

    def _save_input(self, messages: Sequence[AnyMessage]) -> TurnState:
        given = messages[: input_length(messages, self.state.get("memory_seen"))]
        turn, update = self._turn.admit(self._with(given), get_runtime())
        self._apply(update)
        return turn

    def _finish(self, messages: Sequence[AnyMessage]) -> None:
        if not self._has_begun:
            self._begin(messages)
        later = self._unseen(messages)
        self._note_briefs(messages, later)
        # With no sign that a model has read the user's message, `extract` takes it that a guardrail refused it.
        if self.state.get("memory_unsaved") == [] or any(map(_is_from_model, later)):
            self._save_input(messages)
        self._save_answers(even_if_added=True)
        self._apply(self._turn.extract(self._with(messages), get_runtime()))

    def _save_answers(self, *, even_if_added: bool = False) -> None:
        """Saves what the user typed to resume the run, unless it has become the message that opens a turn."""
        if not (self._answers and (saved := self.state.get("memory_scope"))):
            return
        scope, answers, self._answers = Scope(**saved), self._answers, {}
        if self._private and self._thread_id:
            self.memory.consent.make_private(self._thread_id, user_id=scope.user_id)
        added = {message.text for message in self._unseen(self._messages()) if is_from_user(message)}
        for answer, asked in answers.items():
            if even_if_added or answer not in added:
                self._typed.discard(answer)
                question = question_in(asked.value)
                # An answer that is sent again after a failure gets the same id. One node's interrupts all share theirs.
                self._turn.save_answer(scope, self._thread_id, _id_from(asked.id, question, answer), question, answer)

    def _note_briefs(self, messages: Sequence[AnyMessage], added: Sequence[AnyMessage]) -> None:
        """Of the messages that nodes have `added`, those in the user's role are never to be taken for the user's."""
        briefs = {*self.state.get("memory_briefs", ()), *(m.id for m in added if not self._was_typed(m))}
        self.state["memory_briefs"] = [m.id for m in messages if m.id in briefs and is_from_user(m)]

    def _stamp_reply(self, node: str, messages: Sequence[AnyMessage]) -> None:
        """Does for the node's last reply what `Turn.after_call` would have done, so that its thinking is kept."""
        if last := self._requests.get(node):
            stamp_replies(messages_after(messages, last[1])[:1], last[0])

    # The state

    def _is_own(self, configurable: Mapping[str, Any]) -> bool:
        return len(_path(configurable)) == self._depth

    def _was_typed(self, message: BaseMessage) -> bool:
        return is_from_user(message) and message.text in self._typed

    def _messages(self) -> list[AnyMessage]:
        stored = read_key(self._node, "messages") if self._node else self._paused.get("messages")
        return self.identified(stored or [], is_thread=True)

    def _unseen(self, messages: Sequence[AnyMessage]) -> Sequence[AnyMessage]:
        return cast(Sequence[AnyMessage], messages_after(messages, self.state.get("memory_seen")))

    def identified(self, messages: Sequence[Any], *, is_thread: bool = False) -> list[AnyMessage]:
        """As LangChain messages with ids, by which memory knows them. A reducer such as `operator.add` gives none.

        The id of such a message comes from its thread and its text, so that it is the same in every run. If no
        thread is kept, the same words in another run are a new message.
        """
        found: list[Any] = list(messages)
        repeats = Counter[str]()
        for position, raw in enumerate(messages):
            if not (isinstance(raw, BaseMessage) and raw.id):
                [message] = convert_to_messages([raw])
                said = f"{self._id_prefix}:{message.type}:{message.text}"
                repeats[said] += 1
                with_id = message.model_copy(update={"id": message.id or _id_from(repeats[said], said)})
                # A node may pass on only some of the thread. The raw one is kept so that its `id` stays its own.
                _, as_first_seen = self._with_ids.setdefault(id(raw), (raw, with_id))
                found[position] = with_id if is_thread else as_first_seen
        return found

    def _with(self, messages: Sequence[AnyMessage]) -> MemoryState:
        return cast(MemoryState, {**self.state, "messages": list(messages)})

    def _apply(self, update: Update) -> None:
        self.state |= {key: value for key, value in update.items() if key != "messages"}

    def _changes(self) -> Update:
        """What the graph's state lacks. The caller writes it."""
        now = {key: self.state[key] for key in SAVED_KEYS if key in self.state}
        changes = {key: value for key, value in now.items() if self._written.get(key, ...) != value}
        self._written = now
        return changes


def _path(configurable: Mapping[str, Any]) -> list[str]:
    """The names of the nodes that lead from the outermost graph to a task."""
    parts = configurable.get("checkpoint_ns", "").split("|")
    # A number tells apart the graphs that one node calls.
    return [part.partition(":")[0] for part in parts if part and not part.isdigit()]


def _answers_in(input: Any, paused: StateSnapshot | None) -> Iterator[tuple[str, Interrupt]]:
    resume = input.resume if isinstance(input, Command) else None
    for asked in paused.interrupts if paused else ():
        if answer := typed_text(resume.get(asked.id) if isinstance(resume, dict) else resume):
            yield answer, asked


def _id_from(*parts: object) -> str:
    return blake2b(":".join(map(str, parts)).encode(errors="replace"), digest_size=16).hexdigest()


def _is_from_model(message: BaseMessage) -> bool:
    """False for a fixed reply that a node wrote. A model's has the provider's metadata, or an id from LangChain."""
    is_generated = bool(message.response_metadata) or str(message.id).startswith("lc_run")
    return isinstance(message, AIMessage) and is_generated
