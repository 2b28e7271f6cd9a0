"""Which of a LangChain thread's messages were really said, and the drafts that memory makes of them."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.items import Message
from factkeep.domain.scope import GENERAL, Scope
from factkeep.facts.intake import drafts_of
from factkeep.language import LANGUAGE

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

logger = logging.getLogger("factkeep")


class UnstorableMessageError(InvalidInputError):
    """A run's input has a message that is too long, or whose id or name is malformed."""


def is_notice(message: BaseMessage) -> bool:
    """Whether a library wrote it: a summary or notice of LangChain's middleware, or langgraph-supervisor's handoff."""
    return "lc_source" in message.additional_kwargs or "__is_handoff_back" in message.response_metadata


def is_speech(message: BaseMessage) -> bool:
    return message.type in ("human", "ai") and not is_notice(message)


def is_from_user(message: BaseMessage) -> bool:
    return message.type == "human" and is_speech(message)


def last_user_index(messages: Sequence[BaseMessage]) -> int | None:
    """Where the user's latest message is."""
    return next((i for i in reversed(range(len(messages))) if is_from_user(messages[i])), None)


def messages_after(messages: Sequence[BaseMessage], id: str | None) -> Sequence[BaseMessage]:
    """The messages that follow `id`, or all if it is not among them."""
    return messages[next((end for end in range(len(messages), 0, -1) if id and messages[end - 1].id == id), 0) :]


def last_question(window: Sequence[BaseMessage]) -> tuple[int, int]:
    """Where the last run of the user's messages starts and ends."""
    end = len(window)
    while end and not (window[end - 1].type == "human" and is_speech(window[end - 1])):
        end -= 1
    start = end
    while start and window[start - 1].type in ("human", "system"):
        start -= 1
    return start, end


def check_storable(messages: Sequence[BaseMessage]) -> None:
    said = [message for message in messages if is_from_user(message)]
    try:
        drafts_of(said, place=GENERAL, thread_id=None, at=datetime.now(UTC), metadata={})
    except InvalidInputError as error:
        raise UnstorableMessageError(str(error)) from None


def thread_drafts(scope: Scope, thread_id: str | None, messages: Sequence[BaseMessage]) -> list[Message]:
    drafts: dict[str, Message] = {}
    now, retracts = datetime.now().astimezone(), False
    for message in filter(is_speech, messages):
        # "Don't remember that" and its reply are left out, so that the last message saved is the one that it means.
        if message.type == "human":
            retracts = LANGUAGE.forgetting.retracts_last(message.text)
        if not retracts:
            try:
                for draft in drafts_of(message, place=scope.place, thread_id=thread_id, at=now, metadata={}):
                    drafts[draft.source_id] = draft
            except InvalidInputError:
                # It is in the thread already, and raising here would fail every later turn.
                logger.warning("A message that is too long or has a malformed id stays out of long-term memory.")
    return list(drafts.values())
