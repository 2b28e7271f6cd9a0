"""LangGraph's `BaseStore` over a `Memory`'s own storage."""

from asyncio import to_thread
from collections.abc import Iterable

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

from factkeep.domain.errors import NotFoundError
from factkeep.domain.filters import matcher
from factkeep.domain.scope import Scope
from factkeep.graph.facts import ROOT, Facts, facts_namespace, user_of
from factkeep.memory import Memory
from factkeep.nodes.caller import named_scope, thread_of
from factkeep.stores.ledger.documents import Document, Documents, Namespace


class MemoryStore(BaseStore):
    """In `facts_namespace(user_id)`, an item with a `text` is a fact. Any other item is plain JSON.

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

    def _facts(self, namespace: Namespace) -> Facts | None:
        user_id = user_of(namespace)
        return Facts(self._memory, self._scope or Scope(user_id)) if user_id else None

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
        user_id = thread_id and self._memory.turns.user_of(thread_id)
        return Scope(user_id) if user_id else None


def _item(document: Document) -> SearchItem:
    return SearchItem(document.namespace, document.key, document.value, document.created_at, document.updated_at)


def _matches(namespace: Namespace, condition: MatchCondition) -> bool:
    size = len(condition.path)
    labels = namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    return size <= len(namespace) and all(want in ("*", got) for want, got in zip(condition.path, labels, strict=True))
