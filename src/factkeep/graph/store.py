"""LangGraph's `BaseStore` over a `Memory`'s own storage."""

import sys
from asyncio import to_thread
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from math import log
from typing import Any
from urllib.parse import unquote

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config
from langgraph.runtime import get_runtime
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)
from langgraph.types import Checkpointer

from factkeep.domain.errors import NotFoundError
from factkeep.domain.inputs import Metadata
from factkeep.domain.results import Fact, Hit
from factkeep.domain.run_scope import named_scope
from factkeep.domain.scope import Scope
from factkeep.graph.run import thread_of
from factkeep.language.text import terms
from factkeep.memory import Memory
from factkeep.recall.filters import matcher
from factkeep.stores.ledger.documents import Document, Documents, Namespace

ROOT = "memories"


def facts_namespace(user_id: str) -> tuple[str, str]:
    """Where a user's facts are in the store. A label cannot hold a dot, so dots are percent-encoded."""
    return ROOT, user_id.replace("%", "%25").replace(".", "%2E")


def user_of(namespace: Namespace) -> str | None:
    """Whose facts are in this namespace, if anyone's are."""
    user_id = unquote(namespace[-1]) if namespace else ""
    return user_id if user_id.strip() and facts_namespace(user_id) == namespace else None


class FactItems:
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


class MemoryStore(BaseStore):
    """In `facts_namespace(user_id)`, an item with a `text` is a fact. Any other item is plain JSON.

    A query ranks facts as `Memory.search` does, and other items by the words that they share with it.

    Inside a run, other users' fact namespaces do not exist. Outside one, the caller is trusted, as with `Memory`.
    """

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return list(map(_View(self._memory).run, ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await to_thread(self.batch, ops)


class _View:
    """The store as the present caller sees it."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._documents = Documents(memory.ledger)
        self._scope = self._scope_of_run()

    def run(self, op: Op) -> Result:
        match op:
            case GetOp():
                return self._get(tuple(op.namespace), op.key)
            case SearchOp():
                return self._search(op)
            case ListNamespacesOp():
                return self._list(op)
            case PutOp():
                self._put(op._replace(namespace=tuple(op.namespace)))
                return None

    def _get(self, namespace: Namespace, key: str) -> Item | None:
        if not self._sees(namespace):
            return None
        document = self._documents.get(namespace, key)
        if document and not document.fact_id:
            return _item(document)
        facts = self._facts(namespace)
        return facts.get(key) if facts else None

    def _put(self, op: PutOp) -> None:
        if not self._sees(op.namespace):
            raise NotFoundError("namespace", ".".join(op.namespace))
        if facts := self._facts(op.namespace):
            if op.value and isinstance(op.value.get("text"), str):
                return facts.put(op.key, op.value)
            facts.delete(op.key)
        if op.value is None:
            return self._documents.delete(op.namespace, op.key)
        user_id = user_of(op.namespace[:2]) or (self._scope.user_id if self._scope else None)
        return self._documents.put(op.namespace, op.key, op.value, user_id=user_id)

    def _search(self, op: SearchOp) -> list[SearchItem]:
        prefix, matches, end = tuple(op.namespace_prefix), matcher(op.filter), op.offset + op.limit
        items = [_item(d) for d in self._documents.under(prefix) if not d.fact_id and self._sees(d.namespace)]
        if op.query:
            for item, score in zip(items, _word_scores(op.query, items), strict=True):
                item.score = score
        for facts in filter(None, map(self._facts, self._fact_namespaces(prefix))):
            items += facts.search(op.query, end, matches) if op.query else facts.all()
        items.sort(key=lambda item: (-(item.score or 0), -item.updated_at.timestamp(), item.namespace, item.key))
        return [item for item in items if matches(item.value)][op.offset : end]

    def _list(self, op: ListNamespacesOp) -> list[Namespace]:
        namespaces = filter(self._sees, self._documents.namespaces() | self._fact_namespaces(()))
        matching = (n for n in namespaces if all(_matches(n, condition) for condition in op.match_conditions or ()))
        return sorted({namespace[: op.max_depth] for namespace in matching})[op.offset : op.offset + op.limit]

    def _fact_namespaces(self, prefix: Namespace) -> set[Namespace]:
        if prefix not in ((), (ROOT,)):
            return {prefix} if self._sees(prefix) else set()
        user_ids = [self._scope.user_id] if self._scope else self._memory.ledger.user_ids()
        return set(map(facts_namespace, user_ids))

    def _facts(self, namespace: Namespace) -> FactItems | None:
        user_id = user_of(namespace)
        return FactItems(self._memory, self._scope or Scope(user_id)) if user_id else None

    def _sees(self, namespace: Namespace) -> bool:
        return self._scope is None or user_of(namespace[:2]) in (None, self._scope.user_id)

    def _scope_of_run(self) -> Scope | None:
        try:
            configurable = get_config().get("configurable", {})
        except RuntimeError:  # Not in a run.
            return None
        runtime = get_runtime()
        if scope := named_scope(configurable, runtime.context if runtime else None):
            return scope
        thread_id = thread_of(configurable)
        user_id = thread_id and self._memory.thread_registry.owner_of(thread_id)
        return Scope(user_id) if user_id else None


def _item(document: Document) -> SearchItem:
    return SearchItem(document.namespace, document.key, document.value, document.created_at, document.updated_at)


def _word_scores(query: str, items: Sequence[Item]) -> list[float]:
    """For each item, the share of the query's words that its key or value has. Rarer words count for more."""
    asked = set(terms(query))
    found = [asked.intersection(terms(" ".join([item.key, *_texts_in(item.value)]))) for item in items]
    counts = Counter(chain(*found))
    weights = {term: log(1 + len(items) / (1 + counts[term])) for term in asked}
    total = sum(weights.values()) or 1
    return [sum(weights[term] for term in sorted(words)) / total for words in found]


def _texts_in(value: object) -> list[str]:
    if isinstance(value, dict | list):
        return [text for part in (value.values() if isinstance(value, dict) else value) for text in _texts_in(part)]
    return [] if value is None else [str(value)]


def _matches(namespace: Namespace, condition: MatchCondition) -> bool:
    size = len(condition.path)
    labels = namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    return size <= len(namespace) and all(want in ("*", got) for want, got in zip(condition.path, labels, strict=True))


def storage_for(
    memory: Memory, checkpointer: Checkpointer, store: BaseStore | None
) -> tuple[Checkpointer, BaseStore | None]:
    """What to compile a graph with: the app's own checkpointer and store, or else the memory's."""
    # The server refuses a graph that has a checkpointer or a store of its own.
    if "langgraph_api.server" not in sys.modules:
        checkpointer = memory.checkpointer if checkpointer is None else checkpointer
        store = store or MemoryStore(memory)
    if isinstance(checkpointer, BaseCheckpointSaver):
        memory.thread_registry.track(checkpointer)
    return checkpointer, store
