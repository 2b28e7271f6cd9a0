"""The operator's routes, which span all users. The router lets in only a service key that names nobody."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from factkeep.domain.operations import ApiKey, FailedJobs, Health, NewApiKey, Retried, Usage, UserSummary
from factkeep.server.api.inputs import AppMemory, Input, NoQuery, OneSpace, Page, Who


async def _operator_only(caller: Who) -> None:
    caller.require_operator()


router = APIRouter(prefix="/operator", tags=["operator"], dependencies=[Depends(_operator_only)])


class UserListQuery(Page):
    find: str = ""


class FailedJobsQuery(Page):
    user_id: str | None = None


class OneUser(Input):
    user_id: str


class KeyRequest(OneUser):
    name: str | None = None


class RetryRequest(Input):
    user_id: str | None = None
    space: str | None = None
    wait: bool = True


class Publication(OneSpace, OneUser):
    pass


@router.get("/users")
def list_users(memory: AppMemory, query: Annotated[UserListQuery, Query()]) -> list[UserSummary]:
    """A page of the users whose id contains `find`."""
    return memory.operator.users(**dict(query))


@router.post("/looks", status_code=204)
def record_look(memory: AppMemory, _: NoQuery, body: OneUser) -> None:
    """Notes in a user's audit trail that an operator has opened their memory."""
    memory.operator.record_look(user_id=body.user_id)


@router.get("/failed-jobs")
def failed_jobs(memory: AppMemory, query: Annotated[FailedJobsQuery, Query()]) -> list[FailedJobs]:
    """A page of the failed jobs, one row for each user and kind."""
    return memory.operator.failed_jobs(**dict(query))


@router.post("/failed-jobs/retry")
def retry_failed_jobs(memory: AppMemory, _: NoQuery, body: RetryRequest) -> Retried:
    """Retries the failed jobs of a user, of a space or, with `{}`, of all."""
    return memory.operator.retry(**dict(body))


@router.get("/costs")
def costs(memory: AppMemory, page: Annotated[Page, Query()]) -> list[Usage]:
    """A page of the model calls and tokens spent for each user, most tokens first."""
    return memory.operator.costs(**dict(page))


@router.get("/health")
def health(memory: AppMemory, _: NoQuery) -> Health:
    """Checks the ledger, the embedder, the vector store and the queue."""
    return memory.operator.health()


@router.post("/keys")
def create_key(memory: AppMemory, _: NoQuery, body: KeyRequest) -> NewApiKey:
    """Makes a key for one user. This is the only time that it is shown."""
    return memory.operator.keys.create(**dict(body))


@router.get("/keys")
def list_keys(memory: AppMemory, query: Annotated[OneUser, Query()]) -> list[ApiKey]:
    """A user's stored keys, without their secrets."""
    return memory.operator.keys.list(user_id=query.user_id)


@router.delete("/keys/{id}", status_code=204)
def revoke_key(memory: AppMemory, _: NoQuery, id: str) -> None:
    """Ends a key."""
    memory.operator.keys.revoke(id)


@router.get("/spaces")
def public_spaces(memory: AppMemory, _: NoQuery) -> list[str]:
    """The spaces that every user can read."""
    return memory.operator.spaces.list()


@router.post("/spaces", status_code=204)
def publish_space(memory: AppMemory, _: NoQuery, body: Publication) -> None:
    """Lets every user read a space. `user_id` is its admin, and the space is created if need be."""
    memory.operator.spaces.publish(**dict(body))


@router.delete("/spaces", status_code=204)
def unpublish_space(memory: AppMemory, query: Annotated[OneSpace, Query()]) -> None:
    """Leaves a public space to its members."""
    memory.operator.spaces.unpublish(query.space)
