"""Evicts a thread's oldest messages from the prompt, adding them to the summary and to the stored transcript."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from langchain_core.messages import AnyMessage
from typing_extensions import TypedDict

from factkeep.facts.speech import last_user_index
from factkeep.paging.eviction import plan, queue_of
from factkeep.stores.checkpointers.pages import Pages


class Paging(TypedDict, total=False):
    """How far a thread has been paged. It is part of the thread's state."""

    summary: str
    through: str
    """The id of the last message that the summary covers."""
    page: str | None
    """The last page of the transcript. With no checkpointer there is none, and the state keeps every message."""
    warned: bool
    """Whether the agent has been warned since the last eviction."""
    budget: list[int]
    room: int
    """The tokens that were available for messages at the last model call."""


class Fit(NamedTuple):
    queue: list[AnyMessage]
    """The messages that have not been evicted, unclipped."""
    shown: list[AnyMessage]
    tokens: int
    paging: Paging
    evicted: Sequence[AnyMessage] = ()


class Pager(NamedTuple):
    thread: Sequence[AnyMessage]
    """The messages in the state."""
    pages: Pages | None
    fold: Callable[[str, Sequence[AnyMessage]], str]
    readable: bool

    def fit(self, messages: Sequence[AnyMessage], paging: Paging, room: int) -> Fit:
        """Fits `messages` into `room` tokens. They are the thread's messages, as changed by any other middleware."""
        queue = queue_of(messages, paging.get("through"))
        shown, tokens, evicted = plan(queue, room, readable=self.readable)
        if not evicted:
            return Fit(queue, shown, tokens, paging)
        ends = {message.id: i + 1 for i, message in enumerate(self.thread)}
        start = ends.get(paging.get("through"), 0)
        # The stored pages may be ahead of the state, because a subgraph starts each turn without state and a failed
        # call saves none. If so, resume from the last page.
        last = self.pages.get() if self.pages else None
        if last and (through := last.messages[-1].id) and ends.get(through, 0) > start:
            return self.fit(messages, paging | {"summary": last.summary, "through": through, "page": last.id}, room)

        end = max(start, *(ends.get(message.id, 0) for message in evicted))
        # A tool result with no call is in no group. Evict it with the message before it.
        while end < len(self.thread) and self.thread[end].type == "tool":
            end += 1
        if end == start:
            return Fit(queue, shown, tokens, paging)
        summary, page = self.fold(paging.get("summary", ""), evicted), None
        if self.pages:
            before = paging.get("page")
            page = self.pages.add(self.thread[start if before else 0 : end], summary, before)
        through = self.thread[end - 1].id or ""
        paging = paging | {"summary": summary, "through": through, "page": page, "warned": False}
        return Fit(queue_of(messages, through), shown, tokens, paging, self.thread[start:end])

    def removable_ids(self, paging: Paging) -> list[str]:
        """The ids of the paged-out messages that can be removed from the state.

        The current turn's stay until it ends.
        """
        if not paging.get("page"):
            return []
        question_index, queue = last_user_index(self.thread), queue_of(self.thread, paging["through"])
        kept = {message.id for message in queue}
        return [message.id for message in self.thread[:question_index] if message.id and message.id not in kept]


def transcript(messages: Sequence[AnyMessage], paging: Paging, pages: Pages | None) -> list[AnyMessage]:
    """The whole thread: the stored pages, followed by `messages`, which are those still in the state."""
    earlier = list(pages.back_from(paging.get("page"))) if pages else []
    parts = [*(page.messages for page in reversed(earlier)), messages]
    return list({message.id or id(message): message for part in parts for message in part}.values())
