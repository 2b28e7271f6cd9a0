"""The parameters that the routes share: the memory, the caller, their user, and the query string's scope and page."""

from typing import Annotated

from fastapi import Depends, Header, Query, Request, Security
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from factkeep.memory import Memory
from factkeep.server.guard import USER_HEADER, Caller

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


class OneSpace(Input):
    space: str


class Scope(Place, Space):
    pass


class Page(Input):
    limit: Limit = 100
    offset: Offset = 0


async def _memory(request: Request) -> Memory:
    memory: Memory = request.app.state.memory
    return memory


# The guard has read the key and the header. Naming them here puts them in the OpenAPI document.
async def _caller(request: Request, _: Annotated[object, Security(HTTPBearer(auto_error=False))]) -> Caller:
    caller: Caller = request.state.caller
    return caller


Who = Annotated[Caller, Depends(_caller)]
UserHeader = Annotated[
    str | None, Header(alias=USER_HEADER, description="With a service key: the user to act for, percent-encoded.")
]


async def _user(caller: Who, _: UserHeader = None) -> str:
    return caller.user()


AppMemory = Annotated[Memory, Depends(_memory)]
User = Annotated[str, Depends(_user)]
NoQuery = Annotated[Input, Query()]
PlaceQuery = Annotated[Place, Query()]
SpaceQuery = Annotated[Space, Query()]
ScopeQuery = Annotated[Scope, Query()]
