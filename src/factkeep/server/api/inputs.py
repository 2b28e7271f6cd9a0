"""The parameters that the routes share: the memory, the API key's user, and the scope and page in the query string."""

from typing import Annotated

from fastapi import Depends, Query, Request, Security
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from factkeep.memory import Memory

Limit = Annotated[int, Field(ge=0, le=1000)]
Offset = Annotated[int, Field(ge=0, le=2**31)]
Time = Annotated[str | None, Field(description="An ISO 8601 date or time.", examples=["2025-03-01"])]


class Input(BaseModel):
    """Unknown fields are refused: a misspelt scope, or a `user_id`, would otherwise reach the wrong memories."""

    model_config = ConfigDict(extra="forbid")


class Place(Input):
    agent_id: str | None = None
    project_id: str | None = None


class Space(Input):
    space: str | None = None


class Scope(Place, Space):
    pass


class Page(Input):
    limit: Limit = 100
    offset: Offset = 0


async def _memory(request: Request) -> Memory:
    memory: Memory = request.app.state.memory
    return memory


# The guard has checked the key. Naming the scheme here puts it in the OpenAPI document.
async def _user(request: Request, _: Annotated[object, Security(HTTPBearer(auto_error=False))]) -> str:
    user_id: str = request.state.user_id
    return user_id


AppMemory = Annotated[Memory, Depends(_memory)]
User = Annotated[str, Depends(_user)]
NoQuery = Annotated[Input, Query()]
PlaceQuery = Annotated[Place, Query()]
SpaceQuery = Annotated[Space, Query()]
ScopeQuery = Annotated[Scope, Query()]
