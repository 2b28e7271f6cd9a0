"""Asks the user in the chat before a memory is kept."""

from asyncio import to_thread
from collections.abc import Mapping
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import interrupt

from factkeep.domain.results import ReviewItem
from factkeep.facts.speech import last_user_index
from factkeep.graph.run import MemoryState, thread_of, turn_scope
from factkeep.memory import Memory

_HOW = 'Resume with "approve", "reject", or a dict from each id to one of those or to {"text": "other words"}.'


class ConsentMiddleware(AgentMiddleware[MemoryState, Any]):
    """After the reply, interrupts the run with the memories of this turn that the user's policy says to ask about.

    The interrupt's value has `memories`, each with `id`, `text` and `why`. Any that the answer leaves out stay in
    the review queue. The turn waits for extraction, but only for users who have chosen to be asked.
    """

    state_schema = MemoryState

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def after_agent(self, state: MemoryState, runtime: Runtime[Any]) -> None:
        configurable = get_config()["configurable"]
        user_id = turn_scope(configurable, runtime.context, state.get("memory_scope")).user_id
        thread_id, asked = thread_of(configurable), last_user_index(state["messages"])
        if thread_id is None or asked is None or not self._memory.consent.get(user_id=user_id).startswith("ask"):
            return
        if not (items := self._pending(user_id, thread_id, state["messages"][asked].id)):
            return
        memories = [{"id": item.id, "text": item.proposed.text, "why": item.why} for item in items]
        # A resumed run replays its earlier answers, so one that cannot be read must be asked past.
        while (decisions := _decisions(interrupt({"memories": memories, "how": _HOW}), items)) is None:
            continue
        for id, decision in decisions.items():
            if decision == "reject":
                self._memory.review.reject(id, user_id=user_id)
            else:
                text = None if decision == "approve" else decision["text"]
                self._memory.review.approve(id, user_id=user_id, text=text)

    async def aafter_agent(self, state: MemoryState, runtime: Runtime[Any]) -> None:
        await to_thread(self.after_agent, state, runtime)

    def _pending(self, user_id: str, thread_id: str, message_id: str | None) -> list[ReviewItem]:
        self._memory.worker.flush_for_reply(user_id)
        return [
            item
            for item in self._memory.review.pending(user_id=user_id)
            if any((said.thread_id, said.source_id) == (thread_id, message_id) for said in item.proposed.evidence)
        ]


def _decisions(answer: object, items: list[ReviewItem]) -> dict[str, Any] | None:
    """The answer for each item that it names, or None if it cannot be read."""
    given = answer if isinstance(answer, Mapping) else {item.id: answer for item in items}
    decisions = {item.id: given[item.id] for item in items if item.id in given}

    def is_clear(decision: object) -> bool:
        text = decision.get("text") if isinstance(decision, Mapping) else None
        return decision in ("approve", "reject") or (isinstance(text, str) and bool(text.strip()))

    return decisions if decisions and all(map(is_clear, decisions.values())) else None
