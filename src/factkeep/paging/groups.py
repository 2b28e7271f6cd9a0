"""Messages in the groups that must stay together: a tool call with its results, or one message alone."""

from collections.abc import Sequence
from typing import TypeAlias

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

Group: TypeAlias = list[AnyMessage]

_NO_RESULT = "The call was cancelled before it gave a result."


def grouped(messages: Sequence[AnyMessage]) -> list[Group]:
    """Groups that any provider accepts: each call is followed at once by exactly one result, and no result is alone."""
    groups: list[Group] = []
    waiting: dict[str | None, Group] = {}
    for message in messages:
        if isinstance(message, ToolMessage):
            if group := waiting.pop(message.tool_call_id, None):
                group.append(message)
            continue
        groups.append([message])
        if isinstance(message, AIMessage):
            _cancel(waiting)
            waiting = {call["id"]: groups[-1] for call in (*message.tool_calls, *message.invalid_tool_calls)}
    _cancel(waiting)
    return groups


def _cancel(waiting: dict[str | None, Group]) -> None:
    for id, group in waiting.items():
        if id:
            group.append(ToolMessage(_NO_RESULT, tool_call_id=id, status="error"))
