"""The routes for the audit trail, and for why the assistant said something."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from factkeep.domain.explanations import Explanation
from factkeep.domain.results import Event
from factkeep.server.api.inputs import AppMemory, Input, Page, Space, User

router = APIRouter(tags=["audit"])


class EventPage(Page):
    before: int | None = Field(default=None, ge=0, description="The `position` of the previous page's last event.")


class AuditQuery(Space, EventPage):
    pass


class ReplyQuery(Input):
    thread_id: str | None = Field(default=None, description="With it, `id` may be the message's own id in the thread.")


@router.get("/audit")
def audit(memory: AppMemory, user: User, query: Annotated[AuditQuery, Query()]) -> list[Event]:
    """A page of the audit trail, newest first."""
    return memory.audit.trail(user_id=user, **dict(query))


@router.get("/replies")
def replies(memory: AppMemory, user: User, page: Annotated[EventPage, Query()]) -> list[Event]:
    """A page of the assistant's replies, newest first, each with the message that it answered."""
    return memory.audit.replies(user_id=user, **dict(page))


@router.get("/replies/{id}")
def explain(memory: AppMemory, user: User, query: Annotated[ReplyQuery, Query()], id: str) -> Explanation:
    """A reply, the message that it answered, and all that memory gave the model for it, as it was then."""
    return memory.audit.explain(id, user_id=user, **dict(query))
