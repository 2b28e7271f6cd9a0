"""One user's facts as items of the LangGraph store. Every write goes through `Memory`, and so through the gate."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

from langgraph.store.base import SearchItem

from factkeep.domain.errors import NotFoundError
from factkeep.domain.inputs import Metadata
from factkeep.domain.results import Fact, Hit
from factkeep.domain.scope import Scope
from factkeep.memory import Memory
from factkeep.stores.ledger.documents import Documents, Namespace

ROOT = "memories"


def facts_namespace(user_id: str) -> tuple[str, str]:
    """Where a user's facts are in the store. A label cannot hold a dot, so dots are percent-encoded."""
    return ROOT, user_id.replace("%", "%25").replace(".", "%2E")


def user_of(namespace: Namespace) -> str | None:
    """Whose facts are in this namespace, if anyone's are."""
    user_id = unquote(namespace[-1]) if namespace else ""
    return user_id if user_id.strip() and facts_namespace(user_id) == namespace else None


class Facts:
    """An item's value is the fact's `text` beside its metadata. Its key is the one it was put under, else its id."""

    def __init__(self, memory: Memory, scope: Scope) -> None:
        self._memory = memory
        self._user_id = scope.user_id
        self._scope = scope.ids
        self._namespace = facts_namespace(scope.user_id)
        self._documents = Documents(memory.ledger)

    def get(self, key: str) -> SearchItem | None:
        fact = self._fact(key)
        return self._item(key, fact) if fact else None

    def all(self) -> list[SearchItem]:
        keys = self._keys()
        facts = self._memory.facts(**self._scope)
        return [self._item(key, fact) for fact in facts for key in keys.get(fact.id, [fact.id])]

    def search(self, query: str, limit: int, wanted: Callable[[Metadata], bool]) -> list[SearchItem]:
        """At least the best `limit` facts whose values are `wanted`, if there are so many."""
        keys, asked = self._keys(), limit
        while True:
            # Messages share the ranking, and are not items.
            asked *= 4
            hits = self._memory.search(query, limit=asked, **self._scope)
            scores = {hit.id: hit.score for hit in hits if hit.kind == "fact" and wanted(_value(hit))}
            if len(scores) >= limit or len(hits) < asked:
                break
        facts = filter(None, map(self._current, scores))
        return [self._item(key, fact, scores[fact.id]) for fact in facts for key in keys.get(fact.id, [fact.id])]

    def put(self, key: str, value: Mapping[str, Any]) -> None:
        text, metadata = value["text"], {name: field for name, field in value.items() if name != "text"}
        fact = self._fact(key)
        if fact is None or self._has_other_keys(fact, key):
            fact = self._memory.remember(text, metadata=metadata, **self._scope)
        if (fact.text, fact.metadata) != (text.strip(), metadata):
            self._memory.update(fact.id, text, metadata=metadata, **self._scope)
        if key != fact.id:
            self._documents.put(self._namespace, key, {}, user_id=self._user_id, fact_id=fact.id)

    def delete(self, key: str) -> None:
        if (fact := self._fact(key)) and not self._has_other_keys(fact, key):
            with suppress(NotFoundError):
                self._memory.forget(fact.id, **self._scope)

    def _fact(self, key: str) -> Fact | None:
        document = self._documents.get(self._namespace, key)
        fact_id = document.fact_id if document else key
        return self._current(fact_id) if fact_id and fact_id.strip() else None

    def _current(self, fact_id: str) -> Fact | None:
        try:
            fact = self._memory.fact(fact_id, **self._scope)
        except NotFoundError:
            return None
        ended = fact.valid_to and fact.valid_to <= datetime.now(UTC)
        return None if ended else fact

    def _keys(self) -> dict[str, list[str]]:
        keys: dict[str, list[str]] = {}
        for document in self._documents.within(self._namespace):
            if document.fact_id:
                keys.setdefault(document.fact_id, []).append(document.key)
        return keys

    def _has_other_keys(self, fact: Fact, key: str) -> bool:
        """The same words put under two keys are one fact, which neither key may take from the other."""
        return key != fact.id and self._keys().get(fact.id) != [key]

    def _item(self, key: str, fact: Fact, score: float | None = None) -> SearchItem:
        return SearchItem(self._namespace, key, _value(fact), fact.created_at, fact.created_at, score)


def _value(fact: Fact | Hit) -> dict[str, Any]:
    return {**fact.metadata, "text": fact.text}
