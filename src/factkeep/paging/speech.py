"""Which of a thread's messages were really said."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage


def is_speech(message: BaseMessage) -> bool:
    # LangChain's middleware marks the summaries and notices that it writes in the user's voice.
    return message.type in ("human", "ai") and "lc_source" not in message.additional_kwargs


def is_users(message: BaseMessage) -> bool:
    return message.type == "human" and is_speech(message)


def question_at(messages: Sequence[BaseMessage]) -> int | None:
    """Where the user's latest message is."""
    return next((i for i in reversed(range(len(messages))) if is_users(messages[i])), None)
