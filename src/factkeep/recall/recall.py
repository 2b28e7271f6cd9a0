"""Search, context and related facts, by a plain scan of the owner's items."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import select

from factkeep.domain.errors import EmbeddingError
from factkeep.domain.filters import matcher
from factkeep.domain.inputs import Metadata
from factkeep.domain.items import Item, Message, Owner, Version
from factkeep.domain.results import Context, Fact, Hit
from factkeep.domain.scope import Scope
from factkeep.domain.text import terms
from factkeep.models.embedder import Embedder, Vectors, unpack
from factkeep.stores.ledger.schema import items, vectors


class Recall:
    cached_bytes = 0

    def __init__(
        self,
        ledger: Any,
        embedder: Embedder,
        nearest: Callable[[Owner, Vectors, int], list[int]],
        *,
        cache_mb: int,
        reranker: Any = None,
    ) -> None:
        self._ledger, self._embedder = ledger, embedder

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
    ) -> list[Hit]:
        matches = matcher(where)
        ranked = [r for r in self._ranked(scope, query, as_of) if matches(r[1].metadata)]
        cited = {c.message for _, item, _ in ranked if isinstance(item, Version) for c in item.citations}
        hits = [_hit(*r) for r in ranked if r[1].key not in cited and r[0] >= (min_score or 0)]
        return hits[:limit]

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
        found = self.search(scope, query, limit=10, min_score=0.1, where=None, as_of=None, now=now)
        hits = tuple(h for h in found if not (h.thread_id == thread_id and set(h.source_ids) & set(window)))
        lines = "\n".join(f"- {hit.at:%Y-%m-%d} {hit.author}: {hit.text!r}" for hit in hits)
        text = f"<memories>\n{lines[: max_tokens * 3]}\n</memories>" if hits else ""
        return Context(text, hits, len(text) // 4)

    def related(self, scope: Scope, text: str, limit: int) -> list[Fact]:
        ranked = self._ranked(scope, text, None)
        return [Fact.of(item, owner) for _, item, owner in ranked if isinstance(item, Version)][:limit]

    def drop(self, owner_key: int) -> None:
        """Forgets a cached owner."""

    def _ranked(self, scope: Scope, query: str, as_of: datetime | None) -> list[tuple[float, Item, Owner]]:
        from factkeep.stores.ledger.rows import item_from

        owner = self._ledger.owner(scope.user_id)
        if owner is None or not query.strip():
            return []
        with self._ledger.db.read() as db:
            rows = db.execute(
                select(items).where(items.c.owner == owner.key, items.c.terms.is_not(None))
            ).all()
            mine = (vectors.c.owner == owner.key, vectors.c.embedder == owner.embedder)
            data = dict(db.execute(select(vectors.c.item, vectors.c.data).where(*mine)).all())
        try:
            vector = self._embedder.queries([query[:1000]])[0]
        except EmbeddingError:
            data = {}
        wanted, ranked = set(terms(query)), []
        for item in (item_from(row, self._ledger.codec) for row in rows):
            true = (
                item.at <= (as_of or item.at)
                if isinstance(item, Message)
                else item.holds_at(as_of or owner.now)
            )
            if true and scope.place.sees(item.place):
                cosine = (
                    float((unpack(data[item.key], len(vector)) @ vector).max()) if item.key in data else 0
                )
                overlap = len(wanted & set(terms(item.visible))) / max(len(wanted), 1)
                ranked.append((min(max((cosine + overlap) / 2, 0), 1), item, owner))
        return sorted(ranked, key=lambda r: -r[0])


def _hit(score: float, item: Item, owner: Owner) -> Hit:
    if isinstance(item, Message):
        about = (item.thread_id, (item.source_id,), item.speaker or item.origin)
        return Hit(owner.id_of(item.key), item.visible, score, "message", item.at, item.metadata, *about)
    thread = item.citations[0].thread_id if item.citations else None
    about = (thread, Fact.of(item, owner).source_ids, item.author)  # type: ignore[assignment]
    return Hit(owner.id_of(item.fact), item.text, score, "fact", item.at, item.metadata, *about)
