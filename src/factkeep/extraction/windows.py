"""A batch as windows that each fit one model call. All that the user said is in one of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, zip_longest
from typing import NamedTuple, Self, TypeAlias

from factkeep.domain.items import Message
from factkeep.domain.proposals import Batch, Extraction, Proposal
from factkeep.domain.results import Fact
from factkeep.language import LANGUAGE
from factkeep.models.json_model import Cost, TooLongError, metered
from factkeep.models.prompting import group_by_size, shortened, split_text

# In characters. A full window of English is about 8,000 tokens.
_WINDOW = 32_000
_USER_LINE = 4_000
_CONTEXT_LINE = 1_000
_QUERY = 500
_EARLIER_LINES = 2
_KNOWN_FACTS = 30
_FACTS_A_QUERY = 4


class Line(NamedTuple):
    """A message, or the part of one that a model is shown."""

    message: Message
    text: str


@dataclass(frozen=True)
class Window:
    earlier: Sequence[Line]
    new: Sequence[Line]
    related: Callable[[str, int], Sequence[Fact]]

    @cached_property
    def lines(self) -> list[Line]:
        return [*self.earlier, *self.new]

    @cached_property
    def telling(self) -> list[int]:
        """Where in `lines` the user says something new that is more than small talk."""
        lines = self.lines
        return [
            index
            for index in range(len(self.earlier), len(lines))
            if lines[index].message.origin == "user"
            and not LANGUAGE.small_talk.is_small_talk(lines[index].text, after=lines[index - 1].text if index else "")
        ]

    def halves(self) -> tuple[Self, Self]:
        """Two windows that share what the user tells."""
        cut = self.telling[len(self.telling) // 2]
        first = replace(self, new=self.lines[len(self.earlier) : cut])
        return first, replace(self, earlier=_context(first.lines), new=self.lines[cut:])

    def known(self) -> dict[str, Fact]:
        """The facts nearest to what the user tells."""
        lines = self.lines
        # One search for the whole window would find its main topic only. A short answer needs its question.
        return self.nearest(
            f"{lines[index - 1].text[-_QUERY // 2 :]} {part}" if index and len(part.split()) < 4 else part
            for index in self.telling
            for part in split_text(lines[index].text, _QUERY)
        )

    def nearest(self, texts: Iterable[str]) -> dict[str, Fact]:
        """The facts related to any of `texts`, each one's best first, under handles in place of ids: F1, F2, ..."""
        queries = dict.fromkeys(texts)
        found = [self.related(query, max(_FACTS_A_QUERY, _KNOWN_FACTS // (len(queries) + 1))) for query in queries]
        facts = {fact.id: fact for fact in chain.from_iterable(zip_longest(*found)) if fact}
        shown = list(facts.values())[: max(_KNOWN_FACTS, len(queries))]
        return {f"F{number}": fact for number, fact in enumerate(shown, 1)}


Read: TypeAlias = Callable[[Window, Cost], list[Proposal]]


def read_windows(batch: Batch, read: Read) -> Extraction:
    """What `read` finds in each window of the batch. One that is too long for the model is read in halves."""
    with metered() as cost:
        return cost.extraction([found for window in windows(batch) for found in _halving(window, read, cost)])


def _halving(window: Window, read: Read, cost: Cost) -> list[Proposal]:
    try:
        return read(window, cost)
    except TooLongError:
        if len(window.telling) < 2:
            raise
    return [found for half in window.halves() for found in _halving(half, read, cost)]


def windows(batch: Batch) -> Iterator[Window]:
    """The windows of a batch that are worth a call, in order."""
    earlier = _context([Line(message, message.visible) for message in _speech(batch.earlier)])
    for lines in group_by_size(_lines(batch.messages), lambda line: len(line.text), _WINDOW):
        window = Window(earlier, lines, batch.related)
        if window.telling:
            yield window
        earlier = _context(window.lines)


def _lines(messages: Sequence[Message]) -> Iterator[Line]:
    for message in _speech(messages):
        text = message.visible
        for part in split_text(text, _USER_LINE) if message.origin == "user" else [shortened(text, _CONTEXT_LINE)]:
            yield Line(message, part)


def _speech(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if message.origin in ("user", "assistant") and message.visible]


def _context(lines: Sequence[Line]) -> list[Line]:
    return [Line(message, shortened(text, _CONTEXT_LINE)) for message, text in lines[-_EARLIER_LINES:]]
