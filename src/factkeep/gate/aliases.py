"""Declares that several names are one entity, by writing them onto the facts that name it."""

from collections.abc import Sequence
from dataclasses import replace

from factkeep.domain.errors import NotFoundError
from factkeep.domain.items import Entity
from factkeep.domain.scope import Place
from factkeep.entities.aliases import folded
from factkeep.entities.graph import Graph, mentions
from factkeep.stores.ledger.namings import namings
from factkeep.stores.ledger.transaction import Transaction


def declare(ledger: Transaction, place: Place, names: Sequence[str]) -> None:
    """The first name becomes the entity's own. What the facts say is unchanged, so they get no new version."""
    graph = Graph(namings(ledger, place, ledger.owner.now))
    identities = set(map(graph.identity, names))
    facts = {naming.fact for identity in identities for naming in graph.facts(identity)}
    if not facts:
        raise NotFoundError("entity", names[0])
    for version in (version for fact in facts for version in ledger.history(fact)):
        if same := [entity for entity in mentions(version) if graph.identity(entity.name) in identities]:
            others = (entity for entity in version.entities if entity not in same)
            ledger.replace(version, replace(version, entities=(_joined(same, names), *others)))


def _joined(same: Sequence[Entity], names: Sequence[str]) -> Entity:
    # Each fact takes only the declared names, so an alias that another fact gave still goes with that fact.
    aliases: dict[str, str] = {}
    for name in (*names, *(name for entity in same for name in (entity.name, *entity.aliases))):
        aliases.setdefault(folded(name), name)
    name, *others = aliases.values()
    return Entity(name, next((entity.type for entity in same if entity.type), None), tuple(others))
