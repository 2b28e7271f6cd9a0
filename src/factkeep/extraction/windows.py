"""A batch as windows that each fit one model call. All that the user said is in one of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, zip_longest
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
# A short answer, such as "the second one", may point anywhere in the reply before it.
_ANSWERED_LINE = 6_000
_SHORT_ANSWER = 200
_TOOL_LINE = 1_500
_QUERY = 500
_EARLIER_LINES = 2
_KNOWN_FACTS = 40
_FACTS_A_QUERY = 4
_FACTS_A_PROFILE_TOPIC = 2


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
    def worth_reading(self) -> list[int]:
        """Where in `lines` there is something new to read: a tool's result, or the user's words if not small talk."""
        lines = self.lines
        return [
            index
            for index in range(len(self.earlier), len(lines))
            if lines[index].message.origin == "tool" or self._tells(index)
        ]

    def _tells(self, index: int) -> bool:
        message, text = self.lines[index]
        before = self.lines[index - 1].text if index else ""
        return message.origin == "user" and not LANGUAGE.small_talk.is_small_talk(text, after=before)

    def halves(self) -> tuple[Self, Self]:
        """Two windows that share what the user tells."""
        cut = self.worth_reading[len(self.worth_reading) // 2]
        first = replace(self, new=self.lines[len(self.earlier) : cut])
        return first, replace(self, earlier=_context(first.lines), new=self.lines[cut:])

    def known(self, more_topics: Sequence[str] = ()) -> dict[str, Fact]:
        """The facts nearest to what the user tells, and those that say who the user is.

        "I handed in my notice" shares no word with the job that it ends, so the model always sees the job.
        """
        queries = [query for index in self.worth_reading for query in self._queries(index)]
        return self.nearest(queries, [*LANGUAGE.profile.SAMPLE_FACTS, *more_topics])

    def _queries(self, index: int) -> Iterator[str]:
        """One search for the whole window would find its main topic only. A short answer needs its question."""
        message, text = self.lines[index]
        yield from islice(split_text(text, _QUERY), 1 if message.origin == "tool" else None)
        if index and message.origin == "user" and len(text) <= _SHORT_ANSWER // 2:
            yield f"{self.lines[index - 1].text[-_QUERY // 2 :]} {text}"

    def nearest(self, texts: Iterable[str], topics: Sequence[str] = ()) -> dict[str, Fact]:
        """The facts related to any of `texts`, each one's best first, under handles in place of ids: F1, F2, ..."""
        queries = dict.fromkeys(texts)
        limit = max(_FACTS_A_QUERY, _KNOWN_FACTS // (len(queries) + 1))
        # The first search also tells whether there are more facts than can be shown.
        found = [self.related(query, limit if number else _KNOWN_FACTS + 1) for number, query in enumerate(queries)]
        if found and len(found[0]) > _KNOWN_FACTS:
            found += (self.related(topic, _FACTS_A_PROFILE_TOPIC) for topic in topics)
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
        if len(window.worth_reading) < 2:
            raise
    return [found for half in window.halves() for found in _halving(half, read, cost)]


def windows(batch: Batch) -> Iterator[Window]:
    """The windows of a batch that are worth a call, in order."""
    earlier = _context([Line(message, message.visible) for message in _speech(batch.earlier)])
    messages = sorted([*_speech(batch.messages), *batch.tool_results], key=lambda message: message.key)
    for lines in group_by_size(_lines(messages), lambda line: len(line.text), _WINDOW):
        window = Window(earlier, lines, batch.related)
        if window.worth_reading:
            yield window
        earlier = _context(window.lines)


def _lines(messages: Sequence[Message]) -> Iterator[Line]:
    for message, following in zip_longest(messages, messages[1:]):
        if message.origin == "user":
            yield from (Line(message, part) for part in split_text(message.visible, _USER_LINE))
        elif message.origin == "tool":
            yield Line(message, shortened(message.visible, _TOOL_LINE))
        else:
            answered = following and following.origin == "user" and len(following.visible) <= _SHORT_ANSWER
            yield Line(message, shortened(message.visible, _ANSWERED_LINE if answered else _CONTEXT_LINE))


def _speech(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if message.origin in ("user", "assistant") and message.visible]


def _context(lines: Sequence[Line]) -> list[Line]:
    """The last lines, as context for what follows. The next message may answer the last one in a word."""
    last = [line for line in lines if line.message.origin != "tool"][-_EARLIER_LINES:]
    return [
        Line(message, shortened(message.visible, _ANSWERED_LINE))
        if message is last[-1].message and message.origin == "assistant"
        else Line(message, shortened(text, _CONTEXT_LINE))
        for message, text in last
    ]
