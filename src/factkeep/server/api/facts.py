"""Facts and their versions."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from factkeep.domain.items import FactKind
from factkeep.domain.results import Fact, Revision
from factkeep.server.api.inputs import AppMemory, Input, Page, Scope, ScopeQuery, Time, User
from factkeep.server.api.outputs import response_model_for

router = APIRouter(tags=["facts"])


class FactListQuery(Scope, Page):
    as_of: Time = None
    known_at: Time = None
    author: str | None = None
    kind: FactKind | None = None
    category: str | None = None
    newest_first: bool = False


class FactText(Input):
    text: str
    metadata: dict[str, Any] | None = None
    at: Time = None


class NewFact(FactText):
    kind: FactKind = "semantic"
    category: str | None = None
    pinned: bool = False


class Update(FactText):
    pinned: bool | None = None
    revision: int | None = None


class Correction(Input):
    text: str
    revision: int | None = None


class Retirement(Input):
    at: Time = None
    revision: int | None = None


class Change(Update):
    id: str


@router.get("/facts", response_model=response_model_for(list[Fact]))
def facts(memory: AppMemory, user: User, query: Annotated[FactListQuery, Query()]) -> list[Fact]:
    """A page of what is true now, or was on `as_of`; with `known_at`, as it was believed then."""
    return memory.facts(user_id=user, **dict(query))


@router.post("/facts", response_model=response_model_for(Fact))
def remember(memory: AppMemory, user: User, scope: ScopeQuery, body: NewFact) -> Fact:
    """States a fact outright. Stating it again returns the same fact."""
    return memory.remember(user_id=user, **dict(scope), **dict(body))


@router.patch("/facts", response_model=response_model_for(list[Fact]))
def batch_update(memory: AppMemory, user: User, scope: ScopeQuery, body: list[Change]) -> list[Fact]:
    """Several updates, all or none."""
    return memory.batch_update(map(dict, body), user_id=user, **dict(scope))


@router.get("/facts/{id}", response_model=response_model_for(Fact))
def fact(memory: AppMemory, user: User, scope: ScopeQuery, id: str) -> Fact:
    """One fact as it stands or, if it has ended, as it last stood."""
    return memory.fact(id, user_id=user, **dict(scope))


@router.patch("/facts/{id}", response_model=response_model_for(Fact))
def update(memory: AppMemory, user: User, scope: ScopeQuery, id: str, body: Update) -> Fact:
    """Adds a version. A stale `revision` answers 409."""
    return memory.update(id, user_id=user, **dict(scope), **dict(body))


@router.post("/facts/{id}/correct", response_model=response_model_for(Fact))
def correct(memory: AppMemory, user: User, scope: ScopeQuery, id: str, body: Correction) -> Fact:
    """Replaces words that were always wrong."""
    return memory.correct(id, user_id=user, **dict(scope), **dict(body))


@router.post("/facts/{id}/retire", response_model=response_model_for(Fact))
def retire(memory: AppMemory, user: User, scope: ScopeQuery, id: str, body: Retirement) -> Fact:
    """Marks a fact as no longer true."""
    return memory.retire(id, user_id=user, **dict(scope), **dict(body))


@router.get("/facts/{id}/history")
def history(memory: AppMemory, user: User, scope: ScopeQuery, id: str) -> list[Revision]:
    """Every version, with when, who, why and the quotes."""
    return memory.history(id, user_id=user, **dict(scope))
