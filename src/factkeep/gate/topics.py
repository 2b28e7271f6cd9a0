"""Finds what a user has said about a topic, so that it can be forgotten and no more."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.spans import Span, without
from factkeep.domain.text import sentences, terms
from factkeep.gate.echoes import Spans, quoted_by
from factkeep.gate.forgetting import going_with
from factkeep.stores.ledger.reader import Reader

_SAME_AS = {"job": "work"}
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
_NEW_STATEMENT = re.compile(r"(?:;|,? (?:and|but|so)(?= (?:i|we|my|our)\b)) ", re.IGNORECASE)


class Found(NamedTuple):
    versions: list[Version]
    words: Spans
    spared: int
    """How many more facts and messages name the topic, and are pinned or from other threads."""


def about(reader: Reader, items: Sequence[Item], topic: str, *, near: str | None = None) -> Found:
    """The facts and the user's own statements that hold every word of the topic. Replies are left to go as echoes.

    If the thread that it is `near` has any, only those are meant.
    """
    wanted = _terms(topic) - _terms("being")
    mine = [m for m in items if isinstance(m, Message) and m.origin == "user" and wanted <= _terms(m.text)]
    everywhere = {m.key: m for m in mine if _statements_on(wanted, m.text)}
    here = {key: m for key, m in everywhere.items() if near and m.thread_id == near}
    # "What do you know about my sister?" is not what the user takes back.
    here = {} if all(message.text.endswith("?") for message in here.values()) else here
    said = here or everywhere
    statements = {key: _statements_on(wanted, message.text) for key, message in said.items()}

    # A fact is about it if its text is, or a quote that reaches into no other statement.
    named, innocent = [], []
    for version in (item for item in items if isinstance(item, Version)):
        quotes = [c for c in version.citations if c.message in said]
        telling = [c for c in quotes if _names(wanted, said[c.message].text[c.start : c.end])]
        quoted = any(low <= c.start and c.end <= high for c in telling for low, high in statements[c.message])
        if quoted or _names(wanted, version.text):
            named.append((version, bool(quotes) or not here))
        elif quotes and not telling:
            innocent.append(version)

    going = [version for version, meant in named if meant and not _is_guarded(version, wanted)]
    kept = quoted_by(innocent)
    return Found(
        [one for version in going for one in going_with(reader.history(version.fact), version)],
        {key: set(without(spans, kept[key])) for key, spans in statements.items()},
        len({v.fact for v, _ in named} - {v.fact for v in going}) + len(everywhere) - len(said),
    )


def _is_guarded(version: Version, wanted: set[str]) -> bool:
    """The topic must be half of a pinned fact: "I take warfarin after dinner" is not about dinner."""
    words = _terms(version.text)
    return version.pinned and 2 * len(wanted & words) < len(words)


def _statements_on(wanted: set[str], text: str) -> list[Span]:
    return [
        (low, high)
        for start, end in sentences(text)
        for low, high in pairwise([start, *(found.start() for found in _NEW_STATEMENT.finditer(text, start, end)), end])
        if _names(wanted, text[low:high])
    ]


def _names(wanted: set[str], text: str) -> bool:
    if not (wanted and wanted <= _terms(text)):
        return False
    if len(wanted) > 1 or wanted.isdisjoint(_ALSO_VERBS):
        return True
    starts = (word.start() for word in re.finditer(r"\w+\b(?! out\b)", text) if _terms(word[0]) == wanted)
    return any(_MAKES_IT_THEIRS.search(text, max(start - _LEAD_CHARS, 0), start) for start in starts)


def _terms(text: str) -> set[str]:
    return {_SAME_AS.get(term, term) for term in terms(text)} - {"user"}
