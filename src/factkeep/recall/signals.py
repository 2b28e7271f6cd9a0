"""The candidates for a query, and the signals that score them. Each runs from 0 to about 1, and has a weight."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from factkeep.language.text import term_hash, terms
from factkeep.recall.arrays import Keys, Mask, Scores, top
from factkeep.recall.catalog import Catalog
from factkeep.recall.matching import AnalyzedItem, Keywords, Match, Passage, match, rarity
from factkeep.recall.query import Query
from factkeep.recall.vectors import Cosines, VectorSearch
from factkeep.recall.view import View

# How many of the best by keywords bring their neighbours along: an answer seldom repeats its question's words.
_WITH_NEIGHBOURS = 24

# An item with no vector is taken to be this near in meaning for each share of the query's words that it holds.
_GUESSED_MEANING = 0.6

Signals: TypeAlias = dict[str, Scores | Mask]

# People tell of a day for some time after it, and plan it a little before. Each is the days to fall to 1/e.
_DAYS_AFTER, _DAYS_BEFORE = 7, 4
_DAYS_NEAR = 30
# What a keyword is worth in the message itself, in the four before it and in the two after it.
_WORTH = np.array([1, 0.8, 0.6, 0.3, 0.3, 0.5, 0.3], np.float32)
# Keywords are measured against the best candidate's share of the query's words, or against this if that is less.
_POOR_COVERAGE = 0.4
# Above this cosine a text repeats the query, which says no more for the rest of its session.
_SAME_WORDS = 0.7
# A text is marked down from this many terms, until it has this many times as many.
_PLAIN_LENGTH, _LONGEST = 40, 5

# Fitted by `python -m benchmarks.fit_recall`, which holds the last three as they are.
WEIGHTS = {
    "meaning": 1.63,
    "whole meaning": 4.20,
    "session meaning": 5.49,
    "answers a like question": 1.80,
    "keywords": 2.67,
    "speaker named": 2.40,
    "assistant's reply": -2.80,
    "reply asked for": 2.74,
    "date": 0.87,
    "near the date": 2.98,
    "tells of the date": 1.55,
    "opens the session": 0.93,
    "length": -1.21,
    "ends in a question": -0.48,
    "question": -0.79,
    "rare word": 2.27,
    "no name": -0.40,
    "no name, though asked": -0.90,
    "no time, though asked": -1.75,
    "no number, though asked": -0.75,
    "no taste, though asked": -0.90,
    "a fact, for advice": 3.13,
    "old, and asked for": 2.50,
    "sole holder of the words": 5.00,
    "identifier": 4.00,
}
MEANING_WEIGHT = WEIGHTS["meaning"] + WEIGHTS["whole meaning"] + WEIGHTS["session meaning"]

# An unrelated item totals about 4, typical evidence 10 and an exact match 17.
_MIDDLE = 8.0
_SPREAD = 2.0


class Candidates(NamedTuple):
    """A fact is one more way to find its message, so the two are one candidate."""

    keys: Keys
    """Messages, and facts whose message is not to be seen."""
    facts: Keys
    """The facts that were drawn from those messages."""
    source_of: Keys
    """For each of `facts`, the position of its message in `keys`."""
    questions: Keys
    """For each of `keys`, the message just before it if that asks something, else 0."""

    def facts_of(self, positions: Keys) -> Keys:
        wanted = np.zeros(len(self.keys), np.bool_)
        wanted[positions] = True
        return self.facts[wanted[self.source_of]]


def shortlist(
    catalog: Catalog, allowed: Mask, promise: Scores, meanings: VectorSearch | None, count: int
) -> Candidates:
    """About `count` items with the most `promise`, as many that are near in meaning, and some neighbours."""
    chosen = np.zeros(len(catalog), np.bool_)
    promise = np.where(allowed, promise, -np.inf)
    promising = top(promise, count)
    chosen[promising] = True
    leading = promising[top(promise[promising], _WITH_NEIGHBOURS)]
    following = catalog.after[leading]
    chosen[np.concatenate([catalog.before[leading], following, catalog.after[following]])] = True
    if meanings:
        near = meanings.nearest(allowed, count)
        chosen[near] = True
        chosen[catalog.after[near[catalog.asks[near]]]] = True
    found = np.flatnonzero(chosen & allowed)
    drawn = found[allowed[catalog.source[found]]]
    chosen[drawn], chosen[catalog.source[drawn]] = False, True
    chosen &= allowed
    keys, facts = np.flatnonzero(chosen), np.flatnonzero(chosen.take(catalog.source) & allowed)
    before = catalog.before[keys]
    questions = before * (catalog.asks[before] & allowed[before])
    return Candidates(keys, facts, np.searchsorted(keys, catalog.source[facts]), questions)


class Similarity:
    """Each array has a value for each candidate: the highest of its own and its facts'."""

    def __init__(self, candidates: Candidates, keywords: Keywords, meanings: VectorSearch | None) -> None:
        self._candidates = candidates
        self._keywords = keywords
        compared = np.concatenate([candidates.keys, candidates.facts, candidates.questions])
        self._position = {key: position for position, key in enumerate(compared.tolist())}
        self._coverage = keywords.coverage[compared]
        self._cosines = _cosines(meanings, compared, self._coverage * _GUESSED_MEANING)
        self.meaning = self._with_facts(self._cosines.best)
        self.whole = self._with_facts(self._cosines.whole)
        self.asked = self._cosines.last[len(compared) - len(candidates.keys) :]
        """Of the question that the candidate answers."""

    def match(self, reading: AnalyzedItem) -> Match:
        """For a candidate, or a fact drawn from one."""
        position = self._position[reading.item.key]
        meaning, coverage = self._cosines.best.item(position), self._coverage.item(position)
        return match(reading, meaning, coverage, self._cosines.of_passages(position), self._keywords)

    def _with_facts(self, compared: Scores) -> Scores:
        count, source_of = len(self._candidates.keys), self._candidates.source_of
        values = compared[:count].copy()
        np.maximum.at(values, source_of, compared[count : count + len(source_of)])
        return values


def _cosines(meanings: VectorSearch | None, keys: Keys, guess: Scores) -> Cosines:
    if meanings is None:
        return Cosines(guess, guess, guess, np.zeros(len(keys), np.bool_), [], [0] * len(keys))
    cosines = meanings.cosines(keys)
    guess = guess * ~cosines.embedded
    return cosines._replace(best=cosines.best + guess, whole=cosines.whole + guess)


def priors(catalog: Catalog, query: Query, view: View, allowed: Mask) -> Signals:
    """By key, the signals that need neither words nor vectors."""
    signals: Signals = {}
    if query.cues.asks_reply:
        signals["reply asked for"] = catalog.is_reply
    elif not query.cues.asks_conversation:
        signals["assistant's reply"] = catalog.is_reply
    if query.speakers:
        signals["speaker named"] = _by_speakers(catalog, query.speakers)
    if query.cues.asks_advice:
        drawn_from = np.zeros(len(catalog), np.bool_)
        drawn_from[catalog.source[allowed]] = True
        signals["a fact, for advice"] = catalog.is_fact | drawn_from
    if query.cues.asks_past:
        signals["old, and asked for"] = view.ended(catalog)
    if query.days:
        nearness = _nearness(query, view.day_numbers(catalog.at))
        signals |= {"date": nearness == 1, "near the date": nearness}
    return signals


def _by_speakers(catalog: Catalog, speakers: frozenset[str]) -> Mask:
    """Their messages, and the facts that name them."""
    theirs = catalog.speakers.passing(speakers.__contains__).take(catalog.speaker)
    names = [term_hash(term) for speaker in speakers for term in terms(speaker)[:1]]
    for holders in catalog.postings.holders(names):
        theirs[holders] |= catalog.is_fact[holders]
    return theirs


def _nearness(query: Query, days: Keys) -> Scores:
    spans = [(span.first.toordinal(), span.last.toordinal()) for span in query.days]
    calendar = np.arange(min(spans)[0] - _DAYS_NEAR, max(last for _, last in spans) + _DAYS_NEAR)
    distances = [
        np.maximum((first - calendar) / _DAYS_BEFORE, (calendar - last) / _DAYS_AFTER) for first, last in spans
    ]
    nearness: Scores = np.exp(-np.min(distances, axis=0).clip(0), dtype=np.float32)
    nearness[[0, -1]] = 0
    by_key: Scores = nearness.take(days - calendar[0], mode="clip")
    return by_key


def at_a_glance(catalog: Catalog, candidates: Candidates, similarity: Similarity, keywords: Keywords) -> Signals:
    """For each candidate, the signals that the catalog and the vectors can give."""
    keys = candidates.keys
    keywords.lend(candidates.facts, keys[candidates.source_of])
    around = keywords.around(
        np.array([keys, *_chain(catalog.before, keys, 4), *_chain(catalog.after, keys, 2)]), _WORTH
    )
    sessions = np.where(catalog.is_fact[keys], keys, catalog.session[keys])
    best_of_session = np.zeros(len(catalog), np.float32)
    np.maximum.at(best_of_session, sessions, similarity.meaning.clip(max=_SAME_WORDS))
    return {
        "meaning": similarity.meaning,
        "whole meaning": similarity.whole,
        "session meaning": best_of_session[sessions],
        "answers a like question": similarity.asked,
        "keywords": around / max(around.max(), _POOR_COVERAGE),
        "sole holder of the words": keywords.sole_holders(keys),
        "identifier": keywords.exact(keys),
        "opens the session": 1 / (1 + catalog.turn[keys] // 2),
        "length": np.log((catalog.length[keys] / _PLAIN_LENGTH).clip(1, _LONGEST)),
        "ends in a question": catalog.asks[keys],
    }


def _chain(link: Keys, keys: Keys, steps: int) -> Iterator[Keys]:
    for _ in range(steps):
        keys = link[keys]
        yield keys


def on_reading(catalog: Catalog, query: Query, matches: Sequence[Match], total: int) -> Signals:
    """The signals that need the text: of each item, and of its passage that best fits the query."""
    readings, passages = [match.reading for match in matches], [match.passage for match in matches]
    # Naming someone who is in the conversation is a greeting, not news.
    present = [speaker for speaker in catalog.speakers if speaker]
    nameless = np.array([p.names is not None and all(_is_among(n, present) for n in p.names) for p in passages])
    signals: Signals = {
        "question": np.array([passage.question for passage in passages]),
        "rare word": _rarest_words(catalog, passages, total),
        "no name": nameless,
    }
    if query.cues.asks_name:
        signals["no name, though asked"] = nameless
    if query.cues.asks_time:
        signals["no time, though asked"] = np.array([reading.timeless for reading in readings])
    if query.cues.asks_number:
        signals["no number, though asked"] = np.array([reading.numberless for reading in readings])
    if query.cues.asks_advice:
        signals["no taste, though asked"] = np.array([passage.tasteless for passage in passages])
    if query.days:
        signals["tells of the date"] = np.array([reading.tells_of(query.days) for reading in readings])
    return signals


def _is_among(name: str, speakers: Sequence[str]) -> bool:
    return any(speaker.startswith(name) for speaker in speakers)


def _rarest_words(catalog: Catalog, passages: Sequence[Passage], total: int) -> Scores:
    """What is particular is worth remembering: the rarity of each passage's rarest word, as a share of the most."""
    counts = catalog.postings.counts([term for passage in passages for term in passage.hashes]).tolist()
    rarities, start, most = [], 0, rarity(1, total)
    for passage in passages:
        fewest = min(counts[start : start + len(passage.hashes)], default=total)
        rarities.append(rarity(fewest, total) / most)
        start += len(passage.hashes)
    return np.array(rarities)


def total_of(signals: Mapping[str, Scores | Mask], length: int) -> Scores:
    total = np.zeros(length, np.float32)
    for name, signal in signals.items():
        total += np.float32(WEIGHTS[name]) * signal
    return total


def score_of(total: float) -> float:
    """A total as a score from 0 to 1."""
    return 1 / (1 + math.exp((_MIDDLE - total) / _SPREAD))
