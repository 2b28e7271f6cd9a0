"""Fills a context with recalled items: how much of each is shown, and what must come with it to be understood."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.results import Hit
from factkeep.domain.spans import GAP
from factkeep.language import LANGUAGE
from factkeep.language.text import QUESTION_MARKS, sentences
from factkeep.models.prompting import shortened
from factkeep.recall.context import ContextBuilder, Said
from factkeep.recall.excerpts import excerpt
from factkeep.recall.matching import AnalyzedItem
from factkeep.recall.query import Query
from factkeep.recall.ranking import RankedItem
from factkeep.recall.user_index import UserIndex
from factkeep.stores.ledger.rows import from_micros

AnItem = TypeVar("AnItem", Message, Version, Item)

# In characters, by rank. The best results get room for a whole answer, and the rest for a sentence or two.
_EXCERPTS = (500, 300, 260, 220, 200, 180, 160, 140, 120)
_EXCERPTS_OF_REPLY = (1400, 600, 300, 200)
_EXCERPTS_OF_OVERVIEW = (200, 160, 130, 130, 110, 110, 90)
_SHORTEST_EXCERPT = 60
_DIGEST_EXCERPT = 200
_NEIGHBOUR_EXCERPT = 140
_CHARS_PER_TOKEN = 3.5
# This many of the best results go with the message even if the profile has them, and come with their neighbours.
_REPEATED = 3
_WITH_NEIGHBOURS = 4
_SHORT_ANSWER_WORDS = 3


def dated(index: UserIndex, items: Iterable[AnItem]) -> list[tuple[AnItem, Said]]:
    return [(item, _said(index, item)) for item in items]


def add_ranked(
    builder: ContextBuilder, indexes: Mapping[str | None, UserIndex], query: Query, ranked: Sequence[RankedItem]
) -> None:
    cues = query.cues
    lengths = _EXCERPTS_OF_REPLY if cues.asks_reply else _EXCERPTS_OF_OVERVIEW if cues.asks_overview else _EXCERPTS
    positions = LANGUAGE.queries.positions_in(query.text)
    for rank, result in enumerate(ranked):
        room = int(builder.room * _CHARS_PER_TOKEN)
        if rank and room < _SHORTEST_EXCERPT:
            break
        length = min(lengths[min(rank, len(lengths) - 1)], max(room - _SHORTEST_EXCERPT, _SHORTEST_EXCERPT))
        index, item = indexes[result.source.space], result.match.analyzed.item
        # A fact is short, and half of one can say something else.
        length = max(length, lengths[0]) if isinstance(item, Version) else length
        hit = result.hit(excerpt(result.match, result.source.keywords, length, positions))
        if builder.add_recalled(item, hit, _said(index, item), repeat=rank < _REPEATED) and rank < _WITH_NEIGHBOURS:
            for other, text in _neighbours(index, result, hit.text, exchange=cues.asks_reply):
                context = replace(
                    Hit.of(other, index.owner, hit.score, text=text, space=hit.space), reasons={"neighbour": 0.0}
                )
                builder.add_recalled(other, context, _said(index, other))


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
        return Said(item.at, item.key)
    return Said(from_micros(int(catalog.at[source])).astimezone(item.at.tzinfo), source)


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
