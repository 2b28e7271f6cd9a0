"""The three reads: search, the context for a reply, and the facts that an extractor should see."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from factkeep.domain.filters import matcher
from factkeep.domain.inputs import Metadata
from factkeep.domain.items import Owner, Version
from factkeep.domain.results import Context, Fact, Hit
from factkeep.domain.scope import Scope
from factkeep.models.deadlines import CircuitBreaker
from factkeep.models.embedder import Embedder
from factkeep.recall.cache import Cache
from factkeep.recall.finding import Finder, links, merged, read
from factkeep.recall.focus import focus
from factkeep.recall.lapses import without_lapsed
from factkeep.recall.meanings import Nearest
from factkeep.recall.need import Need
from factkeep.recall.packing import Packer
from factkeep.recall.query import Query, read_statement
from factkeep.recall.ranking import Ranked
from factkeep.recall.relevance import relevant
from factkeep.recall.reranking import RERANKED, reranked
from factkeep.recall.shelf import Shelf
from factkeep.recall.view import View
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.entries import Entries

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor

logger = logging.getLogger("factkeep")

# No line of a context is shorter than this, on average.
_TOKENS_A_LINE = 32


class Recall:
    """Safe to share between threads. Every read sees all that was committed before it, by any process."""

    def __init__(
        self,
        ledger: Ledger,
        embedder: Embedder,
        nearest: Nearest,
        catch_up: Callable[[str, Owner], bool],
        *,
        cache_mb: int,
        reranker: BaseDocumentCompressor | None = None,
    ) -> None:
        self._ledger = ledger
        self._embedder = embedder
        self._catch_up = catch_up
        self._reranker = reranker
        self._warned_of = (0, 0)
        self._reranking = CircuitBreaker()
        self._entries = Entries(ledger)
        self._cache = Cache(self._entries, nearest, cache_mb * 2**20)

    @property
    def cached_bytes(self) -> int:
        return self._cache.nbytes

    def drop(self, owner_key: int) -> None:
        """Forgets what is cached of an owner."""
        self._cache.drop(owner_key)

    def search(
        self,
        scope: Scope,
        query: str,
        *,
        limit: int,
        min_score: float | None = None,
        where: Metadata | None = None,
        as_of: datetime | None = None,
        now: datetime | None = None,
        archived: bool = False,
        origins: Collection[str] | None = None,
        threads: Collection[str] | None = None,
        between: tuple[datetime | None, datetime | None] = (None, None),
    ) -> list[Hit]:
        """`origins` are those of messages, and "fact". `between` bounds when a thing was said or became true."""
        matches = matcher(where) if where not in (None, {}) else None
        if not query.strip() or not limit or not (owners := self._owners(scope)):
            return []
        now, true_at = _clock(owners.values(), now or as_of)
        view = View(
            scope.place,
            now,
            as_of or true_at,
            rewound=bool(as_of),
            archived=archived,
            origins=origins,
            threads=None if threads is None else list(map(self._entries.thread, threads)),
            between=between,
            where=matches,
        )
        asked, finder = (
            focus(query),
            Finder(self._embedder, self._ledger, max(limit, RERANKED) if self._reranker else limit),
        )
        found = []
        for space, owner in owners.items():
            with self._cache.shelf(owner) as shelf:
                sought = read(shelf, view, asked)
                ranked = finder.find(shelf, replace(view, space=space) if space else view, asked, sought)
                # A link that could not make the list is not worth following.
                least = ranked[-1].total if len(ranked) >= limit else -math.inf
                found += [*ranked, *links(shelf, sought, ranked, least)]
        hits = map(Ranked.hit, self._reranked(query, merged(found))[:limit])
        return [hit for hit in hits if min_score is None or hit.score >= min_score]

    def context(
        self,
        scope: Scope,
        query: str,
        *,
        max_tokens: int,
        now: datetime | None,
        history: Sequence[str] = (),
        thread_id: str | None = None,
        window: Collection[str] = (),
        shown: Container[str] = (),
    ) -> Context:
        """`history` is the texts of the turns before `query`.

        What the model has already is left out: the thread's messages whose ids are in `window`, and any whose text
        is `shown`, as when a caller sends a whole conversation again under new ids.
        """
        if not (owners := self._owners(scope)):
            return Context()
        thread = self._entries.thread(thread_id)
        view = View(scope.place, *_clock(owners.values(), now), unasked=True, thread=thread, window=window)
        lines = max_tokens // _TOKENS_A_LINE + 1
        asked, finder = focus(query, history), Finder(self._embedder, self._ledger, lines, distinct=True)
        packer, recalled = Packer(view.now, view.true_at, max_tokens), []
        for space, owner in owners.items():
            with self._cache.shelf(owner) as shelf:
                sought = read(shelf, view, asked)
                seen = replace(view, space=space) if space else view
                ranked = [] if sought.need is Need.NONE else finder.find(shelf, seen, asked, sought)
                recalled += _worth_recalling(shelf, view, sought, ranked)
                if space is None:
                    packer.add_standing(*_standing(shelf, view, ranked, 4 * lines), owner)
        recalled = [result for result in recalled if result.match.reading.text not in shown]
        packer.add_recalled(self._reranked(sought.text, merged(recalled)))
        context = packer.context(finder.degraded)
        if context.omitted and self._warned_of != (warning := (owners[scope.space].key, context.omitted)):
            self._warned_of = warning
            logger.warning(
                "%d of a user's pinned facts and standing instructions do not fit a context of %d tokens, and are "
                "recalled only when they bear on the message. Unpin or shorten some.",
                context.omitted,
                max_tokens,
            )
        return context

    def related(self, scope: Scope, text: str, limit: int) -> list[Fact]:
        """The current facts that are nearest to `text`, however far that is."""
        if not text.strip() or not limit or (owner := self._ledger.owner(scope.owner)) is None:
            return []
        view = View(scope.place, *_clock([owner], None), archived=True, origins=("fact",))
        with self._cache.shelf(owner) as shelf:
            ranked = Finder(self._embedder, self._ledger, 2 * limit).rank(shelf, view, read_statement(text))
        nearest = (result.match.reading.item for result in sorted(ranked, key=lambda r: -r.match.strength))
        # A change made to a summary would leave the fact behind it as it was.
        facts = [item for item in nearest if isinstance(item, Version) and not item.parents]
        return [deepcopy(Fact.of(fact, owner)) for fact in facts[:limit]]

    def _owners(self, scope: Scope) -> dict[str | None, Owner]:
        """By space, whose items a read covers: the scope's owner and, for a user, the spaces that they may read."""
        owner = self._ledger.owner(scope.owner)
        if owner and self._catch_up(scope.owner, owner):
            owner = self._ledger.owner(scope.owner)
        if owner is None:
            return {}
        spaces = self._entries.spaces(scope.user_id) if scope.space is None and owner.shares else []
        shared = {space: self._ledger.owner(replace(scope, space=space).owner) for space in spaces}
        return {scope.space: owner} | {space: theirs for space, theirs in shared.items() if theirs}

    def _reranked(self, query: str, ranked: list[Ranked]) -> list[Ranked]:
        return (
            reranked(self._reranker, self._reranking, query, ranked) if self._reranker and query and ranked else ranked
        )


def _clock(owners: Iterable[Owner], now: datetime | None) -> tuple[datetime, datetime]:
    """What relative dates count from, and when facts must be true. An earlier `now` brings no old fact back."""
    present = max(owner.now for owner in owners)
    now = now or present.astimezone()
    return now, max(now, present)


def _worth_recalling(shelf: Shelf, view: View, query: Query, ranked: Sequence[Ranked]) -> list[Ranked]:
    kept = relevant(query, ranked)
    kept += links(shelf, query, kept)
    if not kept or query.past_tense or query.asks_past or query.days:
        return kept
    with shelf.lock:
        return without_lapsed(shelf, view, kept)


def _standing(shelf: Shelf, view: View, ranked: Sequence[Ranked], most: int) -> tuple[list[Version], int]:
    """The first pinned facts and instructions, and their number. What the query is about moves up."""
    recalled = {result.match.reading.item.key for result in ranked[:3]}
    with shelf.lock:
        keys = view.standing(shelf.catalog)
        first = sorted(keys, key=lambda key: (shelf.catalog.safety[key], key in recalled), reverse=True)[:most]
        readings = shelf.readings(first)
    items = (readings[key].item for key in first if key in readings)
    return [item for item in items if isinstance(item, Version)], len(keys)
