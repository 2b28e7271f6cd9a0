"""A batch as windows that each fit one model call. All that the user said is in one of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple, Self

from factkeep.domain.items import Message
from factkeep.domain.proposals import Batch, Proposal
from factkeep.domain.results import Fact
from factkeep.extraction.english.smalltalk import is_small_talk
from factkeep.extraction.model import TooLongError
from factkeep.extraction.pieces import pieces
from factkeep.prompts.extraction import Line
from factkeep.prompts.quoting import shortened

# In characters. A full window of English is about 8,000 tokens.
_WINDOW = 32_000
_USER_LINE = 4_000
_CONTEXT_LINE = 1_000
_QUERY = 500
_EARLIER_LINES = 2
_KNOWN_FACTS = 30
_FACTS_A_QUERY = 4


@dataclass(frozen=True, slots=True)
class Window:
    earlier: Sequence[Line]
    new: Sequence[Line]

    @property
    def lines(self) -> list[Line]:
        return [*self.earlier, *self.new]

    @property
    def telling(self) -> list[int]:
        """Where in `lines` the user says something new that is more than small talk."""
        lines = self.lines
        return [
            index
            for index in range(len(self.earlier), len(lines))
            if lines[index].message.origin == "user"
            and not is_small_talk(lines[index].text, after=lines[index - 1].text if index else "")
        ]

    def halves(self) -> tuple[Self, Self] | None:
        """Two windows that share what the user tells, or None if that is one line."""
        telling = self.telling
        if len(telling) < 2:
            return None
        cut = telling[len(telling) // 2] - len(self.earlier)
        first, second = self.new[:cut], self.new[cut:]
        return type(self)(self.earlier, first), type(self)(_context([*self.earlier, *first]), second)

    def known(self, batch: Batch) -> dict[str, Fact]:
        """The facts nearest to what the user tells, under the handles that a model sees in place of ids."""
        lines = self.lines
        # One search for the whole window would find its main topic only. A short answer needs its question.
        return nearest(
            batch,
            [
                f"{lines[index - 1].text[-_QUERY // 2 :]} {part}" if index and len(part.split()) < 4 else part
                for index in self.telling
                for part in pieces(lines[index].text, _QUERY)
            ],
        )


def nearest(batch: Batch, texts: Sequence[str]) -> dict[str, Fact]:
    """The facts that are related to any of `texts`, each one's best first, as F1, F2 and so on."""
    queries = dict.fromkeys(texts)
    found = [batch.related(query, max(_FACTS_A_QUERY, _KNOWN_FACTS // (len(queries) + 1))) for query in queries]
    facts = {fact.id: fact for fact in chain.from_iterable(zip_longest(*found)) if fact}
    shown = list(facts.values())[: max(_KNOWN_FACTS, len(queries))]
    return {f"F{number}": fact for number, fact in enumerate(shown, 1)}


class Findings(NamedTuple):
    proposals: list[Proposal]
    malformed: int


def read_windows(batch: Batch, read: Callable[[Window], Findings]) -> Findings:
    """What `read` finds in each window of the batch. One that is too long for the model is read in halves."""
    found = [findings for window in windows(batch) for findings in _read(window, read)]
    return Findings([p for findings in found for p in findings.proposals], sum(f.malformed for f in found))


def _read(window: Window, read: Callable[[Window], Findings]) -> list[Findings]:
    try:
        return [read(window)]
    except TooLongError:
        if not (halves := window.halves()):
            raise
    return [findings for half in halves for findings in _read(half, read)]


def windows(batch: Batch) -> Iterator[Window]:
    """The windows of a batch that are worth a call, in order."""
    earlier = _context([Line(message, message.visible) for message in _speech(batch.earlier)])
    for lines in _groups(batch.messages):
        window = Window(earlier, lines)
        if window.telling:
            yield window
        earlier = _context(window.lines)


def _groups(messages: Sequence[Message]) -> Iterator[list[Line]]:
    group: list[Line] = []
    size = 0
    for message in _speech(messages):
        text = message.visible
        for part in pieces(text, _USER_LINE) if message.origin == "user" else [shortened(text, _CONTEXT_LINE)]:
            if size + len(part) > _WINDOW:
                yield group
                group, size = [], 0
            group.append(Line(message, part))
            size += len(part)
    yield group


def _speech(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if message.origin in ("user", "assistant") and message.visible]


def _context(lines: Sequence[Line]) -> list[Line]:
    return [Line(message, shortened(text, _CONTEXT_LINE)) for message, text in lines[-_EARLIER_LINES:]]
