"""`memory.entities`: the people, places and things that a user's facts name, and the links between them."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import InvalidInputError, NotFoundError
from factkeep.domain.inputs import When, checked_count, checked_id, to_datetime
from factkeep.domain.items import Entity, entities_of, fold_name
from factkeep.domain.scope import Place, Scope
from factkeep.facts.entity_graph import Edge, EntityGraph, Graph, Node, Profile
from factkeep.stores.ledger.reader import Reader, fact_names, next_change
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.storage import Storage

# Facts that name two entities each take 290, by tracemalloc. The rest is for links.
_BYTES_A_FACT = 400


class Entities:
    """Each call sees the facts that are true now, or were on `as_of`. A name matches whole, in any letter case."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._last_graph = LastGraph()
        storage.register_cache(self._last_graph)

    def list(
        self,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        as_of: When | None = None,
        like: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> builtins.list[Node]:
        """Lists the entities.

        Args:
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Use this shared space instead of the user's own memory.
            as_of: Use the facts that were true at this time.
            like: List only those with a name that contains this or nearly spells it, whatever the case and accents.
            limit: The most entities to return. By default there is no limit.
            offset: How many entities to skip, for paging.

        Returns:
            The entities, those with the most facts first.
        """
        limit, offset = None if limit is None else checked_count(limit, "limit"), checked_count(offset, "offset")
        with self._reading(Scope(user_id, agent_id, project_id, space), as_of) as (graph, _):
            return graph.nodes(limit, offset, None if like is None else checked_id(like, "like"))

    def get(
        self,
        name: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        as_of: When | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> Profile:
        """Reads all that is known of one entity.

        Args:
            name: Its name, or any of its aliases.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Use this shared space instead of the user's own memory.
            as_of: Use the facts that were true at this time.
            limit: Return only this many of the latest facts, and of the latest edges.
            offset: How many of the latest to skip, for paging.

        Returns:
            The entity with its facts and edges, oldest first.

        Raises:
            NotFoundError: No entity has this name. `list(like=name)` finds those that come close.
            InvalidInputError: Several entities have it as an alias.
        """
        limit, offset = None if limit is None else checked_count(limit, "limit"), checked_count(offset, "offset")
        with self._reading(Scope(user_id, agent_id, project_id, space), as_of) as (graph, reader):
            return graph.profile(reader, graph.find(checked_id(name, "name")), limit, offset)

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
        space: str | None = None,
        as_of: When | None = None,
        limit: int = 100,
    ) -> EntityGraph:
        """At most `limit` entities and four times as many edges: the best known, or those within two hops of one.

        Entities that share a fact with no stated link have an edge "named with".
        """
        with self._reading(Scope(user_id, agent_id, project_id, space), as_of) as (graph, reader):
            start = None if around is None else graph.find(checked_id(around, "around"))
            return graph.view(reader, start, checked_count(limit, "limit"))

    def merge(self, *names: str, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> Profile:
        """Makes one entity, under the first name, of all that go by these. A name that is new becomes an alias.

        It cannot be undone. The names are written onto the entity's facts, so they last as long as one of those does.
        """
        scope = Scope(user_id, agent_id, project_id)
        if len(names) < 2:
            raise InvalidInputError('merge takes two or more names, such as merge("Wilhelmina", "Mina", user_id=...).')
        names = tuple(checked_id(name, "Each name").strip() for name in names)
        with self._storage.writing(scope) as tx:
            _declare_aliases(tx, scope.place, names)
        return self.get(names[0], user_id=user_id, agent_id=agent_id, project_id=project_id)

    alist = async_method(list)
    aget = async_method(get)
    aedges = async_method(edges)
    agraph = async_method(graph)
    amerge = async_method(merge)

    @contextmanager
    def _reading(self, scope: Scope, as_of: When | None) -> Iterator[tuple[Graph, Reader]]:
        when = to_datetime(as_of, "as_of", end_of_day=True)
        with self._storage.reading(scope) as reader:
            yield (
                self._last_graph.read(
                    reader, scope.place, when or reader.owner.now, self._storage.settings.cache_mb * 2**20
                ),
                reader,
            )


class _Kept(NamedTuple):
    of: tuple[int, int, Place]
    since: datetime
    until: datetime | None
    graph: Graph


class LastGraph:
    """Safe to share between threads. It holds names, and no fact's text."""

    _kept: _Kept | None = None

    def drop(self, *_: object) -> None:
        self._kept = None

    def read(self, reader: Reader, place: Place, when: datetime, room: int) -> Graph:
        """The graph of what is true at `when`. It is kept if it takes no more than `room` bytes."""
        kept, of = self._kept, (reader.owner.key, reader.owner.version, place)
        if kept and kept.of == of and kept.since <= when and (kept.until is None or when < kept.until):
            return kept.graph
        kept = self._kept = None
        graph = Graph(fact_names(reader, place, when))
        if 0 < len(graph.all) * _BYTES_A_FACT <= room:
            self._kept = _Kept(of, when, next_change(reader, when), graph)
        return graph


def _declare_aliases(tx: Transaction, place: Place, names: Sequence[str]) -> None:
    """The first name becomes the entity's own. What the facts say is unchanged, so they get no new version."""
    graph = Graph(fact_names(tx, place, tx.owner.now))
    identities = set(map(graph.identity, names))
    facts = {naming.fact for identity in identities for naming in graph.facts(identity)}
    if not facts:
        raise NotFoundError("entity", names[0])
    for version in (version for fact in facts for version in tx.history(fact)):
        if same := [entity for entity in entities_of(version) if graph.identity(entity.name) in identities]:
            others = (entity for entity in version.entities if entity not in same)
            tx.replace(version, replace(version, entities=(_joined(same, names), *others)))


def _joined(same: Sequence[Entity], names: Sequence[str]) -> Entity:
    # Each fact takes only the declared names, so an alias that another fact gave still goes with that fact.
    aliases: dict[str, str] = {}
    for name in (*names, *(name for entity in same for name in (entity.name, *entity.aliases))):
        aliases.setdefault(fold_name(name), name)
    name, *others = aliases.values()
    return Entity(name, next((entity.type for entity in same if entity.type), None), tuple(others))
