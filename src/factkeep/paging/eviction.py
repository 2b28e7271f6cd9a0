"""Decides which messages the model sees. Nothing here does I/O."""

from collections.abc import Sequence
from itertools import accumulate, chain, takewhile
from typing import NamedTuple, TypeAlias

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from factkeep.facts.speech import last_user_index
from factkeep.paging.messages import clipped, messages_cost

_SHORTEST_CLIP = 60

Group: TypeAlias = list[AnyMessage]

_NO_RESULT = "The call was cancelled before it gave a result."


class Plan(NamedTuple):
    shown: list[AnyMessage]
    """A valid sequence, with what is too long cut short."""
    tokens: int
    evicted: list[AnyMessage]
    """What must go into the summary, since it is no longer shown."""


def queue_of(messages: Sequence[AnyMessage], through: str | None) -> list[AnyMessage]:
    """The messages after the one named `through`, led by the opening system messages and, mid-turn, its question."""
    end = next((i + 1 for i, message in enumerate(messages) if message.id == through), 0) if through else 0
    if not end:
        return list(messages)
    kept, asked = _instructions(messages[:end]), last_user_index(messages[:end])
    if asked is not None and (last_user_index(messages) == asked or messages[end].type != "human"):
        kept.append(messages[asked])
    return [*kept, *messages[end:]]


def plan(queue: Sequence[AnyMessage], room: int, *, readable: bool) -> Plan:
    """Fits the queue into `room` tokens. If it must evict, it goes down to half, so that it seldom must.

    Whole turns go first, then the earlier steps of this turn. The question stays, if need be cut short.
    """
    instructions = _instructions(queue)
    groups = grouped(queue[len(instructions) :])
    room = max(room - messages_cost(instructions), 2 * _SHORTEST_CLIP)
    shown, costs = _cut(groups, room, readable=readable)
    evicted: list[AnyMessage] = []
    if sum(costs) > room:
        asked = last_user_index([group[0] for group in groups])
        first = _first_kept(groups, costs, asked, room)
        question = [groups[asked]] if asked is not None and asked < first else []
        shown, costs = _squeezed([*question, *groups[first:]], room, readable=readable)
        alone, its_costs = _cut(question, room, readable=readable)
        if question and sum(costs) > room >= sum(its_costs):
            # So many calls at once that even their stumps overflow.
            first, shown, costs = len(groups), alone, its_costs
        if first > len(question):
            evicted = list(chain(*groups[:first]))
    return Plan([*instructions, *shown], messages_cost(instructions) + sum(costs), evicted)


def _cut(groups: Sequence[Group], room: int, *, readable: bool) -> tuple[list[AnyMessage], list[int]]:
    """The messages, with a result cut to half of `room` and speech to two thirds, and what each group then costs."""
    shown, costs = [], []
    for group in groups:
        if (tokens := messages_cost(group)) > room // 2:
            group = [clipped(m, room // 2 if m.type == "tool" else room * 2 // 3, readable=readable) for m in group]
            tokens = messages_cost(group)
        shown += group
        costs.append(tokens)
    return shown, costs


def _squeezed(groups: Sequence[Group], room: int, *, readable: bool) -> tuple[list[AnyMessage], list[int]]:
    """Cuts ever shorter, until the groups fit together or are only stumps."""
    limit = room
    while True:
        shown, costs = _cut(groups, limit, readable=readable)
        if sum(costs) <= room or limit <= 2 * _SHORTEST_CLIP:
            return shown, costs
        limit = limit * 3 // 4


def _first_kept(groups: Sequence[Group], costs: Sequence[int], asked: int | None, room: int) -> int:
    from_here = list(accumulate(reversed(costs)))[::-1]
    last = len(groups) - 1
    if asked is not None and (from_here[asked] <= room or asked == last):
        return next((i for i in range(asked) if groups[i][0].type == "human" and from_here[i] <= room // 2), asked)
    start, left = (0, room // 2) if asked is None else (asked + 1, room // 2 - costs[asked])
    return next((i for i in range(start, last) if from_here[i] <= left), last)


def _instructions(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    return list(takewhile(lambda message: message.type == "system", messages))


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
