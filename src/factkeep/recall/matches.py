"""Where an item matches a query, and whether a message or a fact drawn from it is the better answer."""

from collections.abc import Sequence
from typing import NamedTuple

from factkeep.domain.items import Version
from factkeep.domain.spans import overlaps
from factkeep.recall.keywords import Keywords
from factkeep.recall.readings import Passage, Reading

# A passage that holds all of the query's words is as good as one this much nearer in meaning.
_KEYWORDS = 0.3
# A statement about the speaker is chosen over a question or a remark that is up to this much nearer.
_STATEMENT = 0.1
# With no keyword to go by, a fact speaks for the words that it was drawn from if it keeps this much of their nearness.
_KEPT = 0.7


class Match(NamedTuple):
    reading: Reading
    meaning: float
    """The cosine of its nearest passage."""
    keywords: float
    """The share of the query's words that it holds."""
    fits: list[float]
    """How well each passage fits the query."""

    @property
    def strength(self) -> float:
        return self.meaning + _KEYWORDS * self.keywords

    @property
    def passage(self) -> Passage:
        return self.reading.passages[self.fits.index(max(self.fits))]


def match(reading: Reading, meaning: float, coverage: float, cosines: Sequence[float], keywords: Keywords) -> Match:
    """`cosines` is ignored unless it has one for each passage."""
    passages = reading.passages
    if len(passages) == 1:
        return Match(reading, meaning, coverage, [meaning + _KEYWORDS * coverage])
    fits = [
        cosine
        + (coverage and _KEYWORDS * keywords.in_text(passage.hashes))
        - _STATEMENT * (passage.question + passage.impersonal)
        for passage, cosine in zip(
            passages, cosines if len(cosines) == len(passages) else [0.0] * len(passages), strict=True
        )
    ]
    return Match(reading, meaning, coverage, fits)


def shown(message: Match, facts: Sequence[Match]) -> list[Match]:
    """The facts, best first, if the best of them is what matched; else the message alone."""
    ordered = sorted(facts, key=lambda fact: -fact.strength)
    return ordered if any(_speaks_for(fact, message) for fact in ordered) else [message]


def _speaks_for(fact: Match, message: Match) -> bool:
    version, key = fact.reading.item, message.reading.item.key
    if not isinstance(version, Version) or fact.keywords < message.keywords - 1e-6:
        return False
    cited = (c for c in version.citations if c.message == key)
    from_passage = any(overlaps((c.start, c.end), message.passage.span) for c in cited)
    if from_passage:
        return message.keywords > 0 or fact.meaning >= message.meaning * _KEPT
    return fact.meaning >= message.meaning
