"""Fills a context with recalled items: how much of each is shown, and what must come with it to be understood."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.results import Hit
from factkeep.domain.spans import GAP
from factkeep.language import LANGUAGE
from factkeep.language.text import QUESTION_MARKS, sentences
from factkeep.models.prompting import shortened
from factkeep.recall.context import ContextBuilder, Said, is_plain_quote
from factkeep.recall.excerpts import excerpt
from factkeep.recall.matching import AnalyzedItem
from factkeep.recall.query import Query
from factkeep.recall.ranking import RankedItem
from factkeep.recall.relevance import SMALL_TALK
from factkeep.recall.user_index import UserIndex
from factkeep.stores.ledger.rows import from_micros

AnItem = TypeVar("AnItem", Message, Version, Item)

# In characters, by rank. The best results get room for a whole answer, and the rest for a sentence or two.
_EXCERPTS = (500, 300, 260, 220, 200, 180, 160, 140, 120)
_EXCERPTS_OF_REPLY = (1400, 700, 400, 200, 160, 120)
_EXCERPTS_OF_OVERVIEW = (200, 160, 130, 130, 110, 110, 90)
_SHORTEST_EXCERPT = 60
_DIGEST_EXCERPT = 200
_NEIGHBOUR_EXCERPT = 140
_CHARS_PER_TOKEN = 3.5
# This many of the best results go with the message even if the profile has them, and come with their neighbours.
_REPEATED = 3
_WITH_NEIGHBOURS = 4
# A quoted fact among this many of the best results is shown with more of its message.
_WITH_PASSAGE = 12
_SHORT_ANSWER_WORDS = 3
# The context is taken to be full once this many results in a row have not fitted.
_MOST_TOO_LONG = 4
# If room is left, this many of the best results get their follow-up: a later fact, or the agent's reply.
_WITH_FOLLOW_UP = 8
_MAX_FOLLOW_UP_TERMS = 30
# Two facts are on the same subject if they share this many rare terms.
_SHARED_TERMS = 2
_MAX_ITEMS_WITH_RARE_TERM = 12


def dated(index: UserIndex, items: Iterable[AnItem]) -> list[tuple[AnItem, Said]]:
    return [(item, _said(index, item)) for item in items]


def add_ranked(
    builder: ContextBuilder, indexes: Mapping[str | None, UserIndex], query: Query, ranked: Sequence[RankedItem]
) -> None:
    cues = query.cues
    lengths = _EXCERPTS_OF_REPLY if cues.asks_reply else _EXCERPTS_OF_OVERVIEW if cues.asks_overview else _EXCERPTS
    positions = LANGUAGE.queries.positions_in(query.text)
    too_long = 0
    for rank, result in enumerate(ranked):
        room = int(builder.room * _CHARS_PER_TOKEN)
        if (rank and room < _SHORTEST_EXCERPT) or too_long == _MOST_TOO_LONG:
            break
        # When there are few results, each may have its share of the room.
        share = min(room // (len(ranked) - rank) - _SHORTEST_EXCERPT, _EXCERPTS[1])
        length = max(lengths[min(rank, len(lengths) - 1)], share)
        length = min(length, max(room - _SHORTEST_EXCERPT, _SHORTEST_EXCERPT))
        index = indexes[result.source.space]
        hit = _add_result(builder, index, result, rank, length, positions)
        # Tokens are not in step with characters, and the best result must not be lost to that.
        while not (hit or rank) and (length := length // 2) >= _SHORTEST_EXCERPT:
            hit = _add_result(builder, index, result, rank, length, positions)
        too_long = 0 if hit else too_long + 1
        if hit and rank < _WITH_NEIGHBOURS:
            for other, text in _neighbours(index, result, hit.text, exchange=cues.asks_reply):
                _add_neighbour(builder, index, other, text, hit)
    for result in ranked[:_WITH_FOLLOW_UP]:
        if builder.room * _CHARS_PER_TOKEN < _SHORTEST_EXCERPT:
            break
        index, is_fact = indexes[result.source.space], isinstance(result.match.analyzed.item, Version)
        if follow_up := _later_fact(index, result) if is_fact else _outcome(index, result):
            _add_neighbour(builder, index, follow_up.item, follow_up.text, result.hit())


def _add_result(
    builder: ContextBuilder, index: UserIndex, result: RankedItem, rank: int, length: int, positions: Sequence[str]
) -> Hit | None:
    """Adds about `length` characters of the result. Returns None if they do not fit."""
    item = result.match.analyzed.item
    # A model's fact is short, and half of one can say something else.
    is_whole = isinstance(item, Version) and not is_plain_quote(item)
    own_length = max(length, _EXCERPTS[0]) if is_whole else length
    hit = result.hit(excerpt(result.match, result.source.keywords, own_length, positions))
    passage = _passage_around(result, hit, length) if rank < _WITH_PASSAGE else None
    return (
        hit if builder.add_recalled(item, hit, _said(index, item), repeat=rank < _REPEATED, passage=passage) else None
    )


def _add_neighbour(builder: ContextBuilder, index: UserIndex, item: Item, text: str, of: Hit) -> None:
    hit = Hit.of(item, index.owner, of.score, {"neighbour": 0.0}, text=text, space=of.space)
    builder.add_recalled(item, hit, _said(index, item))


def _later_fact(index: UserIndex, result: RankedItem) -> AnalyzedItem | None:
    """The newest fact on the same subject from a later chat. The extractor may have meant it to replace this one."""
    fact, allowed = result.match.analyzed, result.source.allowed
    if fact.is_quoted_fact:
        return None
    hashes = [term for passage in fact.passages for term in passage.hashes - SMALL_TALK]
    with index.lock:
        catalog, key = index.catalog, fact.item.key
        postings = catalog.postings.items_with(hashes) if hashes else []
        holders = [keys for keys in postings if len(keys) <= _MAX_ITEMS_WITH_RARE_TERM]
        keys, shared = np.unique(np.concatenate([[key], *holders]), return_counts=True)
        keys = keys[(shared >= _SHARED_TERMS) & (keys > key) & (keys < len(allowed))]
        keys = keys[allowed[keys] & catalog.is_fact[keys] & (catalog.length[keys] <= _MAX_FOLLOW_UP_TERMS)]
        keys = keys[catalog.session[catalog.source[keys]] != catalog.session[catalog.source[key]]]
        return next(iter(index.load_items(keys[-1:].tolist()).values()), None)


def _outcome(index: UserIndex, result: RankedItem) -> AnalyzedItem | None:
    """The short reply in which an agent said what its tools had done about a user's message."""
    asked, allowed = result.match.analyzed.item, result.source.allowed
    with index.lock:
        catalog = index.catalog
        key = int(catalog.after[asked.key] * catalog.is_user_message[asked.key])
        # A tool's result may lie between them.
        while key and not (catalog.is_reply[key] or catalog.is_user_message[key]):
            key = int(catalog.after[key])
        is_short_reply = catalog.is_reply[key] and catalog.length[key] <= _MAX_FOLLOW_UP_TERMS
        reply = index.load_items([key]).get(key) if is_short_reply and key < len(allowed) and allowed[key] else None
    return reply if reply and isinstance(reply.item, Message) and reply.item.tainted else None


def _passage_around(result: RankedItem, hit: Hit, length: int) -> Hit | None:
    """A quoted fact with more of its message, since the next sentence often has the name or the reason."""
    fact, message = result.match.analyzed.item, result.said_in
    if message is None or not isinstance(fact, Version) or not is_plain_quote(fact) or message.analyzed.has_paste:
        return None
    if (start := message.analyzed.text.find(hit.text)) < 0:
        return None
    text = excerpt(message, result.source.keywords, length, around=(start, start + len(hit.text)))
    return result._replace(match=message).hit(text) if text.replace(GAP, "").strip() != hit.text else None


def add_digest(builder: ContextBuilder, index: UserIndex, digest: Sequence[AnalyzedItem]) -> None:
    for analyzed in digest:
        hit = Hit.of(
            analyzed.item, index.owner, reasons={"digest": 0.0}, text=shortened(analyzed.text, _DIGEST_EXCERPT)
        )
        builder.add_recalled(analyzed.item, hit, _said(index, analyzed.item), repeat=True)


def _said(index: UserIndex, item: Item) -> Said:
    catalog = index.catalog
    source = max((citation.message for citation in item.citations), default=0) if isinstance(item, Version) else 0
    if not (0 < source < len(catalog) and catalog.stamp[source]):
        return Said(item.at, item.key, int(catalog.thread[item.key]))
    return Said(from_micros(int(catalog.at[source])).astimezone(item.at.tzinfo), source, int(catalog.thread[source]))


def _neighbours(index: UserIndex, result: RankedItem, shown: str, *, exchange: bool) -> Iterator[tuple[Item, str]]:
    """What a short answer or a pronoun refers to, and the answer to a question or a lead-in.

    If the query is about an `exchange`, a reply always comes with what it answered, and the other way round.
    """
    item, allowed = result.match.analyzed.item, result.source.allowed
    if not isinstance(item, Message) or item.origin not in ("user", "assistant"):
        return
    leans_back = len(shown.split()) <= _SHORT_ANSWER_WORDS or LANGUAGE.queries.needs_previous(shown)
    leans_back = leans_back and not shown.startswith(GAP)
    leads_on = shown.endswith((*QUESTION_MARKS, ":")) and bool(
        item.speaker or item.origin == "assistant" or shown[-1] == ":"
    )
    if exchange:
        leans_back, leads_on = leans_back or item.origin == "assistant", leads_on or item.origin == "user"
    with index.lock:
        before, after = int(index.catalog.before[item.key]), int(index.catalog.after[item.key])
        keys = [key for key in (before * leans_back, after * leads_on) if key < len(allowed) and allowed[key]]
        found = index.load_items(keys)
    for key, analyzed in found.items():
        yield analyzed.item, _edge(analyzed.text, end=key == before)


def _edge(text: str, *, end: bool) -> str:
    """The first or last sentences of a text."""
    if len(text) <= _NEIGHBOUR_EXCERPT:
        return text
    if end:
        starts = (start for start, _ in sentences(text) if len(text) - start <= _NEIGHBOUR_EXCERPT)
        return f"{GAP} {text[next(starts, len(text) - _NEIGHBOUR_EXCERPT) :]}"
    ends = [stop for _, stop in sentences(text[: _NEIGHBOUR_EXCERPT + 1])[:-1]]
    return f"{text[: max(ends, default=_NEIGHBOUR_EXCERPT)]} {GAP}"
