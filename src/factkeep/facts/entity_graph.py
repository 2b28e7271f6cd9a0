"""The entity graph. It is read off the facts, so it has no table and holds nothing that no fact rests on."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from functools import cache
from heapq import nlargest
from typing import TypeVar

from factkeep.domain.errors import InvalidInputError, NotFoundError
from factkeep.domain.items import Entity, FactNames, Owner, Version, entities_of, fold_name
from factkeep.domain.results import Fact
from factkeep.stores.ledger.reader import Reader

USER = "user"
"""The end of a link that is the user. Everything is near it, so no walk goes through it."""
NAMED_WITH = "named with"

_HOPS = 2
_EDGES_A_NODE = 4
# One wrong letter in five.
_NEAR_SPELLING = 0.8

_Triple = tuple[str, str, str]
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Node:
    """A person, place or thing, under all of its names."""

    name: str
    type: str | None
    aliases: tuple[str, ...]
    fact_count: int


@dataclass(frozen=True, slots=True)
class Edge:
    """One relation between two entities, however many facts state it. Its ends are the `name` of a `Node`."""

    subject: str
    relation: str
    object: str
    fact_ids: tuple[str, ...]
    source_ids: tuple[str, ...]
    """The caller's ids of the messages behind those facts."""
    valid_from: datetime
    valid_to: datetime | None


@dataclass(frozen=True, slots=True)
class Profile:
    """An entity with all that is known of it."""

    name: str
    type: str | None
    aliases: tuple[str, ...]
    facts: tuple[Fact, ...]
    edges: tuple[Edge, ...]


@dataclass(frozen=True, slots=True)
class EntityGraph:
    """A part of the graph that is small enough to draw."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    total: int
    """How many entities the whole graph has."""


class Aliases:
    """An alias joins the entities that go by it, unless several claim it: two Annas stay two people."""

    def __init__(self, entities: Iterable[Entity]) -> None:
        self._parent: dict[str, str] = {}
        self._claims: defaultdict[str, set[str]] = defaultdict(set)
        for entity in entities:
            for alias in entity.aliases:
                self._claims[fold_name(alias)].add(fold_name(entity.name))
        # Joining the plain cases first can show that an alias's several claimants are one.
        for alias, names in sorted(self._claims.items(), key=lambda claim: len(claim[1])):
            others = {self._root(name) for name in names} - {self._root(alias)}
            if len(others) == 1:
                self._parent[self._root(alias)] = others.pop()

    def identity(self, name: str) -> str:
        """The same string for each name of one entity."""
        return self._root(fold_name(name))

    def claimants(self, alias: str) -> set[str]:
        """The identities of the entities that are also called this."""
        return {self._root(name) for name in self._claims.get(fold_name(alias), ())}

    def _root(self, name: str) -> str:
        path = []
        while name in self._parent:
            path.append(name)
            name = self._parent[name]
        self._parent.update(dict.fromkeys(path, name))
        return name


class Graph:
    """Entities are known here by their identity, which `find` gives. A `reader` fetches the facts to be shown."""

    def __init__(self, facts: Iterable[FactNames]) -> None:
        self.all = list(facts)
        self._aliases = Aliases(entity for fact in self.all for entity in fact.entities if entity.aliases)
        self.identity = cache(self._aliases.identity)
        self._mentions: defaultdict[str, list[Entity]] = defaultdict(list)
        self._facts: defaultdict[str, dict[int, FactNames]] = defaultdict(dict)
        self._nodes: dict[str, Node] = {}
        for fact in self.all:
            for entity in entities_of(fact):
                if identity := self.identity(entity.name):
                    self._mentions[identity].append(entity)
                    self._facts[identity][fact.fact] = fact

    def find(self, name: str) -> str:
        """The identity of the one entity that goes by this name."""
        if (identity := self.identity(name)) in self._facts:
            return identity
        if claimants := sorted(self._node(claimant).name for claimant in self._aliases.claimants(name)):
            raise InvalidInputError(f"{name!r} may be {' or '.join(map(repr, claimants[:5]))}. Use one of those names.")
        raise NotFoundError("entity", name)

    def facts(self, identity: str) -> list[FactNames]:
        return list(self._facts.get(identity, {}).values())

    def nodes(self, limit: int | None, offset: int, like: str | None = None) -> list[Node]:
        ordered = sorted(sorted(self._facts if like is None else self._resembling(like)), key=self._size, reverse=True)
        return [self._node(identity) for identity in ordered[offset:][:limit]]

    def edges(self, reader: Reader) -> list[Edge]:
        return self._edges(reader, self._triples(self.all, implied=False))

    def profile(self, reader: Reader, identity: str, limit: int | None, offset: int) -> Profile:
        """With its latest `limit` facts and stated relations, after skipping the latest `offset`."""
        node, facts = self._node(identity), self.facts(identity)
        stated = [item for item in self._triples(facts, implied=False).items() if identity in item[0][::2]]
        versions = _versions(reader, _latest(facts, limit, offset))
        shown = (Fact.of(version, reader.owner) for version in versions.values())
        edges = self._edges(reader, dict(_latest(stated, limit, offset)))
        return Profile(node.name, node.type, node.aliases, tuple(shown), tuple(edges))

    def view(self, reader: Reader, around: str | None, limit: int) -> EntityGraph:
        """The entities with the most facts, or those nearest to one, and the best attested edges among them."""
        shown = nlargest(limit, self._facts, key=self._size) if around is None else self._near(around, limit)
        within = set(shown)
        triples = self._triples(self._facts_of(shown), implied=True)
        among = (triple for triple in triples if within.issuperset(triple[::2]))
        best = nlargest(_EDGES_A_NODE * limit, among, key=lambda t: (around in t[::2], len(triples[t])))
        edges = self._edges(reader, {triple: triples[triple] for triple in best})
        return EntityGraph(tuple(map(self._node, shown)), tuple(edges), total=len(self._facts))

    def _resembling(self, typed: str) -> set[str]:
        """The entities with a name that contains `typed` or, if there are none, nearly spells it in whole or part."""
        typed = _unaccented(typed)
        named: defaultdict[str, set[str]] = defaultdict(set)
        for identity, mentions in self._mentions.items():
            for name in {_unaccented(name) for entity in set(mentions) for name in (entity.name, *entity.aliases)}:
                for part in (name, *name.split()):
                    named[part].add(identity)
        found = [name for name in named if typed in name]
        found = found or get_close_matches(typed, named, n=len(named) + 1, cutoff=_NEAR_SPELLING)
        return {identity for name in found for identity in named[name]}

    def _near(self, start: str, limit: int) -> list[str]:
        reached, frontier = [start][:limit], [start]
        for _ in range(_HOPS):
            walked = set(frontier)
            pairs = (triple[::2] for triple in self._triples(self._facts_of(frontier), implied=True))
            ends = {end for pair in pairs if walked.intersection(pair) for end in pair}
            new = nlargest(limit - len(reached), sorted(ends.difference(reached)), key=self._size)
            reached += new
            frontier = [identity for identity in new if identity != USER]
        return reached

    def _size(self, identity: str) -> int:
        return len(self._facts[identity])

    def _facts_of(self, identities: Iterable[str]) -> Collection[FactNames]:
        return {key: fact for identity in identities for key, fact in self._facts[identity].items()}.values()

    def _triples(self, facts: Iterable[FactNames], *, implied: bool) -> dict[_Triple, list[FactNames]]:
        found = defaultdict(list)
        for fact in facts:
            for triple in dict.fromkeys(self._stated(fact) if fact.links or not implied else self._named(fact)):
                if all(triple):
                    found[triple].append(fact)
        return found

    def _stated(self, fact: FactNames) -> Iterator[_Triple]:
        # Within a fact, an alias means the entity that the fact gives it to.
        own = {fold_name(alias): entity.name for entity in fact.entities for alias in entity.aliases}
        own |= {fold_name(entity.name): entity.name for entity in fact.entities}
        for link in fact.links:
            subject, object = (self.identity(own.get(fold_name(end), end)) for end in (link.subject, link.object))
            yield subject, fold_name(link.relation.replace("_", " ")), object

    def _named(self, fact: FactNames) -> Iterator[_Triple]:
        """A fact with no links ties its first entity to each of the others."""
        first, *others = dict.fromkeys(self.identity(entity.name) for entity in fact.entities)
        return ((min(first, other), NAMED_WITH, max(first, other)) for other in others)

    def _edges(self, reader: Reader, triples: Mapping[_Triple, Sequence[FactNames]]) -> list[Edge]:
        stored = _versions(reader, [fact for facts in triples.values() for fact in facts])
        return [
            self._edge(reader.owner, triple, versions)
            for triple, facts in triples.items()
            if (versions := [stored[fact.key] for fact in facts if fact.key in stored])
        ]

    def _edge(self, owner: Owner, triple: _Triple, versions: Sequence[Version]) -> Edge:
        subject, relation, object = triple
        ends = [version.until for version in versions if version.until]
        return Edge(
            self._node(subject).name,
            relation,
            self._node(object).name,
            fact_ids=tuple(owner.id_of(version.fact) for version in versions),
            source_ids=tuple(dict.fromkeys(id for version in versions for id in version.source_ids)),
            valid_from=min(version.at for version in versions),
            valid_to=max(ends) if len(ends) == len(versions) else None,
        )

    def _node(self, identity: str) -> Node:
        if identity not in self._nodes:
            said = self._mentions[identity]
            # A name that was given with its aliases is the one that they stand for.
            name = Counter([e.name for e in said if e.aliases] or [e.name for e in said]).most_common(1)[0][0]
            types = Counter(entity.type.casefold() for entity in said if entity.type)
            names = {
                fold_name(other): other for entity in dict.fromkeys(said) for other in (entity.name, *entity.aliases)
            }
            aliases = tuple(other for key, other in names.items() if key != fold_name(name))
            self._nodes[identity] = Node(
                name, max(types, key=types.__getitem__, default=None), aliases, self._size(identity)
            )
        return self._nodes[identity]


def _unaccented(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", fold_name(name)) if not unicodedata.combining(c))


def _latest(found: Sequence[T], limit: int | None, offset: int) -> Sequence[T]:
    return found[::-1][offset:][:limit][::-1]


def _versions(reader: Reader, facts: Sequence[FactNames]) -> dict[int, Version]:
    """By key and in order, less any that has been forgotten this instant."""
    stored = reader.items({fact.key for fact in facts})
    return {fact.key: item for fact in facts if isinstance(item := stored.get(fact.key), Version)}


__all__ = ["Edge", "EntityGraph", "Node", "Profile"]
