"""Fits what was recalled into a budget of tokens."""

import math
import string
from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

from factkeep.domain.items import Item, Owner, Version
from factkeep.domain.results import Context, Hit
from factkeep.domain.safety import safety_rank
from factkeep.prompts import memories
from factkeep.prompts.quoting import shortened
from factkeep.recall.excerpts import excerpt
from factkeep.recall.ranking import Ranked

STANDING_SHARE = 0.5
"""The most of the budget that pinned facts and standing instructions take ahead of what the query recalls."""

# In characters. The best result gets room for a whole answer, and the rest for a sentence or two.
_FIRST_EXCERPT = 700
_EXCERPT = 260
_SHORTEST_EXCERPT = 60
_CHARACTERS_A_TOKEN = 3.5
# Letters, spaces, and all but the first byte of any other character.
_UNCOUNTED = (string.ascii_letters + " ").encode() + bytes(range(0x80, 0xC0))


def tokens_in(text: str) -> int:
    """An estimate that errs high: four letters a token, and a token for most other characters."""
    data = text.encode(errors="replace")
    others, extra_bytes = len(data.translate(None, _UNCOUNTED)), len(data) - len(text)
    return math.ceil((len(text) - others) / 4 + others * 0.6 + extra_bytes * 0.3)


class _Line(NamedTuple):
    text: str
    hit: Hit
    key: int
    instruction: bool


class Packer:
    """Takes lines in order of importance, and leaves out those that repeat or do not fit."""

    def __init__(self, now: datetime, true_at: datetime, max_tokens: int) -> None:
        self._now = now
        self._true_at = true_at
        self._max_tokens = max_tokens
        self._lines: list[_Line] = []
        self._tokens = self._omitted = 0
        self._taken: set[tuple[int, str | None]] = set()
        self._said: set[tuple[str, str]] = set()

    def add_standing(self, facts: Sequence[Version], total: int, owner: Owner) -> None:
        """Adds the first of the `total` pinned facts and instructions. Safety facts may take the whole budget."""
        share = int(self._max_tokens * STANDING_SHARE)
        for fact in facts:
            # One long text must not crowd out the others.
            hit = Hit.of(fact, owner, text=shortened(fact.text, max(share * 2, _SHORTEST_EXCERPT)))
            total -= self._add(
                fact, hit, self._max_tokens if fact.pinned and safety_rank(fact.text, fact.category) else share
            )
        self._omitted = total

    def add_recalled(self, ranked: Sequence[Ranked]) -> None:
        for position, result in enumerate(ranked):
            room = int((self._max_tokens - (self._tokens or _frame(instruction=False))) * _CHARACTERS_A_TOKEN)
            if position and room < _SHORTEST_EXCERPT:
                break
            length = min(_EXCERPT if position else _FIRST_EXCERPT, max(room - _SHORTEST_EXCERPT, _SHORTEST_EXCERPT))
            hit = result.hit(excerpt(result.match, result.source.keywords, length))
            self._add(result.match.reading.item, hit, self._max_tokens)

    def context(self, degraded: str | None) -> Context:
        newest_first = sorted(self._lines, key=lambda line: (line.hit.at, line.key), reverse=True)
        text = memories.block(
            [line.text for line in newest_first if line.instruction],
            [line.text for line in newest_first if not line.instruction],
            self._now.date(),
        )
        return Context(text, tuple(line.hit for line in self._lines), tokens_in(text), degraded, self._omitted)

    def _add(self, item: Item, hit: Hit, budget: int) -> bool:
        """Returns whether the context now says it."""
        words = " ".join(hit.text.casefold().split()).rstrip(".!。")
        if (item.key, hit.space) in self._taken or (hit.author, words) in self._said:
            return True
        # What others wrote in a space is never this user's instruction.
        ordered = isinstance(item, Version) and item.kind == "procedure" and item.holds_at(self._true_at)
        instruction = ordered and hit.space is None
        if instruction:
            text = memories.instruction_line(hit, item.place)
        else:
            text = memories.memory_line(hit, item, self._true_at)
        opens_section = all(line.instruction != instruction for line in self._lines)
        cost = tokens_in(f"{text}\n") + (_frame(instruction=instruction) if opens_section else 0)
        if self._tokens + cost > budget:
            return False
        self._lines.append(_Line(text, hit, item.key, instruction))
        self._taken.add((item.key, hit.space))
        self._said.add((hit.author, words))
        self._tokens += cost
        return True


def _frame(*, instruction: bool) -> int:
    """The tokens of a section's own wording."""
    return tokens_in(memories.block([""] * instruction, [""] * (not instruction), date.min))
