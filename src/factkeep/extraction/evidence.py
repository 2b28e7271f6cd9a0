"""Which messages of a window a fact rests on."""

from collections import Counter
from collections.abc import Sequence

from factkeep.domain.items import Message, Origin
from factkeep.domain.text import terms
from factkeep.extraction.english.words import plain
from factkeep.extraction.windows import Window

# How mem0 words every fact, and so no sign of where one came from.
_FRAMING = frozenset(terms("user assistant"))


class Sources:
    def __init__(self, window: Window) -> None:
        self._lines = window.lines
        self._new = range(len(window.earlier), len(self._lines))
        self._telling = window.telling

    def holder(self, quote: str, number: int | None) -> Message:
        """The message that a quote is from: the numbered one if that holds it, else the likeliest that does.

        A quote that is in none still gets a message, so that the gate refuses it and counts it.
        """
        lines, words = self._lines, _folded(quote).strip(" \"'.,;:!?…。")
        numbered = [number - 1] if number and 0 < number <= len(lines) else []
        likely = [*numbered, *self._telling, *self._new, *range(len(lines))]
        return lines[next((i for i in likely if words in _folded(lines[i].text)), likely[0])].message

    def supporters(self, text: str, origin: Origin) -> list[Message]:
        """The fewest new messages that account for the words of `text`, in order.

        If it shares no word with any, as a translation would, it rests on all that the user told.
        """
        assistant = [i for i in self._new if self._lines[i].message.origin == "assistant"]
        wanted = content_terms(text)
        told = self._answered(wanted, self._cover(wanted, self._telling))
        offered = self._cover(wanted, assistant)
        chosen = (told or offered if origin == "user" else offered or told) or self._telling
        return list({(message := self._lines[i].message).key: message for i in sorted(chosen)}.values())

    def _answered(self, wanted: set[str], told: Sequence[int]) -> list[int]:
        """`told`, with a question and its answer where the question has words that `told` lacks."""
        lacking = wanted.difference(*(terms(self._lines[i].text) for i in told))
        questions = [i - 1 for i in told or self._telling if i and "?" in self._lines[i - 1].text]
        return [*told, *(line for i in self._cover(lacking, questions) for line in (i, i + 1))]

    def _cover(self, wanted: set[str], candidates: Sequence[int]) -> list[int]:
        shared = {i: wanted.intersection(terms(self._lines[i].text)) for i in candidates}
        spread = Counter(term for some in shared.values() for term in some)
        chosen: list[int] = []
        while shared:
            best = max(shared, key=lambda i: sum(1 / spread[term] for term in shared[i]))
            # One word in common is chance, once a better source is known.
            if len(covered := shared.pop(best)) < (2 if chosen else 1):
                break
            chosen.append(best)
            shared = {i: some - covered for i, some in shared.items()}
        return chosen


def content_terms(text: str) -> set[str]:
    return set(terms(text)) - _FRAMING


def _folded(text: str) -> str:
    return " ".join(plain(text).casefold().split())
