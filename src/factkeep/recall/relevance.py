"""Decides which results deserve a place in the prompt. Often none does.

The thresholds were chosen on the benchmark sets and on the fitting half of `benchmarks/everyday.toml`.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import compress
from statistics import fmean

import numpy as np

from factkeep.domain.items import Message, Version
from factkeep.language import LANGUAGE
from factkeep.language.interface import Need
from factkeep.language.text import QUESTION_MARKS, sentences, term_hash
from factkeep.recall.matching import AnalyzedItem, Match, match
from factkeep.recall.query import Query
from factkeep.recall.ranking import RankedItem
from factkeep.recall.user_index import UserIndex
from factkeep.recall.view import View

# At least one result must reach a minimum `Match.strength`. Unless the message is likely to need memory, the minimum
# rises with the number of items, because the best match by pure chance does too.
_MIN_STRENGTH_IF_LIKELY = 0.2
_CHANCE_STRENGTH, _CHANCE_STRENGTH_PER_TENFOLD = 0.33, 0.06
_STRENGTH_MARGIN = 0.12
# A result is kept if its total is within this of the mean of the best two.
_MAX_GAP, _MAX_GAP_IF_BROAD = 6.0, 9.0
# A result that looks unrelated by itself must be nearer to the best.
_FLOOR, _MAX_GAP_BELOW_FLOOR = 6.0, 4.0
_SAME_DAY_PENALTY = 0.2
# A question with a lower total, and none of the query's words, is on another subject.
_WEAK_TOTAL = 7.0
# A stored question that is this similar to the query is taken to be the same question, asked earlier.
_SAME_QUESTION_SIMILARITY = 0.8
# A request can also carry information ("Book a table at Noma"), so it must be more similar to count as a repeat.
_SAME_REQUEST_SIMILARITY = 0.92
SMALL_TALK = frozenset(map(term_hash, LANGUAGE.queries.SMALL_TALK))


def select_relevant(query: Query, ranked: Sequence[RankedItem]) -> list[RankedItem]:
    if not query.text or not ranked:
        return list(ranked)
    item_count = ranked[0].source.keywords.item_count
    if not (query.cues.asks_conversation or query.cues.asks_reply):
        ranked = [r for r in ranked if not _repeats_query(r.match)]
    if not _any_strong_match(query.need, [result.match for result in ranked], item_count):
        return []
    informative = [result for result in ranked if query.cues.asks_reply or _is_statement(result.match)]
    # A question may have several parts, of which one matches far better than the others.
    best = fmean(result.total for result in (informative or ranked)[:2])
    # What a task or an overview needs is spread thin, where a pointed question has one answer.
    is_broad = query.cues.asks_advice or query.cues.asks_overview
    least = best - _MAX_GAP_IF_BROAD if is_broad else max(best - _MAX_GAP, min(_FLOOR, best - _MAX_GAP_BELOW_FLOOR))
    kept = [r for r in ranked if r.total >= least and not (r.match.analyzed.is_forget_request or _is_courtesy(r))]
    kept = _without_unrelated_documents(query, kept, item_count)
    if query.cues.asks_overview:
        kept = _spread_over_time(kept)
    return kept if query.cues.asks_conversation or query.cues.asks_reply else _without_chatter(query, kept)


def _without_unrelated_documents(query: Query, ranked: list[RankedItem], item_count: int) -> list[RankedItem]:
    """Anything that the user said may bear on a message about them, but a document must be on its subject."""
    least = _chance_strength(item_count)
    if not query.cues.asks_advice:
        # If no passage beats chance, the nearest may still answer in other words.
        strengths = [result.match.strength for result in ranked if _is_reference(result)]
        least = min(least, max([_MIN_STRENGTH_IF_LIKELY, *strengths]))
    return [result for result in ranked if not _is_reference(result) or result.match.strength >= least]


def _spread_over_time(ranked: Sequence[RankedItem]) -> list[RankedItem]:
    """Each further result from one day ranks lower, so that a story is told from its start to its end."""
    taken: Counter[date] = Counter()
    spread = []
    for result in ranked:
        day = result.match.analyzed.item.at.date()
        spread.append(result._replace(total=result.total - _SAME_DAY_PENALTY * taken[day]))
        taken[day] += 1
    return spread


def _is_courtesy(result: RankedItem) -> bool:
    """Whether it is a mere "great, thanks", which ranks only for being near a match. A yes to a question is more."""
    is_wanted = result.match.keywords or "answers a like question" in result.reasons
    return not is_wanted and result.match.analyzed.is_pleasantry


def demote_repeats(query: Query, ranked: Sequence[RankedItem]) -> list[RankedItem]:
    """Moves earlier askings of the same question below everything that might answer it."""
    if query.is_keyword_search or query.cues.asks_conversation or not ranked:
        return list(ranked)
    drop = ranked[-1].total - ranked[0].total - 1
    demoted = (
        r._replace(total=r.total + drop, reasons={**r.reasons, "asks the same": drop}) if _repeats_query(r.match) else r
        for r in ranked
    )
    return sorted(demoted, key=lambda result: -result.total)


def _without_chatter(query: Query, ranked: Sequence[RankedItem]) -> list[RankedItem]:
    """Drops questions and replies that add no new word to the statements found, and questions on other subjects."""
    stating = [_is_statement(result.match) for result in ranked]
    if all(stating) or not any(stating):
        return list(ranked)
    statements = [result.match.analyzed for result in compress(ranked, stating)]
    known_terms = SMALL_TALK.union(
        *(term.forms for term in query.terms), *(p.hashes for r in statements for p in r.passages)
    )

    def is_chatter(result: RankedItem) -> bool:
        passages = result.match.analyzed.passages
        # An old question says nothing of the user's tastes, however like this one it is.
        is_weak = query.cues.asks_advice or (result.total < _WEAK_TOTAL and not result.match.keywords)
        off_subject = is_weak and all(passage.question for passage in passages)
        return off_subject or all(p.hashes <= known_terms for p in passages)

    return [result for result, states in zip(ranked, stating, strict=True) if states or not is_chatter(result)]


def _any_strong_match(need: Need, matches: Sequence[Match], item_count: int) -> bool:
    """Whether anything matches closely enough for a message of this kind to be given memories."""
    if need >= Need.LIKELY:
        return any(
            need is Need.CERTAIN or match.keywords > 0 or match.strength >= _MIN_STRENGTH_IF_LIKELY for match in matches
        )
    threshold = _chance_strength(item_count) - _STRENGTH_MARGIN * (need is Need.POSSIBLE)
    # A question or a reply that resembles the message shows only that the subject has come up before.
    statements = filter(_is_statement, matches)
    return any(match.strength >= threshold + _STRENGTH_MARGIN * _is_generic_remark(match) for match in statements)


def _chance_strength(item_count: int) -> float:
    return _CHANCE_STRENGTH + _CHANCE_STRENGTH_PER_TENFOLD * math.log10(item_count)


def _is_reference(result: RankedItem) -> bool:
    """Whether it is from a document, or from a note in a shared space. Neither is about the user."""
    item, is_shared = result.match.analyzed.item, result.source.space is not None
    return isinstance(item, Message) and (item.origin == "document" or (item.origin == "note" and is_shared))


def _is_generic_remark(match: Match) -> bool:
    """Whether the passage says nothing about its speaker and names nobody."""
    return match.passage.impersonal and not match.passage.names


def _repeats_query(match: Match) -> bool:
    """Whether the message only repeats the query, apart from pleasantries."""
    text = match.analyzed.text
    if match.similarity <= _SAME_QUESTION_SIMILARITY or not isinstance(match.analyzed.item, Message):
        return False
    content_sentences = [
        sentence for start, end in sentences(text) if LANGUAGE.queries.need_of(sentence := text[start:end])
    ]
    if match.similarity > _SAME_REQUEST_SIMILARITY and all(map(LANGUAGE.queries.is_request, content_sentences)):
        return True
    return all(passage.question for passage in match.analyzed.passages) or all(
        sentence.endswith(QUESTION_MARKS) for sentence in content_sentences
    )


def _is_statement(match: Match) -> bool:
    item = match.analyzed.item
    return not isinstance(item, Message) or (item.origin != "assistant" and not match.passage.question)


def without_expired(index: UserIndex, view: View, ranked: Sequence[RankedItem]) -> list[RankedItem]:
    """Removes from the results the text that expired facts were extracted from. Hold the index's lock."""
    catalog = index.catalog
    ended = np.flatnonzero(view.ended(catalog) & catalog.visible)
    if not len(ended):
        return list(ranked)
    ended = ended[np.isin(catalog.source[ended], [(r.said_in or r.match).analyzed.item.key for r in ranked])]
    facts = (analyzed.item for analyzed in index.load_items(ended.tolist()).values())
    expired_citations = [
        c for fact in facts if isinstance(fact, Version) and fact.expires == fact.until for c in fact.citations
    ]
    kept = []
    for result in ranked:
        message = (result.said_in or result.match).analyzed.item
        spans = [(citation.start, citation.end) for citation in expired_citations if citation.message == message.key]
        if not spans or not isinstance(message, Message):
            kept.append(result)
        elif result.said_in:
            kept.append(result._replace(said_in=None))
        elif (rest := AnalyzedItem(replace(message, hidden=(*message.hidden, *spans)))).text:
            rematched = match(rest, result.match.similarity, result.match.keywords, [], result.source.keywords)
            kept.append(result._replace(match=rematched))
    return kept
