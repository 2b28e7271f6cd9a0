"""Picks the candidates for a query, and computes the signals that score them.

Each signal runs from 0 to about 1. A candidate's total is the sum of its signals, weighted by `WEIGHTS`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from factkeep.language.text import term_hash, terms
from factkeep.recall.arrays import Keys, Mask, Scores, top_k
from factkeep.recall.catalog import Catalog
from factkeep.recall.matching import AnalyzedItem, KeywordScorer, Match, Passage, idf, match
from factkeep.recall.query import Query
from factkeep.recall.vectors import Cosines, VectorSearch
from factkeep.recall.view import DAYS_AROUND_AN_EVENT, View

# This many of the top keyword matches bring their neighbouring messages into the shortlist, because an answer seldom
# repeats the words of its question.
_TOP_WITH_NEIGHBOURS = 24

# For an item with no vector, similarity is estimated as its keyword coverage times this.
_SIMILARITY_PER_COVERAGE = 0.6

Signals: TypeAlias = dict[str, Scores | Mask]

# The date signal falls to 1/e in these days.
_DECAY_DAYS_BEFORE, _DECAY_DAYS_AFTER = DAYS_AROUND_AN_EVENT
_MAX_DAYS_AWAY = 30
# The weight of a keyword found in the message itself, in each of the four before it, and in each of the two after it.
_NEIGHBOUR_WEIGHTS = np.array([1, 0.8, 0.75, 0.3, 0.3, 0.5, 0.3], np.float32)
# The same for similarity.
_NEIGHBOUR_MEANING_WEIGHTS = np.array([1, 0.9, 0.9, 0.8, 0.8, 0.85, 0.85], np.float32)
# Coverage is divided by the best candidate's, but by no less than this, so that a poor best match is not inflated.
_MIN_BEST_COVERAGE = 0.4
# Similarity is capped, for an item's best passage and for what it lends to others. A text that is nearer than this
# mostly repeats the query, and is no likelier to answer it.
_MAX_OWN_SIMILARITY, _MAX_LENT_SIMILARITY = 0.5, 0.7
# The nearest of a few unrelated texts comes about this near.
_CHANCE_SIMILARITY = 0.33
# A query is mostly about the first speaker that it names: "What did Ana tell Bo?". The others count for this much.
_LATER_SPEAKER = 0.6
_MOST_NAMES = 3
# A fact with no message counts as one of a session this long, or it would outrank any that came from a conversation.
_LONE_FACT_SESSION = 3
# The length penalty starts at this many terms, and stops growing at this multiple of them.
_UNPENALIZED_LENGTH, _MAX_LENGTH_RATIO = 40, 5

# Fitted by `python -m benchmarks.fit_recall`, except for the last three, which it keeps fixed. The keys appear in
# `Hit.reasons`.
WEIGHTS = {
    "meaning": 3.37,
    "whole meaning": 2.45,
    "meaning nearby": 3.92,
    "session meaning": 3.87,
    "session subject": 2.18,
    "answers a like question": 1.56,
    "keywords": 3.20,
    "phrase": 1.20,
    "speaker named": 2.38,
    "assistant's reply": -3.92,
    "reply asked for": 1.35,
    "date": 0.79,
    "near the date": 3.50,
    "tells of the date": 1.38,
    "opens the session": 0.79,
    "length": -0.71,
    "ends in a question": -0.18,
    "question": -1.03,
    "no name, though asked": -1.17,
    "no time, though asked": -1.69,
    "no number, though asked": -0.99,
    "a taste, for a task": 0.71,
    "a fact, for advice": 1.14,
    "an instruction, for a task": 3.22,
    "keywords, for advice": -1.87,
    "keywords, for a task": -0.73,
    "keywords together, for an overview": 0.94,
    "a question, for advice": -1.71,
    "rare word": 1.72,
    "names": 0.54,
    "impersonal": -0.18,
    "old, and asked for": 2.50,
    "sole holder of the words": 5.00,
    "identifier": 4.00,
}
SIMILARITY_WEIGHT = sum(weight for name, weight in WEIGHTS.items() if "meaning" in name)

# An unrelated item totals about 4, typical evidence 10 and an exact match 17.
_SIGMOID_MIDPOINT = 8.0
_SIGMOID_SCALE = 2.0


class Candidates(NamedTuple):
    """The shortlist. A message and the facts extracted from it count as one candidate."""

    keys: Keys
    """Messages, and facts that have no source message that the read may see."""
    facts: Keys
    """The facts that were extracted from those messages."""
    source_of: Keys
    """For each of `facts`, the position of its message in `keys`."""
    questions: Keys
    """For each of `keys`, the message just before it if that asks something, else 0."""

    def facts_of(self, positions: Keys) -> Keys:
        wanted = np.zeros(len(self.keys), np.bool_)
        wanted[positions] = True
        return self.facts[wanted[self.source_of]]


def shortlist(
    catalog: Catalog, allowed: Mask, prior_score: Scores, vector_search: VectorSearch | None, count: int
) -> Candidates:
    """Picks about `count` items by `prior_score`, as many by vector similarity, and some of their neighbours."""
    chosen = np.zeros(len(catalog), np.bool_)
    prior_score = np.where(allowed, prior_score, -np.inf)
    best_by_prior = top_k(prior_score, count)
    chosen[best_by_prior] = True
    leading = best_by_prior[top_k(prior_score[best_by_prior], _TOP_WITH_NEIGHBOURS)]
    following = catalog.after[leading]
    chosen[np.concatenate([catalog.before[leading], following, catalog.after[following]])] = True
    if vector_search:
        near = vector_search.nearest(allowed, count)
        chosen[near] = True
        chosen[catalog.after[near[catalog.ends_in_question[near]]]] = True
    found = np.flatnonzero(chosen & allowed)
    derived = found[allowed[catalog.source[found]]]
    chosen[derived], chosen[catalog.source[derived]] = False, True
    chosen &= allowed
    keys, facts = np.flatnonzero(chosen), np.flatnonzero(chosen.take(catalog.source) & allowed)
    before = catalog.before[keys]
    questions = before * (catalog.ends_in_question[before] & allowed[before])
    return Candidates(keys, facts, np.searchsorted(keys, catalog.source[facts]), questions)


class Similarity:
    """The cosine similarities of the candidates. A candidate takes the highest of its own and its facts'."""

    def __init__(self, candidates: Candidates, keywords: KeywordScorer, vector_search: VectorSearch | None) -> None:
        self._candidates = candidates
        self._keywords = keywords
        compared = np.concatenate([candidates.keys, candidates.facts, candidates.questions])
        self._position = {key: position for position, key in enumerate(compared.tolist())}
        self._coverage = keywords.coverage[compared]
        self._cosines = _cosines(vector_search, compared, self._coverage * _SIMILARITY_PER_COVERAGE)
        self.best_passage = self._with_facts(self._cosines.best)
        self.whole = self._with_facts(self._cosines.whole)
        self.of_question = self._cosines.last[len(compared) - len(candidates.keys) :]
        """The similarity of the question that each candidate answers."""

    def match(self, analyzed: AnalyzedItem) -> Match:
        """The match for a candidate, or for a fact that was extracted from one."""
        position = self._position[analyzed.item.key]
        similarity, coverage = self._cosines.best.item(position), self._coverage.item(position)
        return match(analyzed, similarity, coverage, self._cosines.of_passages(position), self._keywords)

    def _with_facts(self, compared: Scores) -> Scores:
        count, source_of = len(self._candidates.keys), self._candidates.source_of
        values = compared[:count].copy()
        np.maximum.at(values, source_of, compared[count : count + len(source_of)])
        return values


def _cosines(vector_search: VectorSearch | None, keys: Keys, guess: Scores) -> Cosines:
    if vector_search is None:
        return Cosines(guess, guess, guess, np.zeros(len(keys), np.bool_), [], [0] * len(keys))
    cosines = vector_search.cosines(keys)
    guess = guess * ~cosines.embedded
    return cosines._replace(best=cosines.best + guess, whole=cosines.whole + guess)


def prior_signals(catalog: Catalog, query: Query, view: View, allowed: Mask) -> Signals:
    """The signals that need neither keywords nor vectors, for every item, indexed by key."""
    signals: Signals = {}
    if query.cues.asks_reply:
        signals["reply asked for"] = catalog.is_reply
    elif not query.cues.asks_conversation:
        signals["assistant's reply"] = catalog.is_reply
    if query.speakers:
        signals["speaker named"] = np.maximum(
            _by_speakers(catalog, query.speakers[:1]), _by_speakers(catalog, query.speakers[1:]) * _LATER_SPEAKER
        )
    if query.is_task:
        signals["an instruction, for a task"] = _with_sources(catalog, catalog.instruction & allowed)
    if query.cues.asks_advice:
        signals["a fact, for advice"] = _with_sources(catalog, catalog.is_fact & allowed)
    if query.cues.asks_past:
        signals["old, and asked for"] = view.ended(catalog)
    if query.days:
        proximity = _date_proximity(query, view.day_numbers(catalog.at))
        signals |= {"date": proximity == 1, "near the date": proximity}
    return signals


def _with_sources(catalog: Catalog, facts: Mask) -> Mask:
    found = facts.copy()
    found[catalog.source[facts]] = True
    return found


def _by_speakers(catalog: Catalog, speakers: Sequence[str]) -> Mask:
    """A mask of the messages by these speakers, and of the facts that name them."""
    theirs = catalog.speakers.mask_where(speakers.__contains__).take(catalog.speaker)
    names = [term_hash(term) for speaker in speakers for term in terms(speaker)[:1]]
    for keys in catalog.postings.items_with(names):
        theirs[keys] |= catalog.is_fact[keys]
    return theirs


def _date_proximity(query: Query, days: Keys) -> Scores:
    spans = [(span.first.toordinal(), span.last.toordinal()) for span in query.days]
    calendar = np.arange(min(spans)[0] - _MAX_DAYS_AWAY, max(last for _, last in spans) + _MAX_DAYS_AWAY)
    distances = [
        np.maximum((first - calendar) / _DECAY_DAYS_BEFORE, (calendar - last) / _DECAY_DAYS_AFTER)
        for first, last in spans
    ]
    proximity: Scores = np.exp(-np.min(distances, axis=0).clip(0), dtype=np.float32)
    proximity[[0, -1]] = 0
    by_key: Scores = proximity.take(days - calendar[0], mode="clip")
    return by_key


def first_pass_signals(
    catalog: Catalog, query: Query, candidates: Candidates, similarity: Similarity, keywords: KeywordScorer
) -> Signals:
    """The signals that come from the catalog and the vectors, without loading the candidates' text."""
    keys = candidates.keys
    keywords.credit_sources(candidates.facts, keys[candidates.source_of])
    neighbours = np.array([keys, *_chain(catalog.before, keys, 4), *_chain(catalog.after, keys, 2)])
    coverage = keywords.coverage_with_neighbours(neighbours, _NEIGHBOUR_WEIGHTS)
    lent = np.zeros(len(catalog), np.float32)
    lent[keys] = similarity.best_passage
    nearby = (lent[neighbours] * _NEIGHBOUR_MEANING_WEIGHTS[:, None]).max(axis=0)
    asks_advice = query.cues.asks_advice
    covered = coverage / max(coverage.max(), _MIN_BEST_COVERAGE)
    # A taste seldom has the words of the request that needs it. But if nothing is near in meaning, words must decide.
    trust = float(np.interp(similarity.best_passage.max(), (_CHANCE_SIMILARITY, _MAX_OWN_SIMILARITY), (0, 1)))
    return {
        "meaning": similarity.best_passage.clip(max=_MAX_OWN_SIMILARITY),
        "whole meaning": similarity.whole,
        "meaning nearby": nearby.clip(max=_MAX_LENT_SIMILARITY),
        **_session_signals(catalog, query, keys, similarity),
        # Advice that was given before says nothing of the user.
        "answers a like question": similarity.of_question * (not asks_advice),
        "keywords": covered,
        "keywords, for a task": covered * (query.is_task * trust),
        "keywords, for advice": covered * (asks_advice * trust),
        "sole holder of the words": keywords.only_full_matches(keys),
        "identifier": keywords.identifier_coverage(keys),
        "opens the session": 1 / (1 + catalog.turn[keys] // 2),
        "length": np.log((catalog.length[keys] / _UNPENALIZED_LENGTH).clip(1, _MAX_LENGTH_RATIO)),
        "ends in a question": catalog.ends_in_question[keys],
    }


def _session_signals(catalog: Catalog, query: Query, keys: Keys, similarity: Similarity) -> Signals:
    """How near each candidate's session comes to the query: at its best, and on the whole."""
    sessions, of_key = np.unique(np.where(catalog.is_fact[keys], keys, catalog.session[keys]), return_inverse=True)
    best = np.zeros(len(sessions), np.float32)
    np.maximum.at(best, of_key, similarity.best_passage.clip(max=_MAX_LENT_SIMILARITY))
    if query.cues.asks_overview:
        # An overview draws on many sessions, so the best match must not favour its own.
        best[:] = best.max()
    lengths = np.where(catalog.is_fact[sessions], _LONE_FACT_SESSION, catalog.session_length[sessions].clip(1))
    mean = np.bincount(of_key, similarity.whole) / lengths
    return {"session meaning": best[of_key], "session subject": mean[of_key].astype(np.float32)}


def _chain(link: Keys, keys: Keys, steps: int) -> Iterator[Keys]:
    for _ in range(steps):
        keys = link[keys]
        yield keys


def text_signals(catalog: Catalog, query: Query, matches: Sequence[Match], keywords: KeywordScorer) -> Signals:
    """The signals that need the text of each item, or of its best passage."""
    analyzed_items, passages = [match.analyzed for match in matches], [match.passage for match in matches]
    # A participant's name is usually just a form of address, so it does not count as naming someone.
    participants = [speaker for speaker in catalog.speakers if speaker]
    names = np.array([sum(not _is_among(name, participants) for name in p.names or ()) for p in passages])
    signals: Signals = {
        "phrase": np.array([analyzed.share_of(query.phrases) for analyzed in analyzed_items]),
        "names": names.clip(max=_MOST_NAMES) / _MOST_NAMES,
        "question": np.array([passage.question for passage in passages]),
        "impersonal": np.array([passage.impersonal for passage in passages]),
        "rare word": _rarest_words(catalog, passages, keywords.item_count),
    }
    if query.cues.asks_name:
        signals["no name, though asked"] = (names == 0) & [passage.names is not None for passage in passages]
    if query.cues.asks_time:
        signals["no time, though asked"] = np.array([analyzed.lacks_time for analyzed in analyzed_items])
    if query.cues.asks_number:
        signals["no number, though asked"] = np.array([analyzed.lacks_number for analyzed in analyzed_items])
    if query.cues.asks_advice:
        signals["a question, for advice"] = np.array([analyzed.passages[-1].question for analyzed in analyzed_items])
    if query.is_task:
        signals["a taste, for a task"] = np.array([passage.taste for passage in passages])
    if query.cues.asks_overview:
        together = np.array([keywords.in_text(passage.hashes) for passage in passages])
        signals["keywords together, for an overview"] = together / max(keywords.coverage.max(), _MIN_BEST_COVERAGE)
    if query.days:
        signals["tells of the date"] = np.array([analyzed.mentions_days(query.days) for analyzed in analyzed_items])
    return signals


def _is_among(name: str, speakers: Sequence[str]) -> bool:
    return any(speaker.startswith(name) for speaker in speakers)


def _rarest_words(catalog: Catalog, passages: Sequence[Passage], total: int) -> Scores:
    """The IDF of each passage's rarest word, scaled from 0 to 1. Specific passages tend to be the useful ones."""
    counts = catalog.postings.counts([term for passage in passages for term in passage.hashes]).tolist()
    idfs, start, max_idf = [], 0, idf(1, total)
    for passage in passages:
        fewest = min(counts[start : start + len(passage.hashes)], default=total)
        idfs.append(idf(fewest, total) / max_idf)
        start += len(passage.hashes)
    return np.array(idfs)


def weighted_sum(signals: Mapping[str, Scores | Mask], length: int) -> Scores:
    total = np.zeros(length, np.float32)
    for name, signal in signals.items():
        total += np.float32(WEIGHTS[name]) * signal
    return total


def to_score(total: float) -> float:
    """Maps a total to a score from 0 to 1."""
    return 1 / (1 + math.exp((_SIGMOID_MIDPOINT - total) / _SIGMOID_SCALE))
