"""`memory.turns`: what memory does before and after a reply, for the graph and the middleware alike."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from factkeep.domain.inputs import checked_id
from factkeep.domain.items import Message
from factkeep.domain.results import Context
from factkeep.domain.scope import Scope
from factkeep.memory.intake import drafts_of
from factkeep.memory.parts import Parts
from factkeep.stores.ledger import accounts

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage
    from langgraph.checkpoint.base import BaseCheckpointSaver

CONTEXT_TOKENS = 800
_HISTORY_MESSAGES = 4


class Turns:
    """In each call, `window` is the thread as the agent holds it, and `seen` the id of the last message that was
    in it at the previous call.
    """

    def __init__(self, parts: Callable[[], Parts]) -> None:
        self._parts = parts
        self._savers: WeakSet[BaseCheckpointSaver[Any]] = WeakSet()

    def track(self, saver: BaseCheckpointSaver[Any]) -> None:
        """Has `erase` delete a user's threads from this checkpointer too."""
        self._savers.add(saver)

    def claim(self, scope: Scope, thread_id: str | None) -> None:
        """Raises `NotFoundError` if the thread is another user's."""
        if thread_id is not None:
            accounts.claim_thread(self._parts().ledger, scope.user_id, checked_id(thread_id, "thread_id"))

    def begin(
        self, scope: Scope, thread_id: str | None, window: Sequence[BaseMessage], seen: str | None = None
    ) -> Context:
        """Saves what has been said since `seen`, and recalls what bears on the user's last words."""
        self.claim(scope, thread_id)
        start, _ = _question(window)
        # A caller who keeps no thread sends the whole conversation each time, under new ids.
        if thread_id is not None:
            start = min(start, _after(window, seen) or 0)
        if drafts := _drafts(scope, thread_id, window[start:]):
            self._parts().gate.save(scope, drafts, dated=False)
        return self.recall(scope, thread_id, window)

    def recall(self, scope: Scope, thread_id: str | None, window: Sequence[BaseMessage]) -> Context:
        start, end = _question(window)
        earlier = window[max(start - _HISTORY_MESSAGES, 0) : start]
        return self._parts().recall.context(
            scope,
            "\n".join(draft.text for draft in _drafts(scope, thread_id, window[start:end])),
            max_tokens=CONTEXT_TOKENS,
            now=None,
            history=[draft.text for draft in _drafts(scope, thread_id, earlier)],
            thread_id=thread_id,
            window={message.id for message in window if message.id},
        )

    def finish(
        self,
        scope: Scope,
        thread_id: str | None,
        window: Sequence[BaseMessage],
        seen: str | None = None,
        *,
        used: Collection[str] = (),
    ) -> None:
        """Saves the replies. Embedding and extraction follow in the background."""
        given = _after(window, seen) or _question(window)[1]
        start, end = _question(window[:given])
        # The question goes in again, in case a middleware has redacted it. A user's message that appeared during
        # the turn does not: a tool or a middleware wrote it.
        said = [*window[start:end], *(message for message in window[given:] if message.type == "ai")]
        if drafts := _drafts(scope, thread_id, said):
            self._parts().gate.save(scope, drafts, dated=False, used=used, embed=False)

    def delete(self, thread_ids: Collection[str]) -> None:
        """Deletes the threads' checkpoints."""
        if not thread_ids:
            return
        own = self._parts().checkpointer
        own.delete_threads(thread_ids)
        for saver in set(self._savers) - {own}:
            for thread_id in thread_ids:
                saver.delete_thread(thread_id)


def _after(window: Sequence[BaseMessage], id: str | None) -> int | None:
    """Where the messages that follow `id` start, if the window still holds it."""
    return next((end for end in range(len(window), 0, -1) if window[end - 1].id == id), None) if id else None


def _question(window: Sequence[BaseMessage]) -> tuple[int, int]:
    """Where the last run of the user's messages starts and ends."""
    end = len(window)
    while end and not (window[end - 1].type == "human" and _is_speech(window[end - 1])):
        end -= 1
    start = end
    while start and window[start - 1].type in ("human", "system"):
        start -= 1
    return start, end


def _is_speech(message: BaseMessage) -> bool:
    # LangChain's middleware marks the summaries and notices that it writes in the user's voice.
    return message.type in ("human", "ai") and "lc_source" not in message.additional_kwargs


def _drafts(scope: Scope, thread_id: str | None, messages: Sequence[BaseMessage]) -> list[Message]:
    speech = list(filter(_is_speech, messages))
    return drafts_of(speech, place=scope.place, thread_id=thread_id, at=datetime.now().astimezone(), metadata={})
