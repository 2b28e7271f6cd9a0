"""Decides which messages the model sees. Nothing here does I/O."""

from collections.abc import Sequence
from itertools import accumulate, chain, takewhile
from typing import NamedTuple

from langchain_core.messages import AnyMessage

from factkeep.paging.clipping import clipped
from factkeep.paging.groups import Group, grouped
from factkeep.paging.speech import question_at
from factkeep.paging.tokens import cost

_SHORTEST_CLIP = 60


class Plan(NamedTuple):
    shown: list[AnyMessage]
    """A valid sequence, with what is too long cut short."""
    tokens: int
    evicted: list[AnyMessage]
    """What must go into the summary, since it is no longer shown."""


def queue_of(messages: Sequence[AnyMessage], through: str | None) -> list[AnyMessage]:
    """The messages after the one named `through`, led by the opening system messages and the start of their turn."""
    end = next((i + 1 for i, message in enumerate(messages) if message.id == through), 0) if through else 0
    if not end:
        return list(messages)
    asked = question_at(messages[:end])
    mid_turn = asked is not None and (question_at(messages) == asked or messages[end].type != "human")
    return [*_instructions(messages[:end]), *([messages[asked or 0]] if mid_turn else []), *messages[end:]]


def plan(queue: Sequence[AnyMessage], room: int, *, readable: bool) -> Plan:
    """Fits the queue into `room` tokens. If it must evict, it goes down to half, so that it seldom must.

    Whole turns go first, then the earlier steps of this turn. The question stays, if need be cut short.
    """
    instructions = _instructions(queue)
    groups = grouped(queue[len(instructions) :])
    room = max(room - cost(instructions), 2 * _SHORTEST_CLIP)

    def cut(some: Sequence[Group], limit: int) -> list[Group]:
        # A result may take half, and speech two thirds.
        caps = {"tool": limit // 2}
        return [[clipped(m, caps.get(m.type, limit * 2 // 3), readable=readable) for m in group] for group in some]

    shown = cut(groups, room)
    costs = list(map(cost, shown))
    if sum(costs) <= room:
        return Plan([*instructions, *chain(*shown)], cost(instructions) + sum(costs), [])

    asked = question_at([group[0] for group in groups])
    first = _first_kept(groups, costs, asked, room)
    question = [groups[asked]] if asked is not None and asked < first else []
    limit = room
    while cost(chain(*(shown := cut([*question, *groups[first:]], limit)))) > room and limit > 2 * _SHORTEST_CLIP:
        limit = limit * 3 // 4
    if question and first < len(groups) and cost(chain(*shown)) > room >= cost(chain(*cut(question, room))):
        # So many calls at once that even their stumps overflow.
        first, shown = len(groups), cut(question, room)
    evicted = [] if question and first == 1 else list(chain(*groups[:first]))
    return Plan([*instructions, *chain(*shown)], cost(chain(instructions, *shown)), evicted)


def _first_kept(groups: Sequence[Group], costs: Sequence[int], asked: int | None, room: int) -> int:
    from_here = list(accumulate(reversed(costs)))[::-1]
    last = len(groups) - 1
    if asked is not None and (from_here[asked] <= room or asked == last):
        return next((i for i in range(asked) if groups[i][0].type == "human" and from_here[i] <= room // 2), asked)
    start, left = (0, room // 2) if asked is None else (asked + 1, room // 2 - costs[asked])
    return next((i for i in range(start, last) if from_here[i] <= left), last)


def _instructions(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    return list(takewhile(lambda message: message.type == "system", messages))
