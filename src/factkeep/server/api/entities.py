"""The entity graph."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query

from factkeep.facts.entity_graph import EntityGraph, Node, Profile
from factkeep.server.api.inputs import Limit, Page, Place, Served, Time, User
from factkeep.server.api.outputs import named

router = APIRouter(tags=["entities"])


class Dated(Place):
    as_of: Time = None
    limit: Limit = 100


class Listing(Dated, Page):
    pass


class Drawing(Dated):
    around: str | None = None


@router.get("/entities")
def entities(memory: Served, user: User, query: Annotated[Listing, Query()]) -> list[Node]:
    """A page of the entities, those with the most facts first."""
    return memory.entities.list(user_id=user, **dict(query))


@router.get("/entities/{name:path}", response_model=named(Profile))
def entity(memory: Served, user: User, query: Annotated[Dated, Query()], name: str) -> Profile:
    """The entity with this name or alias, and its latest `limit` facts and edges, newest first."""
    found = memory.entities.get(name, user_id=user, **dict(query))
    return replace(found, facts=found.facts[::-1], edges=found.edges[::-1])


@router.get("/graph")
def graph(memory: Served, user: User, query: Annotated[Drawing, Query()]) -> EntityGraph:
    """The best known entities, or those within two hops of one, with the edges among them."""
    return memory.entities.graph(user_id=user, **dict(query))
