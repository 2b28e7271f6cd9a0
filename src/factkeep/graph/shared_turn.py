"""One run of a hand-built graph, whose nodes and agents all take part in the same `Turn`.

The app's nodes neither get memory's keys nor return them, and some run in subgraphs. So while the run lasts, those
keys are kept here, and every node finds this object in its config. They are written to the state for the next run.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast
from uuid import uuid4

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, convert_to_messages
from langgraph.config import get_config
from langgraph.runtime import get_runtime
from langgraph.types import Command, Overwrite, StateSnapshot

from factkeep.domain.scope import Scope
from factkeep.facts.speech import is_from_user, messages_after
from factkeep.graph.delegation import current_caller, messages_in, read_key
from factkeep.graph.interrupts import question_in, typed_text
from factkeep.graph.langgraph_internals import CONFIG_KEY_SEND
from factkeep.graph.provenance import input_length, users_own
from factkeep.graph.record import TurnRecord
from factkeep.graph.run import SAVED_KEYS, MemoryState, thread_of
from factkeep.graph.thinking import stamp_replies
from factkeep.graph.turn import Turn, TurnState, Update
from factkeep.memory import Memory


class SharedTurn:
    """Any thread of the run may call it. The methods that take the lock block, and the rest suit an event loop.

    Args:
        configurable: The run's.
        input: The run's.
        paused: For a run that resumes or repeats a turn, the state that it starts from.
    """

    def __init__(
        self, memory: Memory, turn: Turn, configurable: Mapping[str, Any], input: Any, paused: StateSnapshot | None
    ) -> None:
        self.memory = memory
        self._turn = turn
        self._lock = threading.RLock()
        self._thread_id = thread_of(configurable)
        self._depth = _depth(configurable) + 1
        self._node: Mapping[str, Any] | None = None
        """The config of one of the graph's own tasks. It reads the latest state, even after that task has ended."""
        self._paused = paused.values if paused else {}
        self._written = {key: self._paused[key] for key in SAVED_KEYS if key in self._paused}
        self.state: dict[str, Any] = dict(self._written)
        if caller := current_caller():
            self.state["memory_caller"] = caller
        self._has_begun = "memory_scope" in self.state
        self._with_ids: dict[int, tuple[object, AnyMessage]] = {}
        self._requests: dict[str, tuple[ModelRequest[Any], str | None]] = {}
        """By node, its last prompt, and the id of the message that the reply will follow."""

        sent = messages_in(input.update if isinstance(input, Command) else input)
        self._sent_count = len(sent)
        if paused and (paused.metadata or {}).get("source") == "update":
            # The app has changed the thread with `update_state`, as it does to add or replace the user's message.
            sent = [*sent, *self._messages()[-1:]]
        self._answer, self._question = _answer_in(input, paused)
        self._typed = {self._answer, *(message.text for message in sent if paused and is_from_user(message))} - {""}
        """What the user typed to resume the run. A node may add it to the messages."""

    # The graph's own nodes

    def retrieve(self) -> Update:
        return self._as_node(self._begin)

    def extract(self) -> Update:
        return self._as_node(self._finish)

    def prompt(self, request: ModelRequest[Any], *, apart: bool) -> list[AnyMessage]:
        """The messages to send in place of the request's."""
        config = get_config()
        with self._lock:
            self.attach(config["configurable"])
            turn, node = self._admit(), config["metadata"]["langgraph_node"]
            messages = self.identified(request.messages)
            self._stamp_reply(node, messages)
            request = request.override(messages=messages, state=cast(Any, self._with(self._messages() or messages)))
            call = self._turn.prepare_call(request, apart=apart)
            self._apply(call.update)
            # The node makes the call itself, and only fails or goes on.
            turn.unanswered = False
            turn.record.answered(())
            self._requests[node] = call.request, messages[-1].id if messages else None
            if self._is_own(config["configurable"]) and (changes := self._changes()):
                config["configurable"][CONFIG_KEY_SEND](list(changes.items()))
        return [*filter(None, [call.request.system_message]), *call.request.messages]

    def close(self) -> None:
        """Saves an answer to an `interrupt`, in a run that reached no other step of memory's."""
        with self._lock:
            self._save_answer()

    # For the agents and tools inside the graph: see `EnclosingTurn`

    def attach(self, configurable: Mapping[str, Any]) -> None:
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
            return self._admit().notice or "" if self._has_begun else ""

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
            stored = read_key(configurable, "messages") or []
            messages = self.identified(stored)
            step(messages)
            self._written = {}
            # Memory knows messages by their ids, and a reducer such as `operator.add` gives them none.
            lacked_ids = any(old is not new for old, new in zip(stored, messages, strict=True))
            return self._changes() | ({"messages": Overwrite(messages)} if lacked_ids else {})

    def _begin(self, messages: Sequence[AnyMessage]) -> None:
        self._save_answer()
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
            self._answer = ""
            self._finish(messages[: messages.index(typed)])
        if typed or not self._has_begun:
            self._begin(messages)
        self._save_answer()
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
        self._save_answer(even_if_added=True)
        self._apply(self._turn.extract(self._with(messages), get_runtime()))

    def _save_answer(self, *, even_if_added: bool = False) -> None:
        """Saves what the user typed to resume the run, unless it has become the message that opens a turn."""
        answer, scope = self._answer, self.state.get("memory_scope")
        if not (answer and scope):
            return
        self._answer = ""
        if even_if_added or not any(map(self._was_typed, self._unseen(self._messages()))):
            self._typed.discard(answer)
            self._turn.save_answer(Scope(**scope), self._thread_id, uuid4().hex, self._question, answer)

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
        return _depth(configurable) == self._depth

    def _was_typed(self, message: BaseMessage) -> bool:
        return is_from_user(message) and message.text in self._typed

    def _messages(self) -> list[AnyMessage]:
        return self.identified((read_key(self._node, "messages") if self._node else self._paused.get("messages")) or [])

    def _unseen(self, messages: Sequence[AnyMessage]) -> Sequence[AnyMessage]:
        return cast(Sequence[AnyMessage], messages_after(messages, self.state.get("memory_seen")))

    def identified(self, messages: Sequence[Any]) -> list[AnyMessage]:
        """As LangChain messages with ids. One that lacks an id gets the same one each time that it is seen."""
        for raw in messages:
            if not (isinstance(raw, BaseMessage) and raw.id):
                [message] = convert_to_messages([raw])
                with_id = cast(AnyMessage, message.model_copy(update={"id": message.id or str(uuid4())}))
                # The raw one is kept too, or Python could give its `id` to another object.
                self._with_ids.setdefault(id(raw), (raw, with_id))
        return [self._with_ids.get(id(raw), (raw, raw))[1] for raw in messages]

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


def _depth(configurable: Mapping[str, Any]) -> int:
    # A number in a namespace tells apart the graphs that one node calls.
    return sum(not part.isdigit() for part in configurable.get("checkpoint_ns", "").split("|") if part)


def _answer_in(input: Any, paused: StateSnapshot | None) -> tuple[str, str]:
    """What the user has typed to resume the run, and the question that it answers."""
    resume = input.resume if isinstance(input, Command) else None
    for asked in paused.interrupts if paused else ():
        if answer := typed_text(resume.get(asked.id) if isinstance(resume, dict) else resume):
            return answer, question_in(asked.value)
    return "", ""


def _is_from_model(message: BaseMessage) -> bool:
    """As against a fixed reply that a node has written. LangChain makes up an id where the provider gives none."""
    is_generated = bool(message.response_metadata) or str(message.id).startswith("lc_run")
    return isinstance(message, AIMessage) and is_generated
