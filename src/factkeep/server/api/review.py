"""The review queue."""

from typing import Literal

from fastapi import APIRouter

from factkeep.domain.results import Fact, ReviewItem
from factkeep.server.api.inputs import AppMemory, Input, PlaceQuery, Time, User
from factkeep.server.api.outputs import response_model_for

router = APIRouter(tags=["review"])


class Approval(Input):
    text: str | None = None
    until: Time | Literal[False] = None


@router.get("/review", response_model=response_model_for(list[ReviewItem]))
def pending(memory: AppMemory, user: User, place: PlaceQuery) -> list[ReviewItem]:
    """What waits for the user's decision, oldest first."""
    return memory.review.pending(user_id=user, **dict(place))


@router.post("/review/{id}/approve", response_model=response_model_for(Fact))
def approve(memory: AppMemory, user: User, place: PlaceQuery, id: str, body: Approval | None = None) -> Fact:
    """Stores it as proposed or, with `text`, in those words. `until` sets its end date, and false removes it."""
    return memory.review.approve(id, user_id=user, **dict(place), **dict(body or {}))


@router.post("/review/{id}/reject", status_code=204)
def reject(memory: AppMemory, user: User, place: PlaceQuery, id: str) -> None:
    """Drops it, and it is not proposed again."""
    memory.review.reject(id, user_id=user, **dict(place))
