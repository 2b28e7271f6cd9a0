"""`memory.turns`: what memory does before and after a reply, for the graph and the middleware alike."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakSet

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import checked_id
from factkeep.domain.items import Message
from factkeep.domain.results import Context, Hit
from factkeep.domain.scope import GENERAL, Scope
from factkeep.gate.requests import retracts_last, to_forget
from factkeep.memory import tracing
from factkeep.memory.forgetting import heed
from factkeep.memory.hearing import by_user, is_foreign_hit, since
from factkeep.memory.intake import drafts_of
from factkeep.memory.parts import Parts
from factkeep.paging.speech import is_speech, is_users
from factkeep.stores.ledger import accounts

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage
    from langgraph.checkpoint.base import BaseCheckpointSaver

logger = logging.getLogger("factkeep")

CONTEXT_TOKENS = 800
_HISTORY_MESSAGES = 4


class UnstorableMessageError(InvalidInputError):
    """A run's input has a message that is too long, or whose id or name is malformed."""


class UserCache(Protocol):
    def drop(self, user_id: str) -> None: ...


def check_storable(messages: Sequence[BaseMessage]) -> None:
    said = [message for message in messages if is_users(message)]
    try:
        drafts_of(said, place=GENERAL, thread_id=None, at=datetime.now(UTC), metadata={})
    except InvalidInputError as error:
        raise UnstorableMessageError(str(error)) from None


class Turns:
    """In each call, `window` is the thread as the agent holds it, and `seen` the id of the last message that was
    in it at the previous call.
    """

    def __init__(self, parts: Callable[[], Parts]) -> None:
        self._parts = parts
        self._savers: WeakSet[BaseCheckpointSaver[Any]] = WeakSet()
        self.caches: WeakSet[UserCache] = WeakSet()

    def drop_on_erase(self, cache: UserCache) -> None:
        self.caches.add(cache)

    def track(self, saver: BaseCheckpointSaver[Any]) -> None:
        """Has `erase` delete a user's threads from this checkpointer too."""
        self._savers.add(saver)

    def savers(self) -> list[BaseCheckpointSaver[Any]]:
        """Every checkpointer that may hold a thread, the memory's own first."""
        own = self._parts().checkpointer
        return [own, *(saver for saver in list(self._savers) if saver is not own)]

    def claim(self, scope: Scope, thread_id: str | None, saver: BaseCheckpointSaver[Any] | None = None) -> None:
        """Raises `NotFoundError` if the thread is another user's, here or by its checkpoints in `saver`."""
        if thread_id is not None:
            begun_by = partial(user_in, saver, checked_id(thread_id, "thread_id"))
            accounts.claim_thread(self._parts().ledger, scope.user_id, thread_id, begun_by=begun_by)

    def catch_up(self, user_id: str) -> None:
        """Extracts what the user has said so far, if the model answers in the time that a reply can wait."""
        self._parts().worker.flush_for_reply(user_id)

    def is_claimed(self, thread_id: str) -> bool:
        return self.user_of(thread_id) is not None

    def user_of(self, thread_id: str) -> str | None:
        return accounts.thread_user(self._parts().ledger, thread_id)

    def begin(
        self,
        scope: Scope,
        thread_id: str | None,
        window: Sequence[BaseMessage],
        seen: str | None,
        *,
        keep: bool,
        resent: bool,
    ) -> tuple[list[str], Context | None]:
        """Takes in what has been said since `seen`, on a thread that has been claimed.

        It returns the ids of the new messages, for `save`. If the user's last words ask that something be forgotten,
        it is, and there is also a notice to give the model in place of memories. A caller who keeps no thread has
        `resent` the whole conversation, under new ids.
        """
        start, end = _question(window)
        new = len(window) - len(since(window, seen))
        unanswered = end > new and not any(message.type == "ai" for message in window[end:])
        text = window[end - 1].text if unanswered and by_user(window, scope.user_id)[end - 1] else ""
        forgets = to_forget(text) is not None
        first = start if resent else new
        if retracts_last(text):
            # It may mean a message whose turn stopped before it was saved.
            first = min(first, start)
        # What is to be forgotten may have come in the same run of messages, so then those cannot wait.
        waiting = max(end - 1, first) if forgets else first
        if keep:
            self.save(scope, thread_id, window[first:waiting])
        notice = heed(self._parts(), scope, thread_id, text) if forgets else None
        return [message.id for message in window[waiting:] if message.id], Context(notice) if notice else None

    def save(self, scope: Scope, thread_id: str | None, messages: Sequence[BaseMessage]) -> None:
        if drafts := _drafts(scope, thread_id, messages):
            # Claiming a thread made its owner, so one who is missing now has been erased since.
            with self._parts().baton.held():
                self._parts().gate.save(
                    # A hosted embedder is left to the worker, so that the reply waits for one call: the query's.
                    scope,
                    drafts,
                    dated=False,
                    embed=self._parts().embedder.is_local,
                    create=thread_id is None,
                )

    def refuse(self, scope: Scope, thread_id: str | None, window: Sequence[BaseMessage], seen: str | None) -> set[str]:
        """Keeps a question that was turned away out of memory for good, though it stays in the thread.

        It returns the ids of its messages.
        """
        given = window[: _given(window, seen)]
        if drafts := _drafts(scope, thread_id, question := given[slice(*_question(given))]):
            self._parts().gate.refuse(scope, drafts)
        return {message.id for message in question if message.id}

    def left_behind(self, scope: Scope, thread_id: str, window: Sequence[BaseMessage]) -> list[str]:
        """For a run from an earlier checkpoint, the ids of what the thread had gone on to say."""
        with self._parts().gate.reading(scope) as reader:
            last = max((known.key for known in reader.known(_drafts(scope, thread_id, window)) if known), default=0)
            return [message.source_id for message in reader.thread(thread_id, since=last + 1, limit=None)]

    def recall(
        self,
        scope: Scope,
        thread_id: str | None,
        window: Sequence[BaseMessage],
        tokens: int = CONTEXT_TOKENS,
        left: Collection[str] = (),
    ) -> Context:
        """What bears on the user's last words, less what the window holds and what a fork has `left` behind."""
        start, end = _question(window)
        earlier = window[max(start - _HISTORY_MESSAGES, 0) : start]
        recall = partial(
            self._parts().recall.context,
            scope,
            "\n".join(draft.text for draft in _drafts(scope, thread_id, window[start:end])),
            max_tokens=tokens,
            now=None,
            history=[draft.text for draft in _drafts(scope, thread_id, earlier)],
            thread_id=thread_id,
            window={*left, *(message.id for message in window if message.id)},
            shown={message.content for message in window[:start] if isinstance(message.content, str)},
        )
        with self._parts().baton.held():
            return tracing.recalling(recall)

    def any_foreign(self, scope: Scope, hits: Sequence[Hit]) -> bool:
        """Whether any of the hits is other people's text, or a reply that was written after reading some."""
        if any(map(is_foreign_hit, hits)):
            return True
        if not (replies := [hit.id for hit in hits if hit.kind == "message" and hit.author == "assistant"]):
            return False
        with self._parts().gate.reading(scope) as reader:
            found = reader.messages([reader.owner.key_of(id) or 0 for id in replies])
        return any(reply.tainted for reply in found.values())

    def finish(
        self,
        scope: Scope,
        thread_id: str | None,
        window: Sequence[BaseMessage],
        seen: str | None = None,
        *,
        used: Collection[str] = (),
        tainted: bool = False,
    ) -> None:
        """Saves the replies, `tainted` if they follow foreign text. The worker embeds and extracts."""
        given = _given(window, seen)
        end = _question(window[:given])[1]
        # A user's message that appeared during the turn is not the question: a tool or a middleware wrote it.
        said = [*window[:end][-1:], *(message for message in window[given:] if message.type == "ai")]
        drafts = [replace(draft, tainted=tainted) for draft in _drafts(scope, thread_id, said)]
        if any(draft.origin == "assistant" for draft in drafts):
            with self._parts().baton.held():
                self._parts().gate.reply(scope, drafts, used)

    def delete(self, thread_ids: Collection[str]) -> None:
        """Deletes the threads' checkpoints."""
        if not thread_ids:
            return
        for saver in self.savers():
            if delete_all := getattr(saver, "delete_threads", None):
                delete_all(thread_ids)
            else:
                for thread_id in thread_ids:
                    saver.delete_thread(thread_id)


def user_in(saver: BaseCheckpointSaver[Any] | None, thread_id: str) -> str | None:
    """Whom a thread's last checkpoint names. LangGraph copies `configurable` into its metadata."""
    saved = None
    # Some savers can only be awaited.
    with suppress(NotImplementedError):
        saved = saver.get_tuple({"configurable": {"thread_id": thread_id}}) if saver else None
    if not saved:
        return None
    user_id = (saved.checkpoint["channel_values"].get("memory_scope") or saved.metadata).get("user_id")
    return None if user_id is None else str(user_id)


def _given(window: Sequence[BaseMessage], seen: str | None) -> int:
    """How many of the messages were there when the turn began."""
    return len(window) - len(since(window, seen)) or _question(window)[1]


def _question(window: Sequence[BaseMessage]) -> tuple[int, int]:
    """Where the last run of the user's messages starts and ends."""
    end = len(window)
    while end and not (window[end - 1].type == "human" and is_speech(window[end - 1])):
        end -= 1
    start = end
    while start and window[start - 1].type in ("human", "system"):
        start -= 1
    return start, end


def _drafts(scope: Scope, thread_id: str | None, messages: Sequence[BaseMessage]) -> list[Message]:
    drafts: dict[str, Message] = {}
    now, retracts = datetime.now().astimezone(), False
    for message in filter(is_speech, messages):
        # "Don't remember that" and its reply are left out, so that the last message saved is the one that it means.
        if message.type == "human":
            retracts = retracts_last(message.text)
        if not retracts:
            try:
                for draft in drafts_of(message, place=scope.place, thread_id=thread_id, at=now, metadata={}):
                    drafts[draft.source_id] = draft
            except InvalidInputError:
                # It is in the thread already, and raising here would fail every later turn.
                logger.warning("A message that is too long or has a malformed id stays out of long-term memory.")
    return list(drafts.values())
