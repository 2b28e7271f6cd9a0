"""Decides which results deserve a place in the prompt. Often none does.

The thresholds were chosen on the benchmark sets and on the fitting half of `benchmarks/everyday.toml`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from factkeep.domain.items import Message, Version
from factkeep.language import LANGUAGE
from factkeep.language.interface import Need
from factkeep.language.text import QUESTION_MARKS, sentences, term_hash
from factkeep.recall.matching import AnalyzedItem, Match, match
from factkeep.recall.query import Query
from factkeep.recall.ranking import Ranked
from factkeep.recall.user_index import UserIndex
from factkeep.recall.view import View

# The `Match.strength` that some result must reach. The more items, the stronger the best match by chance.
_LIKELY = 0.2
_CHANCE, _CHANCE_A_DECADE = 0.33, 0.06
_BENEFIT_OF_DOUBT = 0.12
# A result is kept within this much of the two best totals, but below `_WEAK` only within `_WITHIN_IF_WEAK`.
_WITHIN = 4.0
_WEAK, _WITHIN_IF_WEAK = 7.0, 2.0
# A question this near to the query is the query, asked before.
_SAME_QUESTION = 0.8
# A request may also tell something ("Book a table at Noma"), so it must be nearer.
_SAME_REQUEST = 0.92
_SMALL_TALK = frozenset(map(term_hash, LANGUAGE.queries.SMALL_TALK))


def relevant(query: Query, ranked: Sequence[Ranked]) -> list[Ranked]:
    if not query.text or not ranked:
        return list(ranked)
    among = ranked[0].source.keywords.among
    if not (query.cues.asks_conversation or query.cues.asks_reply):
        ranked = [r for r in ranked if not _asked_before(r.match)]
    if not _is_warranted(query.need, [result.match for result in ranked], among):
        return []
    telling = [result for result in ranked if query.cues.asks_reply or _is_statement(result.match)]
    # A question may have several parts, of which one matches far better than the others.
    best = fmean(result.total for result in (telling or ranked)[:2])
    least = max(best - _WITHIN, min(_WEAK, best - _WITHIN_IF_WEAK))
    kept = [result for result in ranked if result.total >= least]
    return kept if query.cues.asks_conversation or query.cues.asks_reply else _without_chatter(query, kept)


def _without_chatter(query: Query, ranked: Sequence[Ranked]) -> list[Ranked]:
    """Drops the questions and replies that have no word to add to a statement, and questions on other subjects."""
    statements = [result.match.reading for result in ranked if _is_statement(result.match)]
    told = _SMALL_TALK.union(*(term.forms for term in query.terms), *(p.hashes for r in statements for p in r.passages))

    def is_chatter(result: Ranked) -> bool:
        passages = result.match.reading.passages
        off_subject = result.total < _WEAK and not result.match.keywords and all(p.question for p in passages)
        return not _is_statement(result.match) and (off_subject or all(p.hashes <= told for p in passages))

    return [result for result in ranked if not (statements and is_chatter(result))]


def _is_warranted(need: Need, matches: Sequence[Match], among: int) -> bool:
    """Whether anything matches closely enough for a message of this kind to be given memories."""
    if need >= Need.LIKELY:
        return any(need is Need.CERTAIN or match.keywords > 0 or match.strength >= _LIKELY for match in matches)
    least = _CHANCE + _CHANCE_A_DECADE * math.log10(among) - _BENEFIT_OF_DOUBT * (need is Need.POSSIBLE)
    # A question or a reply that resembles the message shows only that the subject has come up before.
    statements = filter(_is_statement, matches)
    return any(match.strength >= least + _BENEFIT_OF_DOUBT * _is_remark(match) for match in statements)


def _is_remark(match: Match) -> bool:
    """It says nothing of its speaker and names nobody."""
    return match.passage.impersonal and not match.passage.names


def _asked_before(match: Match) -> bool:
    """Whether it is only the query over again, pleasantries aside."""
    text = match.reading.text
    if match.meaning <= _SAME_QUESTION or not isinstance(match.reading.item, Message):
        return False
    said = [sentence for start, end in sentences(text) if LANGUAGE.queries.need_of(sentence := text[start:end])]
    if match.meaning > _SAME_REQUEST and all(map(LANGUAGE.queries.is_request, said)):
        return True
    return all(passage.question for passage in match.reading.passages) or all(
        sentence.endswith(QUESTION_MARKS) for sentence in said
    )


def _is_statement(match: Match) -> bool:
    item = match.reading.item
    return not isinstance(item, Message) or (item.origin != "assistant" and not match.passage.question)


def without_expired(index: UserIndex, view: View, ranked: Sequence[Ranked]) -> list[Ranked]:
    """The results less the words behind expired facts. The index's lock must be held."""
    catalog = index.catalog
    ended = np.flatnonzero(view.ended(catalog) & catalog.visible)
    if not len(ended):
        return list(ranked)
    ended = ended[np.isin(catalog.source[ended], [result.match.reading.item.key for result in ranked])]
    facts = (reading.item for reading in index.readings(ended.tolist()).values())
    lapsed = [c for fact in facts if isinstance(fact, Version) and fact.expires == fact.until for c in fact.citations]
    kept = []
    for result in ranked:
        message = result.match.reading.item
        spans = [(citation.start, citation.end) for citation in lapsed if citation.message == message.key]
        if not spans or not isinstance(message, Message):
            kept.append(result)
        elif (rest := AnalyzedItem(replace(message, hidden=(*message.hidden, *spans)))).text:
            rematched = match(rest, result.match.meaning, result.match.keywords, [], result.source.keywords)
            kept.append(result._replace(match=rematched))
    return kept
