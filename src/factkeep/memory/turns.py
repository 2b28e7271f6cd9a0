"""`memory.turns`: what memory does before and after a reply, for the graph and the middleware alike."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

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
    """In each call, `window` is the thread as the agent holds it."""

    def __init__(self, parts: Callable[[], Parts]) -> None:
        self._parts = parts
        self._savers: list[BaseCheckpointSaver[Any]] = []

    def track(self, saver: BaseCheckpointSaver[Any]) -> None:
        """Has `erase` delete a user's threads from this checkpointer too."""
        if not any(saver is known for known in self._savers):
            self._savers.append(saver)

    def claim(self, scope: Scope, thread_id: str) -> None:
        """Raises `NotFoundError` if the thread is another user's."""
        accounts.claim_thread(self._parts().ledger, scope.user_id, checked_id(thread_id, "thread_id"))

    def begin(self, scope: Scope, thread_id: str | None, window: Sequence[BaseMessage]) -> Context:
        """Saves what the user has just said, and recalls what bears on it."""
        if thread_id is not None:
            self.claim(scope, thread_id)
        start, end = _question(window)
        if drafts := _drafts(scope, thread_id, window[start:end]):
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
        self, scope: Scope, thread_id: str | None, window: Sequence[BaseMessage], used: Collection[str] = ()
    ) -> None:
        """Saves the reply. Embedding and extraction follow in the background."""
        _, end = _question(window)
        if drafts := _drafts(scope, thread_id, window[end:]):
            self._parts().gate.save(scope, drafts, dated=False, used=used, embed=False)

    def delete(self, thread_ids: Collection[str]) -> None:
        """Deletes the threads' checkpoints."""
        for thread_id in thread_ids:
            for saver in (self._parts().checkpointer, *self._savers):
                saver.delete_thread(thread_id)


def _question(window: Sequence[BaseMessage]) -> tuple[int, int]:
    """Where the last run of the user's messages starts and ends."""
    end = len(window)
    while end and window[end - 1].type != "human":
        end -= 1
    start = end
    while start and window[start - 1].type in ("human", "system"):
        start -= 1
    return start, end


def _drafts(scope: Scope, thread_id: str | None, messages: Sequence[BaseMessage]) -> list[Message]:
    speech = [message for message in messages if message.type != "tool"]
    return drafts_of(speech, place=scope.place, thread_id=thread_id, at=datetime.now().astimezone(), metadata={})
