"""The routes that add messages, search, browse, and forget or erase."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from factkeep.domain.errors import NotFoundError
from factkeep.domain.results import Context, Fact, Hit, Receipt
from factkeep.memory.threads import Prompt
from factkeep.recall.browse import Labels, State, ThreadSummary
from factkeep.recall.context import CONTEXT_TOKENS
from factkeep.server.api.inputs import (
    AppMemory,
    Input,
    Limit,
    Page,
    PlaceQuery,
    Scope,
    ScopeQuery,
    SpaceQuery,
    Time,
    User,
)
from factkeep.server.api.outputs import response_model_for

router = APIRouter(tags=["memories"])


class Conversation(Input):
    messages: str | list[dict[str, Any] | str]
    thread_id: str | None = None
    at: Time = None
    metadata: dict[str, Any] | None = None


class Search(Input):
    query: str
    limit: Limit = 5
    offset: int = Field(default=0, ge=0, le=10_000)
    min_score: float | None = None
    where: dict[str, Any] | None = None
    as_of: Time = None
    now: Time = None
    archived: bool = False
    kind: str | None = None
    category: str | None = None


class Question(Input):
    query: str
    max_tokens: int = CONTEXT_TOKENS
    now: Time = None


class NextMessage(Input):
    message: str = ""
    thread_id: str | None = None


class BrowseQuery(Scope, Page):
    kind: str = "fact"
    category: str | None = None
    state: State = "current"
    thread_id: str | None = None
    as_of: Time = None
    newest_first: bool = True


class IdsQuery(Scope):
    id: list[str] = Field(default=[], max_length=1000)


@router.post("/messages")
def add(memory: AppMemory, user: User, place: PlaceQuery, body: Conversation) -> list[str]:
    """Saves messages, each a string or an object with `role` and `content`, and returns their ids."""
    return memory.add(user_id=user, **dict(place), **dict(body))


@router.post("/search")
def search(memory: AppMemory, user: User, scope: ScopeQuery, body: Search) -> list[Hit]:
    """Facts, messages, passages and notes, best first."""
    options = body.model_dump(exclude={"limit", "offset"})
    return memory.search(user_id=user, limit=body.offset + body.limit, **dict(scope), **options)[body.offset :]


@router.post("/context")
def context(memory: AppMemory, user: User, place: PlaceQuery, body: Question) -> Context:
    """What the graph would give its model for this message."""
    return memory.context(user_id=user, **dict(place), **dict(body))


@router.post("/prompt")
def prompt(memory: AppMemory, user: User, scope: ScopeQuery, body: NextMessage) -> Prompt:
    """All that the model would be given if this message came next, part by part."""
    return memory.threads.prompt(user_id=user, **dict(scope), **dict(body))


@router.get("/profile", response_model=response_model_for(list[Fact]))
def profile(memory: AppMemory, user: User, place: PlaceQuery) -> list[Fact]:
    """The facts that are in every prompt."""
    return list(memory.profile(user_id=user, **dict(place)).facts)


@router.get("/browse/items")
def browse_items(memory: AppMemory, user: User, query: Annotated[BrowseQuery, Query()]) -> list[Hit]:
    """A page of facts, messages or passages, by date."""
    return memory.browse.items(user_id=user, **dict(query))


@router.get("/browse/labels")
def browse_labels(memory: AppMemory, user: User, space: SpaceQuery) -> Labels:
    """The agents, projects and categories that are in use."""
    return memory.browse.labels(user_id=user, **dict(space))


@router.get("/browse/threads")
def browse_threads(memory: AppMemory, user: User, page: Annotated[Page, Query()]) -> list[ThreadSummary]:
    """A page of the conversations with their digests, the latest first."""
    return memory.browse.threads(user_id=user, **dict(page))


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
