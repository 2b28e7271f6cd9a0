"""Finds what a user has said about a topic, so that it can be forgotten and no more."""

import re
from collections.abc import Sequence
from itertools import pairwise

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.text import sentences, terms
from factkeep.gate.echoes import Spans, quotes_any
from factkeep.gate.forgetting import going_with
from factkeep.stores.ledger.reader import Reader

# Nouns that are far more often verbs about something else: "That works", "How does DNS work?"
_ALSO_VERBS = frozenset(terms("work run play use need help look call change move plan test check order book show"))
# What comes before such a word where it is a noun, or where it is the user who does it.
_MAKES_IT_THEIRS = re.compile(
    r"(?:^\W*|\b(?:(?:my|our|the|an?)(?: new| old| own| last| current)?|at|of|for|from|about|after|before|off"
    r"|(?:go\w*|went|back|way|commut\w+|driv\w+|drove|walk\w*|cycl\w+|bik\w+|train|bus) to"
    r"|(?:i|we|user)(?:['’]\w+)?(?: (?:am|was|have|been|do|don['’]t|not|also|still|now|\w+ly|used to|no longer))*) )\Z",
    re.IGNORECASE,
)
_LEAD_CHARS = 60
# In "I'm vegetarian and I work at Arden" the second statement is not about the first.
_NEW_STATEMENT = re.compile(r"(?:;|,? (?:and|but|so)(?= (?:i|we)\b)) ", re.IGNORECASE)


def about(reader: Reader, items: Sequence[Item], topic: str) -> tuple[list[Version], Spans]:
    """The facts among the items, and the user's own statements, that hold every word of the topic.

    The assistant's words are left to go as echoes. A pinned fact goes only if its own text plainly names the topic.
    """
    wanted = set(terms(topic)) - set(terms("being"))
    vague = len(wanted) == 1 and wanted <= _ALSO_VERBS

    def is_about(text: str) -> bool:
        if not (wanted and wanted.issubset(terms(text))):
            return False
        starts = (word.start() for word in re.finditer(r"\w+\b(?! out\b)", text) if terms(word[0]) == list(wanted))
        return not vague or any(_MAKES_IT_THEIRS.search(text, max(at - _LEAD_CHARS, 0), at) for at in starts)

    said = [m for m in items if isinstance(m, Message) and m.origin == "user" and wanted.issubset(terms(m.text))]
    spans = {m.key: {(start, end) for start, end in _statements(m.text) if is_about(m.text[start:end])} for m in said}
    versions = [
        v
        for v in items
        if isinstance(v, Version)
        and (is_about(v.text) and not vague if v.pinned else is_about(v.text) or quotes_any(v, spans))
    ]
    return [one for version in versions for one in going_with(reader.history(version.fact), version)], spans


def _statements(text: str) -> list[tuple[int, int]]:
    return [
        span
        for start, end in sentences(text)
        for span in pairwise([start, *(found.start() for found in _NEW_STATEMENT.finditer(text, start, end)), end])
    ]
