"""Which messages a statement rests on. mem0 gives no quotes, so this goes by the words that they share."""

from collections import Counter
from collections.abc import Iterable, Sequence

from factkeep.domain.items import Message, Origin
from factkeep.domain.text import terms
from factkeep.extraction.windows import Window

# How mem0 words every fact, and so no sign of where one came from.
_FRAMING = frozenset(terms("user assistant"))


def content_terms(text: str) -> set[str]:
    return set(terms(text)) - _FRAMING


def supporters(window: Window, text: str, origin: Origin) -> list[Message]:
    """The fewest new messages that account for the words of `text`, in order.

    If it shares no word with any, as a translation would, it rests on all that the user told.
    """
    lines, wanted = window.lines, content_terms(text)
    shared = [wanted.intersection(terms(line.text)) for line in lines]
    told = _cover(shared, window.telling)
    # A short answer takes the words that it lacks from its question.
    covered = {term for i in told for term in shared[i]}
    questions = [i - 1 for i in told or window.telling if i and "?" in lines[i - 1].text]
    told += [i for asked in _cover([some - covered for some in shared], questions) for i in (asked, asked + 1)]
    new = range(len(window.earlier), len(lines))
    offered = _cover(shared, (i for i in new if lines[i].message.origin == "assistant"))
    chosen = (told or offered if origin == "user" else offered or told) or window.telling
    return list({(message := lines[i].message).key: message for i in sorted(chosen)}.values())


def _cover(shared: Sequence[set[str]], candidates: Iterable[int]) -> list[int]:
    """A few of the candidate lines that have all of their `shared` terms between them. Rare terms count most."""
    left = {i: shared[i] for i in candidates}
    spread = Counter(term for some in left.values() for term in some)
    chosen: list[int] = []
    while left:
        best = max(left, key=lambda i: sum(1 / spread[term] for term in left[i]))
        # One word in common is chance, once a better source is known.
        if len(covered := left.pop(best)) < (2 if chosen else 1):
            break
        chosen.append(best)
        left = {i: some - covered for i, some in left.items()}
    return chosen
