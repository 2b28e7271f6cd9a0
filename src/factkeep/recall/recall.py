"""The three reads: search, the context for a reply, and the facts that an extractor should see."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from factkeep.domain.errors import EmbeddingError
from factkeep.domain.inputs import Metadata
from factkeep.domain.items import Owner, Version
from factkeep.domain.results import Context, Fact, Hit
from factkeep.domain.scope import Scope
from factkeep.language.interface import Need
from factkeep.models.deadlines import CircuitBreaker
from factkeep.models.embedder import Vectors, unit
from factkeep.recall.catalog import variants
from factkeep.recall.context import ContextBuilder
from factkeep.recall.filters import matcher
from factkeep.recall.query import Focus, Query, focus, read_query, read_statement
from factkeep.recall.ranking import Ranked, Ranking, linked
from factkeep.recall.relevance import relevant, without_expired
from factkeep.recall.user_index import IndexCache, UserIndex
from factkeep.recall.vectors import centred
from factkeep.recall.view import View
from factkeep.stores.ledger.entries import OutlineReader
from factkeep.stores.storage import Storage

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor

logger = logging.getLogger("factkeep")

# No line of a context is shorter than this, on average.
_TOKENS_A_LINE = 32

# What the turn before a follow-up counts for, beside the follow-up itself.
_EARLIER = 0.7
# How many of the best results are read for an "X (Y)" that no fact records.
_DEFINING = 3

RERANKED = 30
"""The fewest results that a reranker is given, if there are so many."""
_POSITION = "factkeep_position"
_TIMEOUT_SECONDS = 5


class Recall:
    """Safe to share between threads. Every read sees all that was committed before it, by any process."""

    def __init__(
        self, storage: Storage, catch_up: Callable[[str, Owner], bool], reranker: BaseDocumentCompressor | None = None
    ) -> None:
        """`catch_up` takes in an owner's hand-edited notes, and says whether the owner must be read again."""
        self._storage = storage
        self._catch_up = catch_up
        self._reranker = reranker
        self._reranking = CircuitBreaker()
        self._warned_of = (0, 0)
        self._entries = OutlineReader(lambda: storage.ledger)
        self._cache = IndexCache(
            self._entries, lambda *query: storage.indexer.nearest(*query), storage.settings.cache_mb * 2**20
        )
        storage.register_cache(self)

    @property
    def cached_bytes(self) -> int:
        return self._cache.nbytes

    def drop(self, _user_id: str, owner_key: int) -> None:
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
        self._storage.checked(scope)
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
            Finder(self._storage, max(limit, RERANKED) if self._reranker else limit),
        )
        found = []
        for space, owner in owners.items():
            with self._cache.index(owner) as index:
                sought = _parse_query(index, view, asked)
                ranked = finder.find(index, replace(view, space=space) if space else view, asked, sought)
                # A link that could not make the list is not worth following.
                least = ranked[-1].total if len(ranked) >= limit else -math.inf
                found += [*ranked, *_follow_links(index, sought, ranked, least)]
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
        asked, finder = focus(query, history), Finder(self._storage, lines, distinct=True)
        packer, recalled = ContextBuilder(view.now, view.true_at, max_tokens), []
        for space, owner in owners.items():
            with self._cache.index(owner) as index:
                sought = _parse_query(index, view, asked)
                seen = replace(view, space=space) if space else view
                ranked = [] if sought.need is Need.NONE else finder.find(index, seen, asked, sought)
                recalled += _worth_recalling(index, view, sought, ranked)
                if space is None:
                    packer.add_standing(*_standing(index, view, ranked, 4 * lines), owner)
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
        if not text.strip() or not limit or (owner := self._storage.ledger.owner(scope.owner)) is None:
            return []
        view = View(scope.place, *_clock([owner], None), archived=True, origins=("fact",))
        with self._cache.index(owner) as index:
            ranked = Finder(self._storage, 2 * limit).rank(index, view, read_statement(text))
        nearest = (result.match.reading.item for result in sorted(ranked, key=lambda r: -r.match.strength))
        # A change made to a summary would leave the fact behind it as it was.
        facts = [item for item in nearest if isinstance(item, Version) and not item.parents]
        return [deepcopy(Fact.of(fact, owner)) for fact in facts[:limit]]

    def _owners(self, scope: Scope) -> dict[str | None, Owner]:
        """By space, whose items a read covers: the scope's owner and, for a user, the spaces that they may read."""
        owner = self._storage.ledger.owner(scope.owner)
        if owner and self._catch_up(scope.owner, owner):
            owner = self._storage.ledger.owner(scope.owner)
        if owner is None:
            return {}
        spaces = self._entries.spaces(scope.user_id) if scope.space is None and owner.shares else []
        shared = {space: self._storage.ledger.owner(replace(scope, space=space).owner) for space in spaces}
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


def _worth_recalling(index: UserIndex, view: View, query: Query, ranked: Sequence[Ranked]) -> list[Ranked]:
    kept = relevant(query, ranked)
    kept += _follow_links(index, query, kept)
    if not kept or query.cues.past_tense or query.cues.asks_past or query.days:
        return kept
    with index.lock:
        return without_expired(index, view, kept)


def _standing(index: UserIndex, view: View, ranked: Sequence[Ranked], most: int) -> tuple[list[Version], int]:
    """The first pinned facts and instructions, and their number. What the query is about moves up."""
    recalled = {result.match.reading.item.key for result in ranked[:3]}
    with index.lock:
        keys = view.standing(index.catalog)
        first = sorted(keys, key=lambda key: (index.catalog.safety[key], key in recalled), reverse=True)[:most]
        readings = index.readings(first)
    items = (readings[key].item for key in first if key in readings)
    return [item for item in items if isinstance(item, Version)], len(keys)


class Finder:
    """Serves one read, over any number of indexes. It embeds each text once, and gives up on a failing embedder."""

    def __init__(self, storage: Storage, limit: int, *, distinct: bool = False) -> None:
        self._embedder = storage.embedder
        self._ledger = storage.ledger
        self._limit = limit
        self._distinct = distinct
        self._vectors: dict[tuple[str, str], Vectors | None] = {}
        self.degraded: str | None = None

    def find(self, index: UserIndex, view: View, asked: Focus, query: Query) -> list[Ranked]:
        """`query` is `asked` as `read` gives it."""
        ranked = self.rank(index, view, query)
        entities = [names for result in ranked[:_DEFINING] for names in result.match.reading.aliases]
        with index.lock:
            if index.catalog.aliases:
                entities += index.catalog.aliases.near(asked.question, view.true(index.catalog))
        for question in variants(asked.question, entities):
            renamed = self.rank(index, view, _parse_query(index, view, asked._replace(question=question)))
            ranked = merged(ranked, renamed)
        return ranked[: self._limit]

    def rank(self, index: UserIndex, view: View, query: Query) -> list[Ranked]:
        with index.lock:
            allowed, version = view.allowed(index.catalog, query), index.version
            if not allowed.any():
                return []
            if index.lacks_vectors and self._embedder.expect(query.text):
                self._ledger.check_embedder(index.owner.embedder)
                index.load_vectors(self._embedder.centre)
        # The embedder may be slow, so it runs with the index free.
        if (vector := self._vector(query)) is not None:
            self._ledger.check_embedder(index.owner.embedder)
        with index.lock:
            if index.version != version and not (allowed := view.allowed(index.catalog, query)).any():
                return []
            meanings = None if vector is None else index.meanings(vector, self._embedder.centre)
            return Ranking(index, view, allowed, query, meanings, self._limit).best(distinct=self._distinct)

    def _vector(self, query: Query) -> Vectors | None:
        texts = (query.text, query.earlier)
        if self._vectors and not self._embedder.is_local:
            # A read waits for one call to a hosted model. Keywords find what is said under other names.
            return next(iter(self._vectors.values()))
        if query.text and not self.degraded and texts not in self._vectors:
            try:
                if query.earlier and self._embedder.is_local:
                    vector = unit(self._embedder.query(query.text) + _EARLIER * self._embedder.query(query.earlier))
                else:
                    vector = self._embedder.query(f"{query.earlier}\n{query.text}".lstrip())
                self._vectors[texts] = vector if centred(vector, self._embedder.centre).any() else None
            except EmbeddingError as error:
                # The provider's own message may quote the query.
                cause = type(error.__cause__ or error).__name__
                self.degraded = f"The embedder ({self._embedder.name}) failed with {cause}."
                logger.warning("Recalling by keywords alone. %s", self.degraded)
        return self._vectors.get(texts)


def _parse_query(index: UserIndex, view: View, asked: Focus) -> Query:
    with index.lock:
        return read_query(asked, view.now.date(), index.catalog.speakers)


def _follow_links(index: UserIndex, query: Query, ranked: Sequence[Ranked], least: float = -math.inf) -> list[Ranked]:
    with index.lock:
        # A write since the ranking may have removed what it was allowed to see.
        return linked(index, query, ranked, least) if ranked and ranked[0].source.version == index.version else []


def merged(*rankings: Iterable[Ranked]) -> list[Ranked]:
    """Best first, and each item once, with its best total."""
    best: dict[tuple[int, int], Ranked] = {}
    for result in sorted((result for ranking in rankings for result in ranking), key=lambda result: -result.total):
        best.setdefault((result.source.owner.key, result.match.reading.item.key), result)
    return list(best.values())


def reranked(
    reranker: BaseDocumentCompressor, breaker: CircuitBreaker, query: str, ranked: Sequence[Ranked]
) -> list[Ranked]:
    """The results that the reranker keeps, in its order. If it fails or is slow, the order stands.

    Rerankers share no scale, so the first result takes the best of our scores, the second the next, and so on.
    """
    from langchain_core.documents import Document

    documents = [Document(r.match.reading.text, metadata={_POSITION: i}) for i, r in enumerate(ranked)]
    try:
        answer = breaker.call(lambda: reranker.compress_documents(documents, query), _TIMEOUT_SECONDS)
        order = dict.fromkeys(document.metadata[_POSITION] for document in answer)
        kept = [ranked[position] for position in order]
    except Exception as error:  # noqa: BLE001 - A provider may raise anything, and its message may quote a memory.
        logger.warning("The reranker failed with %s. Results keep their own order.", type(error).__name__)
        return list(ranked)
    return [
        result._replace(total=place.total, reasons={**result.reasons, "reranker": place.total - result.total})
        for result, place in zip(kept, ranked, strict=False)
    ]
