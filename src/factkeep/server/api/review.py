"""The review queue."""

from fastapi import APIRouter

from factkeep.domain.results import Fact, ReviewItem
from factkeep.server.api.inputs import InPlace, Input, Served, User
from factkeep.server.api.outputs import named

router = APIRouter(tags=["review"])


class Approval(Input):
    text: str | None = None


@router.get("/review", response_model=named(list[ReviewItem]))
def pending(memory: Served, user: User, place: InPlace) -> list[ReviewItem]:
    """What waits for the user's decision, oldest first."""
    return memory.review.pending(user_id=user, **dict(place))


@router.post("/review/{id}/approve", response_model=named(Fact))
def approve(memory: Served, user: User, place: InPlace, id: str, body: Approval | None = None) -> Fact:
    """Stores it as proposed or, with `text`, in those words."""
    return memory.review.approve(id, user_id=user, text=body.text if body else None, **dict(place))


@router.post("/review/{id}/reject", status_code=204)
def reject(memory: Served, user: User, place: InPlace, id: str) -> None:
    """Drops it, and it is not proposed again."""
    memory.review.reject(id, user_id=user, **dict(place))
