"""Decides which results deserve a place in the prompt. Often none does.

The thresholds were chosen on the benchmark sets and on the fitting half of `benchmarks/everyday.toml`.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from factkeep.domain.items import Message
from factkeep.domain.text import sentences, term_hash
from factkeep.recall import english
from factkeep.recall.matches import Match
from factkeep.recall.need import Need, is_small_talk
from factkeep.recall.query import Query
from factkeep.recall.ranking import Ranked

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
_SMALL_TALK = frozenset(map(term_hash, english.SMALL_TALK))


def relevant(query: Query, ranked: Sequence[Ranked]) -> list[Ranked]:
    if not query.text or not ranked:
        return list(ranked)
    among = ranked[0].source.keywords.among
    if not (query.asks_conversation or query.asks_reply):
        ranked = [r for r in ranked if not _asked_before(r.match)]
    if not _is_warranted(query.need, [result.match for result in ranked], among):
        return []
    telling = [result for result in ranked if query.asks_reply or _is_statement(result.match)]
    # A question may have several parts, of which one matches far better than the others.
    best = fmean(result.total for result in (telling or ranked)[:2])
    least = max(best - _WITHIN, min(_WEAK, best - _WITHIN_IF_WEAK))
    kept = [result for result in ranked if result.total >= least]
    return kept if query.asks_conversation or query.asks_reply else _without_chatter(query, kept)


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
    said = [sentence for start, end in sentences(text) if not is_small_talk(sentence := text[start:end])]
    if match.meaning > _SAME_REQUEST and all(map(english.is_request, said)):
        return True
    return all(passage.question for passage in match.reading.passages) or all(
        sentence.endswith(english.QUESTION_MARKS) for sentence in said
    )


def _is_statement(match: Match) -> bool:
    item = match.reading.item
    return not isinstance(item, Message) or (item.origin != "assistant" and not match.passage.question)
