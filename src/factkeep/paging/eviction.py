"""Decides which messages the model sees. Nothing here does I/O."""

from collections.abc import Sequence
from itertools import accumulate, chain, takewhile
from typing import NamedTuple, TypeAlias

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from factkeep.facts.speech import last_user_index
from factkeep.paging.messages import clipped, messages_cost

_MIN_CLIP_TOKENS = 60

Group: TypeAlias = list[AnyMessage]
"""A message, followed by the results of its tool calls. A group is kept or evicted whole."""

_NO_RESULT = "The call was cancelled before it gave a result."


class Plan(NamedTuple):
    shown: list[AnyMessage]
    """The messages to send: a sequence that providers accept, with overlong ones clipped."""
    tokens: int
    evicted: list[AnyMessage]
    """What must go into the summary, since it is no longer shown."""


def queue_of(messages: Sequence[AnyMessage], through: str | None) -> list[AnyMessage]:
    """The messages that have not been evicted: those after the one whose id is `through`.

    The leading system messages are always kept. So is the user's question, if eviction stopped in the middle of its
    turn.
    """
    end = next((i + 1 for i, message in enumerate(messages) if message.id == through), 0) if through else 0
    if not end:
        return list(messages)
    kept, question_index = _leading_system_messages(messages[:end]), last_user_index(messages[:end])
    if question_index is not None and (last_user_index(messages) == question_index or messages[end].type != "human"):
        kept.append(messages[question_index])
    return [*kept, *messages[end:]]


def plan(queue: Sequence[AnyMessage], room: int, *, readable: bool) -> Plan:
    """Fits the queue into `room` tokens. When it must evict, it frees half of the room, so that evictions are rare.

    Whole turns are evicted first, then the earlier steps of this turn. The user's question always stays, clipped if
    necessary.
    """
    instructions = _leading_system_messages(queue)
    groups = grouped(queue[len(instructions) :])
    room = max(room - messages_cost(instructions), 2 * _MIN_CLIP_TOKENS)
    shown, costs = _clip_groups(groups, room, readable=readable)
    evicted: list[AnyMessage] = []
    if sum(costs) > room:
        question_index = last_user_index([group[0] for group in groups])
        first = _first_kept(groups, costs, question_index, room)
        question = [groups[question_index]] if question_index is not None and question_index < first else []
        shown, costs = _clip_until_fits([*question, *groups[first:]], room, readable=readable)
        question_only, question_costs = _clip_groups(question, room, readable=readable)
        if question and sum(costs) > room >= sum(question_costs):
            # There are so many parallel calls that they overflow even when fully clipped. Show only the question.
            first, shown, costs = len(groups), question_only, question_costs
        if first > len(question):
            evicted = list(chain(*groups[:first]))
    return Plan([*instructions, *shown], messages_cost(instructions) + sum(costs), evicted)


def _clip_groups(groups: Sequence[Group], room: int, *, readable: bool) -> tuple[list[AnyMessage], list[int]]:
    """Clips tool results to half of `room` and other messages to two thirds. Also returns each group's cost."""
    shown, costs = [], []
    for group in groups:
        if (tokens := messages_cost(group)) > room // 2:
            group = [clipped(m, room // 2 if m.type == "tool" else room * 2 // 3, readable=readable) for m in group]
            tokens = messages_cost(group)
        shown += group
        costs.append(tokens)
    return shown, costs


def _clip_until_fits(groups: Sequence[Group], room: int, *, readable: bool) -> tuple[list[AnyMessage], list[int]]:
    """Clips more and more tightly, until the groups fit together or cannot be clipped further."""
    limit = room
    while True:
        shown, costs = _clip_groups(groups, limit, readable=readable)
        if sum(costs) <= room or limit <= 2 * _MIN_CLIP_TOKENS:
            return shown, costs
        limit = limit * 3 // 4


def _first_kept(groups: Sequence[Group], costs: Sequence[int], question_index: int | None, room: int) -> int:
    suffix_costs = list(accumulate(reversed(costs)))[::-1]
    last = len(groups) - 1
    if question_index is not None and (suffix_costs[question_index] <= room or question_index == last):
        return next(
            (i for i in range(question_index) if groups[i][0].type == "human" and suffix_costs[i] <= room // 2),
            question_index,
        )
    start, left = (0, room // 2) if question_index is None else (question_index + 1, room // 2 - costs[question_index])
    return next((i for i in range(start, last) if suffix_costs[i] <= left), last)


def _leading_system_messages(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    return list(takewhile(lambda message: message.type == "system", messages))


def grouped(messages: Sequence[AnyMessage]) -> list[Group]:
    """Groups messages so that any provider accepts them.

    Each tool call is directly followed by exactly one result. A result that has no call is dropped.
    """
    groups: list[Group] = []
    unanswered: dict[str | None, Group] = {}
    for message in messages:
        if isinstance(message, ToolMessage):
            if group := unanswered.pop(message.tool_call_id, None):
                group.append(message)
            continue
        groups.append([message])
        if isinstance(message, AIMessage):
            _add_cancelled_results(unanswered)
            unanswered = {call["id"]: groups[-1] for call in (*message.tool_calls, *message.invalid_tool_calls)}
    _add_cancelled_results(unanswered)
    return groups


def _add_cancelled_results(unanswered: dict[str | None, Group]) -> None:
    for id, group in unanswered.items():
        if id:
            group.append(ToolMessage(_NO_RESULT, tool_call_id=id, status="error"))
