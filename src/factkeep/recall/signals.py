"""What speaks for and against each candidate. A signal runs from 0 to about 1, and has a weight of its name."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from factkeep.domain.text import term_hash, terms
from factkeep.recall.arrays import Keys, Mask, Scores
from factkeep.recall.candidates import Candidates
from factkeep.recall.catalog import Catalog
from factkeep.recall.keywords import Keywords, rarity
from factkeep.recall.likeness import Likeness
from factkeep.recall.matches import Match
from factkeep.recall.query import Query
from factkeep.recall.readings import Passage
from factkeep.recall.view import View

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


def priors(catalog: Catalog, query: Query, view: View, allowed: Mask) -> Signals:
    """By key, the signals that need neither words nor vectors."""
    signals: Signals = {}
    if query.asks_reply:
        signals["reply asked for"] = catalog.is_reply
    elif not query.asks_conversation:
        signals["assistant's reply"] = catalog.is_reply
    if query.speakers:
        signals["speaker named"] = _by_speakers(catalog, query.speakers)
    if query.asks_advice:
        drawn_from = np.zeros(len(catalog), np.bool_)
        drawn_from[catalog.source[allowed]] = True
        signals["a fact, for advice"] = catalog.is_fact | drawn_from
    if query.asks_past:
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


def at_a_glance(catalog: Catalog, candidates: Candidates, likeness: Likeness, keywords: Keywords) -> Signals:
    """For each candidate, the signals that the catalog and the vectors can give."""
    keys = candidates.keys
    keywords.lend(candidates.facts, keys[candidates.source_of])
    around = keywords.around(
        np.array([keys, *_chain(catalog.before, keys, 4), *_chain(catalog.after, keys, 2)]), _WORTH
    )
    sessions = np.where(catalog.is_fact[keys], keys, catalog.session[keys])
    best_of_session = np.zeros(len(catalog), np.float32)
    np.maximum.at(best_of_session, sessions, likeness.meaning.clip(max=_SAME_WORDS))
    return {
        "meaning": likeness.meaning,
        "whole meaning": likeness.whole,
        "session meaning": best_of_session[sessions],
        "answers a like question": likeness.asked,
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
    if query.asks_name:
        signals["no name, though asked"] = nameless
    if query.asks_time:
        signals["no time, though asked"] = np.array([reading.timeless for reading in readings])
    if query.asks_number:
        signals["no number, though asked"] = np.array([reading.numberless for reading in readings])
    if query.asks_advice:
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
