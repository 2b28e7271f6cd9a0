"""The entity graph."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query

from factkeep.facts.entity_graph import EntityGraph, Node, Profile
from factkeep.server.api.inputs import AppMemory, Limit, Page, Scope, Time, User
from factkeep.server.api.outputs import response_model_for

router = APIRouter(tags=["entities"])


class EntityQuery(Scope, Page):
    as_of: Time = None


class EntityListQuery(EntityQuery):
    like: str | None = None


class GraphQuery(Scope):
    around: str | None = None
    as_of: Time = None
    limit: Limit = 100


@router.get("/entities")
def entities(memory: AppMemory, user: User, query: Annotated[EntityListQuery, Query()]) -> list[Node]:
    """A page of the entities, those with the most facts first."""
    return memory.entities.list(user_id=user, **dict(query))


@router.get("/entities/{name:path}", response_model=response_model_for(Profile))
def entity(memory: AppMemory, user: User, query: Annotated[EntityQuery, Query()], name: str) -> Profile:
    """The entity with this name or alias, and a page of its facts and edges, newest first."""
    found = memory.entities.get(name, user_id=user, **dict(query))
    return replace(found, facts=found.facts[::-1], edges=found.edges[::-1])


@router.get("/graph")
def graph(memory: AppMemory, user: User, query: Annotated[GraphQuery, Query()]) -> EntityGraph:
    """The best known entities, or those within two hops of one, with the edges among them."""
    return memory.entities.graph(user_id=user, **dict(query))
