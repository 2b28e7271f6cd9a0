"""Shared spaces and their members. As on every route, the space is named in the query string."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from factkeep.domain.items import Access
from factkeep.domain.results import Fact
from factkeep.server.api.inputs import AppMemory, Input, NoQuery, OneSpace, User, Who
from factkeep.server.api.outputs import response_model_for

router = APIRouter(tags=["spaces"])

SpaceQuery = Annotated[OneSpace, Query()]


class Grant(Input):
    member: str
    access: Access = "write"


class MemberQuery(OneSpace):
    member: str


@router.get("/spaces")
def joined_spaces(memory: AppMemory, user: User, _: NoQuery) -> dict[str, Access]:
    """The user's access to each space that they can read."""
    return memory.spaces.joined(user_id=user)


@router.post("/spaces", status_code=204)
def create_space(memory: AppMemory, user: User, query: SpaceQuery) -> None:
    """Creates a space, with the user as its admin."""
    memory.spaces.create(query.space, user_id=user)


@router.get("/spaces/members")
def space_members(memory: AppMemory, user: User, query: SpaceQuery) -> dict[str, Access]:
    """Each member's access. Only an admin may ask."""
    return memory.spaces.members(query.space, user_id=user)


@router.put("/spaces/members", status_code=204)
def grant_access(memory: AppMemory, user: User, caller: Who, query: SpaceQuery, body: Grant) -> None:
    """Adds a member, or changes their access. It needs the service key, acting for an admin of the space."""
    if not caller.has_service_key:
        raise HTTPException(403, "A space's text reaches its members' prompts, so granting needs the service key.")
    memory.spaces.grant(query.space, body.member, body.access, user_id=user)


@router.delete("/spaces/members", status_code=204)
def revoke_access(memory: AppMemory, user: User, query: Annotated[MemberQuery, Query()]) -> None:
    """Removes a member. An admin may remove anyone, and anyone may leave."""
    memory.spaces.revoke(query.space, query.member, user_id=user)


@router.post("/facts/{id}/share", response_model=response_model_for(Fact))
def share_fact(memory: AppMemory, user: User, query: SpaceQuery, id: str) -> Fact:
    """Copies the text of one of the user's own facts into a space."""
    return memory.spaces.share(id, query.space, user_id=user)
