"""The three reads: search, the context for a reply, and the facts that an extractor should see."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from factkeep.domain.errors import EmbeddingError
from factkeep.domain.filters import matcher
from factkeep.domain.inputs import Metadata
from factkeep.domain.items import Owner, Version
from factkeep.domain.results import Context, Fact, Hit
from factkeep.domain.scope import Scope
from factkeep.models.embedder import Embedder, Vectors, unit
from factkeep.recall.cache import Cache
from factkeep.recall.focus import Focus, focus
from factkeep.recall.hits import ranked_hit
from factkeep.recall.keywords import Keywords
from factkeep.recall.meanings import Nearest
from factkeep.recall.need import Need
from factkeep.recall.packing import Packer, Recalled
from factkeep.recall.query import Query, read_query, read_statement
from factkeep.recall.ranking import Ranked, Ranking
from factkeep.recall.relevance import relevant
from factkeep.recall.reranking import RERANKED, reranked
from factkeep.recall.shelf import Shelf
from factkeep.recall.vectors import centred
from factkeep.recall.view import View
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.entries import Entries

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor

logger = logging.getLogger(__name__)

# What the turn before a follow-up counts for, beside the follow-up itself.
_EARLIER = 0.7
# No line of a context is shorter than this, on average.
_TOKENS_A_LINE = 32


class _Found(NamedTuple):
    ranked: list[Ranked]
    keywords: Keywords | None = None
    degraded: str | None = None


class Recall:
    """Safe to share between threads. Every read sees all that was committed before it, by any process."""

    def __init__(
        self,
        ledger: Ledger,
        embedder: Embedder,
        nearest: Nearest,
        sync_vault: Callable[[str], object],
        *,
        cache_mb: int,
        reranker: BaseDocumentCompressor | None = None,
    ) -> None:
        self._ledger = ledger
        self._embedder = embedder
        self._sync_vault = sync_vault
        self._reranker = reranker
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
        min_score: float | None,
        where: Metadata | None,
        as_of: datetime | None,
        now: datetime | None,
        archived: bool = False,
        origins: Collection[str] | None = None,
        between: tuple[datetime | None, datetime | None] = (None, None),
        threads: Collection[str] | None = None,
    ) -> list[Hit]:
        """`origins`, `between` and `threads` narrow it as the fields of `View` do."""
        matches = matcher(where) if where not in (None, {}) else None
        only = None if threads is None else [self._entries.thread(thread) for thread in threads]
        hits = []
        for owner, space in self._owners(scope) if query.strip() and limit else ():
            today, true_at = _clock(owner, now or as_of)
            view = View(
                scope.place,
                today,
                as_of or true_at,
                rewound=bool(as_of),
                archived=archived,
                origins=origins,
                between=between,
                threads=only,
                where=matches,
            )
            with self._cache.shelf(owner) as shelf:
                asked = _read(shelf, view, focus(query))
                ranked = self._find(shelf, view, asked, max(limit, RERANKED) if self._reranker else limit).ranked
            hits += [ranked_hit(result, owner, space) for result in self._reranked(query, ranked)[:limit]]
        hits.sort(key=lambda hit: -hit.score)
        return [hit for hit in hits[:limit] if min_score is None or hit.score >= min_score]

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
    ) -> Context:
        """`history` is the texts of the turns before `query`, and `window` the ids of what the model already has."""
        if not (owners := self._owners(scope)):
            return Context()
        today, true_at = _clock(max((owner for owner, _ in owners), key=lambda owner: owner.now), now)
        view = View(scope.place, today, true_at, unasked=True, thread=self._entries.thread(thread_id), window=window)
        lines = max_tokens // _TOKENS_A_LINE + 1
        packer, recalled, degraded = Packer(today, true_at, max_tokens), [], None
        for owner, space in owners:
            with self._cache.shelf(owner) as shelf:
                asked = _read(shelf, view, focus(query, history))
                found = _Found([]) if asked.need is Need.NONE else self._find(shelf, view, asked, lines, distinct=True)
                # What other people wrote never loads as this user's instruction.
                if space is None:
                    packer.add_standing(_standing(shelf, view, found.ranked, 2 * lines), owner)
            degraded = degraded or found.degraded
            if found.keywords:
                kept = self._reranked(asked.text, relevant(asked, found.ranked, found.keywords.among))
                recalled += [Recalled(result, found.keywords, owner, space) for result in kept]
        packer.add_recalled(sorted(recalled, key=lambda one: -one.ranked.total))
        return packer.context(degraded)

    def related(self, scope: Scope, text: str, limit: int) -> list[Fact]:
        """The current facts that are nearest to `text`, however far that is."""
        if not text.strip() or not limit or (owner := self._ledger.owner(scope.user_id)) is None:
            return []
        view = View(scope.place, *_clock(owner, None), archived=True, origins=("fact",))
        with self._cache.shelf(owner) as shelf:
            ranked = self._find(shelf, view, read_statement(text), 2 * limit).ranked
        nearest = (result.match.reading.item for result in sorted(ranked, key=lambda r: -r.match.strength)[:limit])
        return [deepcopy(Fact.of(item, owner)) for item in nearest if isinstance(item, Version)]

    def _owners(self, scope: Scope) -> list[tuple[Owner, str | None]]:
        """The space that the scope names, or else the user and each space that they may read."""
        owner = self._ledger.owner(scope.owner)
        if owner and owner.mirrored:
            self._sync_vault(scope.owner)
            owner = self._ledger.owner(scope.owner)
        if owner is None:
            return []
        spaces = self._entries.spaces(scope.user_id) if owner.shares else ()
        shared = ((self._ledger.owner(replace(scope, space=space).owner), space) for space in spaces)
        return [(owner, scope.space), *((other, space) for other, space in shared if other)]

    def _find(self, shelf: Shelf, view: View, query: Query, limit: int, *, distinct: bool = False) -> _Found:
        with shelf.lock:
            allowed, version = view.allowed(shelf.catalog, query), shelf.version
        if not allowed.any():
            return _Found([])
        # The embedder may be slow, so it runs with the shelf free.
        vector, degraded = None, None
        try:
            vector = self._vector(query)
        except EmbeddingError as error:
            # The provider's own message may quote the query.
            degraded = f"The embedder ({self._embedder.name}) failed with {type(error.__cause__ or error).__name__}."
            logger.warning("Recalling by keywords alone. %s", degraded)
        with shelf.lock:
            if shelf.version != version and not (allowed := view.allowed(shelf.catalog, query)).any():
                return _Found([])
            meanings = None if vector is None else shelf.meanings(vector, self._embedder.centre)
            ranking = Ranking(shelf, view, allowed, query, meanings, limit)
            return _Found(ranking.best(distinct=distinct), ranking.keywords, degraded)

    def _vector(self, query: Query) -> Vectors | None:
        if not query.text:
            return None
        own, *earlier = self._embedder.queries([query.text, query.earlier] if query.earlier else [query.text])
        vector = unit(own + _EARLIER * earlier[0]) if earlier else own
        return vector if centred(vector, self._embedder.centre).any() else None

    def _reranked(self, query: str, ranked: list[Ranked]) -> list[Ranked]:
        return reranked(self._reranker, query, ranked) if self._reranker and query and ranked else ranked


def _clock(owner: Owner, now: datetime | None) -> tuple[datetime, datetime]:
    """What relative dates count from, and when facts must be true. An earlier `now` brings no old fact back."""
    now = now or owner.now.astimezone()
    return now, max(now, owner.now)


def _read(shelf: Shelf, view: View, asked: Focus) -> Query:
    with shelf.lock:
        return read_query(asked, view.now.date(), shelf.catalog.speakers)


def _standing(shelf: Shelf, view: View, ranked: Sequence[Ranked], most: int) -> list[Version]:
    """In the order that they get room: what the query is about, pinned facts, instructions; newest first."""
    recalled = {result.match.reading.item.key for result in ranked[:3]}
    with shelf.lock:
        readings = shelf.readings(view.standing(shelf.catalog, most))
    facts = [reading.item for reading in readings.values() if isinstance(reading.item, Version)]
    return sorted(facts, key=lambda fact: (fact.key in recalled, fact.pinned, fact.at), reverse=True)
