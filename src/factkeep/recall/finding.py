"""Ranks one owner's items for a query: under each name of what it asks about, and along the links from the best."""

import logging
import math
from collections.abc import Iterable, Sequence

from factkeep.domain.errors import EmbeddingError
from factkeep.models.embedder import Embedder, Vectors, unit
from factkeep.recall.aliases import variants
from factkeep.recall.focus import Focus
from factkeep.recall.hops import linked
from factkeep.recall.query import Query, read_query
from factkeep.recall.ranking import Ranked, Ranking
from factkeep.recall.shelf import Shelf
from factkeep.recall.vectors import centred
from factkeep.recall.view import View
from factkeep.stores.ledger import Ledger

logger = logging.getLogger(__name__)

# What the turn before a follow-up counts for, beside the follow-up itself.
_EARLIER = 0.7
# How many of the best results are read for an "X (Y)" that no fact records.
_DEFINING = 3


class Finder:
    """Serves one read, over any number of shelves. It embeds each text once, and gives up on a failing embedder."""

    def __init__(self, embedder: Embedder, ledger: Ledger, limit: int, *, distinct: bool = False) -> None:
        self._embedder = embedder
        self._ledger = ledger
        self._limit = limit
        self._distinct = distinct
        self._vectors: dict[tuple[str, str], Vectors | None] = {}
        self.degraded: str | None = None

    def find(self, shelf: Shelf, view: View, asked: Focus, query: Query) -> list[Ranked]:
        """`query` is `asked` as `read` gives it."""
        ranked = self.rank(shelf, view, query)
        entities = [names for result in ranked[:_DEFINING] for names in result.match.reading.aliases]
        with shelf.lock:
            if shelf.catalog.aliases:
                entities += shelf.catalog.aliases.near(asked.question, view.true(shelf.catalog))
        for question in variants(asked.question, entities):
            renamed = self.rank(shelf, view, read(shelf, view, asked._replace(question=question)))
            ranked = merged(ranked, renamed)
        return ranked[: self._limit]

    def rank(self, shelf: Shelf, view: View, query: Query) -> list[Ranked]:
        with shelf.lock:
            allowed, version = view.allowed(shelf.catalog, query), shelf.version
            if not allowed.any():
                return []
            if shelf.lacks_vectors and self._embedder.expect(query.text):
                self._ledger.check_embedder(shelf.owner.embedder)
                shelf.load_vectors(self._embedder.centre)
        # The embedder may be slow, so it runs with the shelf free.
        if (vector := self._vector(query)) is not None:
            self._ledger.check_embedder(shelf.owner.embedder)
        with shelf.lock:
            if shelf.version != version and not (allowed := view.allowed(shelf.catalog, query)).any():
                return []
            meanings = None if vector is None else shelf.meanings(vector, self._embedder.centre)
            return Ranking(shelf, view, allowed, query, meanings, self._limit).best(distinct=self._distinct)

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


def read(shelf: Shelf, view: View, asked: Focus) -> Query:
    with shelf.lock:
        return read_query(asked, view.now.date(), shelf.catalog.speakers)


def links(shelf: Shelf, query: Query, ranked: Sequence[Ranked], least: float = -math.inf) -> list[Ranked]:
    with shelf.lock:
        # A write since the ranking may have removed what it was allowed to see.
        return linked(shelf, query, ranked, least) if ranked and ranked[0].source.version == shelf.version else []


def merged(*rankings: Iterable[Ranked]) -> list[Ranked]:
    """Best first, and each item once, with its best total."""
    best: dict[tuple[int, int], Ranked] = {}
    for result in sorted((result for ranking in rankings for result in ranking), key=lambda result: -result.total):
        best.setdefault((result.source.owner.key, result.match.reading.item.key), result)
    return list(best.values())
