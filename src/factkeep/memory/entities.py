"""`memory.entities`: the people, places and things that a user's facts name, and the links between them."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import When, checked_count, checked_id, moment
from factkeep.domain.scope import Scope
from factkeep.entities import Edge, EntityGraph, Node, Profile
from factkeep.entities.graph import Graph
from factkeep.gate.aliases import declare
from factkeep.memory.parts import Parts
from factkeep.memory.twins import twin
from factkeep.stores.ledger.reader import Reader


class Entities:
    """Each call sees the facts that are true now, or were on `as_of`. A name matches whole, in any letter case."""

    def __init__(self, parts: Callable[[], Parts]) -> None:
        self._parts = parts

    def list(
        self,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        as_of: When | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> builtins.list[Node]:
        """The entities, those with the most facts first."""
        limit, offset = None if limit is None else checked_count(limit, "limit"), checked_count(offset, "offset")
        with self._reading(Scope(user_id, agent_id, project_id), as_of) as (graph, _):
            return graph.nodes(limit, offset)

    def get(
        self,
        name: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        as_of: When | None = None,
        limit: int | None = None,
    ) -> Profile:
        """The entity that goes by this name or alias, with its facts and edges, or the latest `limit` of each."""
        limit = None if limit is None else checked_count(limit, "limit")
        with self._reading(Scope(user_id, agent_id, project_id), as_of) as (graph, reader):
            return graph.profile(reader, graph.find(checked_id(name, "name")), limit)

    def edges(
        self, *, user_id: str, agent_id: str | None = None, project_id: str | None = None, as_of: When | None = None
    ) -> builtins.list[Edge]:
        """Each stated relation once, with the facts and messages that state it."""
        with self._reading(Scope(user_id, agent_id, project_id), as_of) as (graph, reader):
            return graph.edges(reader)

    def graph(
        self,
        around: str | None = None,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        as_of: When | None = None,
        limit: int = 100,
    ) -> EntityGraph:
        """At most `limit` entities and four times as many edges: the best known, or those within two hops of one.

        Entities that share a fact with no stated link have an edge "named with".
        """
        with self._reading(Scope(user_id, agent_id, project_id), as_of) as (graph, reader):
            start = None if around is None else graph.find(checked_id(around, "around"))
            return graph.view(reader, start, checked_count(limit, "limit"))

    def merge(self, *names: str, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> Profile:
        """Makes one entity, under the first name, of all that go by these. A name that is new becomes an alias."""
        scope = Scope(user_id, agent_id, project_id)
        if len(names) < 2:
            raise InvalidInputError('merge takes two or more names, such as merge("Wilhelmina", "Mina", user_id=...).')
        names = tuple(checked_id(name, "Each name").strip() for name in names)
        with self._parts().gate.writing(scope) as ledger:
            declare(ledger, scope.place, names)
        return self.get(names[0], user_id=user_id, agent_id=agent_id, project_id=project_id)

    alist = twin(list)
    aget = twin(get)
    aedges = twin(edges)
    agraph = twin(graph)
    amerge = twin(merge)

    @contextmanager
    def _reading(self, scope: Scope, as_of: When | None) -> Iterator[tuple[Graph, Reader]]:
        parts, when = self._parts(), moment(as_of, "as_of", end_of_day=True)
        with parts.gate.reading(scope) as reader:
            yield (
                parts.last_graph.read(reader, scope.place, when or reader.owner.now, parts.settings.cache_mb * 2**20),
                reader,
            )
