"""The entry point of recall: search, the context for a reply, and the related facts that an extractor is shown."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from factkeep.domain.errors import EmbeddingError
from factkeep.domain.inputs import Metadata
from factkeep.domain.items import Owner, Version
from factkeep.domain.results import Context, Fact, Hit
from factkeep.domain.scope import Scope
from factkeep.language import LANGUAGE
from factkeep.language.interface import Need
from factkeep.models.deadlines import CircuitBreaker
from factkeep.models.embedder import Vectors, unit
from factkeep.recall.aliases import alias_variants
from factkeep.recall.assembly import add_digest, add_ranked, dated
from factkeep.recall.context import ContextBuilder
from factkeep.recall.digests import previous_thread, thread_digest
from factkeep.recall.disputes import held_changes, later_words
from factkeep.recall.filters import matcher
from factkeep.recall.profile import profile_facts
from factkeep.recall.query import Query, QueryText, extract_question, parse_query, statement_query
from factkeep.recall.ranking import RankedItem, Ranking, follow_links
from factkeep.recall.relevance import demote_repeats, select_relevant, without_expired
from factkeep.recall.user_index import IndexCache, UserIndex
from factkeep.recall.vectors import centred
from factkeep.recall.view import View
from factkeep.stores.ledger.outlines import OutlineReader
from factkeep.stores.storage import Storage

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor

logger = logging.getLogger("factkeep")

# The lines of a context average at least this many tokens, which bounds how many results are worth ranking.
_MIN_TOKENS_PER_LINE = 28

# The weight of the previous turn in a follow-up's query vector. The follow-up itself has a weight of 1.
_EARLIER_TURN_WEIGHT = 0.7
# How many of the top results are scanned for an alias, written "X (Y)", that no fact records.
_RESULTS_SCANNED_FOR_ALIASES = 3

# A search ranks this many more than it returns, to stand in for earlier askings of the same question.
_SPARE_RESULTS = 4

MIN_RERANK_CANDIDATES = 30
"""The fewest results that a reranker is given, if there are so many."""
_POSITION_KEY = "factkeep_position"
_RERANK_TIMEOUT_SECONDS = 5


class Recall:
    """Safe to share between threads. Every read sees all that was committed before it, by any process."""

    def __init__(
        self, storage: Storage, sync_notes: Callable[[str, Owner], bool], reranker: BaseDocumentCompressor | None = None
    ) -> None:
        """`sync_notes` imports an owner's hand-edited notes, and returns whether the owner must be read again."""
        self._storage = storage
        self._sync_notes = sync_notes
        self._reranker = reranker
        self._reranker_breaker = CircuitBreaker()
        self._last_warning = (0, 0)
        self._outlines = OutlineReader(lambda: storage.ledger)
        self._cache = IndexCache(self._outlines, lambda: storage.indexer, storage.settings.cache_mb * 2**20)
        storage.register_cache(self)

    @property
    def cached_bytes(self) -> int:
        return self._cache.nbytes

    def drop(self, _user_id: str, owner_key: int) -> None:
        self._cache.drop(owner_key)

    def index(self, owner: Owner) -> AbstractContextManager[UserIndex]:
        """The owner's index, up to date, for reads that rank nothing."""
        return self._cache.index(owner)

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
        fact_kind: str | None = None,
        category: str | None = None,
        threads: Collection[str] | None = None,
        between: tuple[datetime | None, datetime | None] = (None, None),
    ) -> list[Hit]:
        """Returns the best `limit` hits for `query`.

        `origins` keeps only messages of those origins, and facts if it includes "fact". `between` bounds when a message
        was said or a fact became true.
        """
        self._storage.checked(scope)
        matches = matcher(where) if where not in (None, {}) else None
        if not query.strip() or not limit or not (owners := self._owners(scope)):
            return []
        now, true_at = _reference_times(owners.values(), now or as_of)
        view = View(
            scope.place,
            now,
            as_of or true_at,
            point_in_time=bool(as_of),
            archived=archived,
            origins=origins,
            fact_kind=fact_kind,
            category=category,
            threads=None if threads is None else list(map(self._outlines.thread, threads)),
            between=between,
            where=matches,
        )
        query_text = extract_question(query)
        searcher = Searcher(
            self._storage, max(limit, MIN_RERANK_CANDIDATES) if self._reranker else limit + _SPARE_RESULTS
        )
        found = []
        for space, owner in owners.items():
            with self._cache.index(owner) as index:
                parsed = _parse_for_index(index, view, query_text)
                ranked = searcher.find(index, replace(view, space=space) if space else view, query_text, parsed)
                ranked = demote_repeats(parsed, ranked)
                # Do not follow links whose score would be too low to enter the top `limit`.
                min_total = ranked[limit - 1].total if len(ranked) >= limit else -math.inf
                found += [*ranked, *_linked_results(index, parsed, ranked, min_total)]
        hits = map(RankedItem.hit, self._rerank(query, merge_rankings(found))[:limit])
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
        abandoned: Collection[str] = (),
        shown: Container[str] = (),
        ids: bool = False,
        owner: Owner | None = None,
    ) -> Context:
        """Builds what a prompt is given: pinned facts, the profile, and what bears on `query`.

        `history` is the texts of the turns before `query`. Messages that the model can already see are left out:
        those of the thread whose ids are in `window`, and any whose text is in `shown`, as when a caller resends a
        conversation under new ids. So are those that a fork has `abandoned`. `ids` shows each fact's id.
        A caller who has just read the scope's `owner` passes it, to save reading it again.
        """
        if not (owners := self._owners(scope, owner)):
            return Context()
        times, thread = _reference_times(owners.values(), now), self._outlines.thread(thread_id)
        view = View(scope.place, *times, for_prompt=True, thread=thread, window=window, abandoned=abandoned)
        lines = max_tokens // _MIN_TOKENS_PER_LINE + 1
        query_text = extract_question(query, history)
        # An overview is chosen for its spread over time, and so needs more to choose from.
        wanted = 2 * lines if LANGUAGE.queries.cues_in(query_text.question).asks_overview else lines
        searcher = Searcher(self._storage, wanted, distinct=True)
        builder, recalled, indexes = ContextBuilder(view.now, view.true_at, max_tokens, ids=ids), [], {}
        for space, theirs in owners.items():
            with self._cache.index(theirs) as index:
                indexes[space], parsed = index, _parse_for_index(index, view, query_text)
                space_view = replace(view, space=space) if space else view
                ranked = [] if parsed.need is Need.NONE else searcher.find(index, space_view, query_text, parsed)
                recalled += _select_for_prompt(index, view, parsed, ranked)
                if space is None:
                    self._add_always_shown(builder, index, view, theirs, scope.user_id, ranked, 4 * lines)
                    if parsed.cues.asks_last_time:
                        add_digest(builder, index, previous_thread(index, view))
        recalled = [result for result in recalled if result.match.analyzed.text not in shown]
        add_ranked(builder, indexes, parsed, self._rerank(parsed.text, merge_rankings(recalled)))
        context = builder.context(searcher.degraded)
        if context.omitted and self._last_warning != (warning := (owners[scope.space].key, context.omitted)):
            self._last_warning = warning
            logger.warning(
                "%d of a user's pinned facts and standing instructions do not fit a context of %d tokens, and are "
                "recalled only when they bear on the message. Unpin or shorten some.",
                context.omitted,
                max_tokens,
            )
        return context

    def related(self, scope: Scope, text: str, limit: int) -> list[Fact]:
        """The current facts that are most similar to `text`. There is no minimum similarity."""
        if not text.strip() or not limit or (owner := self._storage.ledger.owner(scope.owner)) is None:
            return []
        view = View(scope.place, *_reference_times([owner], None), archived=True, origins=("fact",))
        with self._cache.index(owner) as index:
            ranked = Searcher(self._storage, 2 * limit).rank(index, view, statement_query(text))
        nearest = (result.match.analyzed.item for result in sorted(ranked, key=lambda r: -r.match.strength))
        # Leave out summaries: if the extractor updated one, the facts that it summarises would stay unchanged.
        facts = [item for item in nearest if isinstance(item, Version) and not item.parents]
        return [deepcopy(Fact.of(fact, owner)) for fact in facts[:limit]]

    def digest(self, scope: Scope, thread_id: str) -> list[Hit]:
        """A thread in brief, in the order said."""
        if (owner := self._storage.ledger.owner(scope.owner)) is None:
            return []
        with self._cache.index(owner) as index:
            view = View(scope.place, *_reference_times([owner], None))
            return [Hit.of(one.item, owner) for one in thread_digest(index, view, self._outlines.thread(thread_id))]

    def _add_always_shown(
        self,
        builder: ContextBuilder,
        index: UserIndex,
        view: View,
        owner: Owner,
        user_id: str,
        ranked: Sequence[RankedItem],
        limit: int,
    ) -> None:
        """Adds the pinned facts, the instructions and the profile, and notes what casts doubt on any fact."""
        has_disputes = owner.has_reviews and owner.consent != "ask_always"
        pinned, total = _pinned_and_instructions(index, view, ranked, limit)
        profile, whole = profile_facts(index, view, user_id) if self._storage.settings.profile else ([], False)
        if pinned or profile or ranked:
            waiting = self._outlines.pending_reviews(owner) if has_disputes else []
            disputes = held_changes([held for held in waiting if held.is_dispute], user_id)
            builder.remarks = {**later_words(index, view, pinned), **disputes}
        builder.add_pinned(dated(index, pinned), total, owner)
        builder.add_profile(dated(index, profile), owner, whole=whole)

    def _owners(self, scope: Scope, owner: Owner | None = None) -> dict[str | None, Owner]:
        """The owners that a read covers, keyed by space: the scope's owner, and any spaces that the user may read."""
        if not (owner and owner.key):
            owner = self._storage.ledger.owner(scope.owner)
        if owner and self._sync_notes(scope.owner, owner):
            owner = self._storage.ledger.owner(scope.owner)
        # A user who has stored nothing can still read the public spaces.
        spaces = self._outlines.spaces(scope.user_id) if scope.space is None and (not owner or owner.shares) else []
        shared = {space: self._storage.ledger.owner(replace(scope, space=space).owner) for space in spaces}
        return {space: theirs for space, theirs in ({scope.space: owner} | shared).items() if theirs}

    def _rerank(self, query: str, ranked: list[RankedItem]) -> list[RankedItem]:
        return (
            rerank(self._reranker, self._reranker_breaker, query, ranked)
            if self._reranker and query and ranked
            else ranked
        )


def _reference_times(owners: Iterable[Owner], now: datetime | None) -> tuple[datetime, datetime]:
    """Returns the time that relative dates count from, and the time at which facts must be true.

    The second is never before the present, so passing an earlier `now` does not bring back superseded facts.
    """
    present = max(owner.now for owner in owners)
    now = now or present.astimezone()
    return now, max(now, present)


def _select_for_prompt(index: UserIndex, view: View, query: Query, ranked: Sequence[RankedItem]) -> list[RankedItem]:
    kept = select_relevant(query, ranked)
    kept += _linked_results(index, query, kept)
    if not kept or query.cues.past_tense or query.cues.asks_past or query.days:
        return kept
    with index.lock:
        return without_expired(index, view, kept)


def _pinned_and_instructions(
    index: UserIndex, view: View, ranked: Sequence[RankedItem], limit: int
) -> tuple[list[Version], int]:
    """Returns up to `limit` pinned facts and standing instructions, and how many there are in all.

    Safety facts come first, then those that are among the query's top results.
    """
    recalled = {result.match.analyzed.item.key for result in ranked[:3]}
    with index.lock:
        keys = view.pinned_and_instructions(index.catalog)
        first = sorted(keys, key=lambda key: (index.catalog.safety[key], key in recalled), reverse=True)[:limit]
        analyzed_items = index.load_items(first)
    items = (analyzed_items[key].item for key in first if key in analyzed_items)
    return [item for item in items if isinstance(item, Version)], len(keys)


class Searcher:
    """Runs one read over any number of indexes. It embeds each text once, and stops calling an embedder that fails."""

    def __init__(self, storage: Storage, limit: int, *, distinct: bool = False) -> None:
        self._embedder = storage.embedder
        self._ledger = storage.ledger
        self._limit = limit
        self._distinct = distinct
        self._vectors: dict[tuple[str, str], Vectors | None] = {}
        self.degraded: str | None = None

    def find(self, index: UserIndex, view: View, query_text: QueryText, query: Query) -> list[RankedItem]:
        """Ranks for `query`, which is `query_text` parsed, and again for each alias of an entity that it names."""
        ranked = self.rank(index, view, query)
        entities = [
            names for result in ranked[:_RESULTS_SCANNED_FOR_ALIASES] for names in result.match.analyzed.aliases
        ]
        with index.lock:
            if index.catalog.aliases:
                entities += index.catalog.aliases.mentioned_in(query_text.question, view.currently_true(index.catalog))
        for question in alias_variants(query_text.question, entities):
            renamed = self.rank(index, view, _parse_for_index(index, view, query_text._replace(question=question)))
            ranked = merge_rankings(ranked, renamed)
        return ranked[: self._limit]

    def rank(self, index: UserIndex, view: View, query: Query) -> list[RankedItem]:
        with index.lock:
            allowed, version = view.allowed(index.catalog, query), index.version
            if not allowed.any():
                return []
            if index.needs_vectors_loaded and self._embedder.expect(query.text):
                self._ledger.check_embedder(index.owner.embedder)
                index.load_vectors(self._embedder.centre)
        # The embedder may be slow, so call it without holding the index's lock.
        if (vector := self._embed_query(query)) is not None:
            self._ledger.check_embedder(index.owner.embedder)
        with index.lock:
            if index.version != version and not (allowed := view.allowed(index.catalog, query)).any():
                return []
            vector_search = None if vector is None else index.vector_search(vector, self._embedder.centre)
            return Ranking(index, view, allowed, query, vector_search, self._limit).best(distinct=self._distinct)

    def _embed_query(self, query: Query) -> Vectors | None:
        texts = (query.text, query.earlier)
        if self._vectors and not self._embedder.is_local:
            # Call a hosted model only once per read. Alias variants reuse that vector and differ only in keywords.
            return next(iter(self._vectors.values()))
        if query.text and not self.degraded and texts not in self._vectors:
            try:
                if query.earlier and self._embedder.is_local:
                    vector = unit(
                        self._embedder.query(query.text) + _EARLIER_TURN_WEIGHT * self._embedder.query(query.earlier)
                    )
                else:
                    vector = self._embedder.query(f"{query.earlier}\n{query.text}".lstrip())
                self._vectors[texts] = vector if centred(vector, self._embedder.centre).any() else None
            except EmbeddingError as error:
                # Log only the error's type, because the provider's message may quote the query.
                cause = type(error.__cause__ or error).__name__
                self.degraded = f"The embedder ({self._embedder.name}) failed with {cause}."
                logger.warning("Recalling by keywords alone. %s", self.degraded)
        return self._vectors.get(texts)


def _parse_for_index(index: UserIndex, view: View, query_text: QueryText) -> Query:
    with index.lock:
        return parse_query(query_text, view.now.date(), index.catalog.speakers)


def _linked_results(
    index: UserIndex, query: Query, ranked: Sequence[RankedItem], min_total: float = -math.inf
) -> list[RankedItem]:
    with index.lock:
        # Skip links if the index has changed since the ranking, because its mask of allowed items may be stale.
        return (
            follow_links(index, query, ranked, min_total)
            if ranked and ranked[0].source.version == index.version
            else []
        )


def merge_rankings(*rankings: Iterable[RankedItem]) -> list[RankedItem]:
    """Merges rankings, best first. An item that appears more than once keeps its best total."""
    best: dict[tuple[int, int], RankedItem] = {}
    for result in sorted((result for ranking in rankings for result in ranking), key=lambda result: -result.total):
        best.setdefault((result.source.owner.key, result.match.analyzed.item.key), result)
    return list(best.values())


def rerank(
    reranker: BaseDocumentCompressor, breaker: CircuitBreaker, query: str, ranked: Sequence[RankedItem]
) -> list[RankedItem]:
    """The results that the reranker keeps, in its order. If it fails or times out, the original order is kept.

    Rerankers score on different scales, so their scores are not used. The new first result takes the highest of the
    original totals, the second takes the next, and so on.
    """
    from langchain_core.documents import Document

    documents = [Document(r.match.analyzed.text, metadata={_POSITION_KEY: i}) for i, r in enumerate(ranked)]
    try:
        answer = breaker.call(lambda: reranker.compress_documents(documents, query), _RERANK_TIMEOUT_SECONDS)
        order = dict.fromkeys(document.metadata[_POSITION_KEY] for document in answer)
        kept = [ranked[position] for position in order]
    except Exception as error:  # noqa: BLE001 - A provider may raise anything, and its message may quote a memory.
        logger.warning("The reranker failed with %s. Results keep their own order.", type(error).__name__)
        return list(ranked)
    return [
        result._replace(total=original.total, reasons={**result.reasons, "reranker": original.total - result.total})
        for result, original in zip(kept, ranked, strict=False)
    ]
