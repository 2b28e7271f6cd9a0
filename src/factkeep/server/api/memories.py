"""The routes that add messages, search, and forget or erase."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from factkeep.domain.errors import NotFoundError
from factkeep.domain.results import Context, Hit, Receipt
from factkeep.recall.context import CONTEXT_TOKENS
from factkeep.server.api.inputs import AppMemory, Input, Limit, PlaceQuery, Scope, ScopeQuery, Time, User

router = APIRouter(tags=["memories"])


class Conversation(Input):
    messages: str | list[dict[str, Any] | str]
    thread_id: str | None = None
    at: Time = None
    metadata: dict[str, Any] | None = None


class Search(Input):
    query: str
    limit: Limit = 5
    min_score: float | None = None
    where: dict[str, Any] | None = None
    as_of: Time = None
    now: Time = None
    archived: bool = False


class Question(Input):
    query: str
    max_tokens: int = CONTEXT_TOKENS
    now: Time = None


class IdsQuery(Scope):
    id: list[str] = Field(default=[], max_length=1000)


@router.post("/messages")
def add(memory: AppMemory, user: User, place: PlaceQuery, body: Conversation) -> list[str]:
    """Saves messages, each a string or an object with `role` and `content`, and returns their ids."""
    return memory.add(user_id=user, **dict(place), **dict(body))


@router.post("/search")
def search(memory: AppMemory, user: User, scope: ScopeQuery, body: Search) -> list[Hit]:
    """Facts, messages, passages and notes, best first."""
    return memory.search(user_id=user, **dict(scope), **dict(body))


@router.post("/context")
def context(memory: AppMemory, user: User, place: PlaceQuery, body: Question) -> Context:
    """What the graph would give its model for this message."""
    return memory.context(user_id=user, **dict(place), **dict(body))


@router.get("/memories")
def get_several(memory: AppMemory, user: User, query: Annotated[IdsQuery, Query()]) -> list[Hit]:
    """`get` for each `id`, less those that do not exist."""
    found = []
    for id in query.id:
        with suppress(NotFoundError):
            found.append(memory.get(id, user_id=user, **query.model_dump(exclude={"id"})))
    return found


@router.get("/memories/{id}")
def get(memory: AppMemory, user: User, scope: ScopeQuery, id: str) -> Hit:
    """The full text behind any hit."""
    return memory.get(id, user_id=user, **dict(scope))


@router.delete("/memories/{id}")
def forget(memory: AppMemory, user: User, scope: ScopeQuery, id: str) -> Receipt:
    """Removes a fact or a message for good, with its source words and all that was derived from it."""
    return memory.forget(id, user_id=user, **dict(scope))


@router.post("/erase")
def erase(memory: AppMemory, user: User, place: PlaceQuery, _: Input | None = None) -> Receipt:
    """Removes everything of the user's or, with an agent or a project, all that is stored under it."""
    return memory.erase(user_id=user, **dict(place))
