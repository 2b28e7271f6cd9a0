"""The key's user: their consent, jobs, audit trail and export."""

from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from factkeep.domain.items import Access, Consent
from factkeep.domain.results import Event, Status
from factkeep.interchange import export_to
from factkeep.server.api.inputs import Input, Page, Served, Space, Unscoped, User

router = APIRouter(tags=["account"])


@dataclass(frozen=True)
class Account:
    user_id: str
    consent: Consent
    spaces: dict[str, Access]


class Policy(Input):
    policy: Consent


class Trail(Space, Page):
    pass


class Export(Input):
    format: Literal["jsonl", "markdown"] = "jsonl"


@router.get("/me")
def me(memory: Served, user: User, _: Unscoped) -> Account:
    """Whose key this is."""
    return Account(user, memory.consent.get(user_id=user), memory.spaces.joined(user_id=user))


@router.put("/consent", status_code=204)
def set_consent(memory: Served, user: User, _: Unscoped, body: Policy) -> None:
    """Sets how much is remembered from now on."""
    memory.consent.set(body.policy, user_id=user)


@router.get("/status")
def status(memory: Served, user: User, _: Unscoped) -> Status:
    """Counts of what is stored, queued and failed, and the tokens spent."""
    return memory.status(user_id=user)


@router.post("/flush", status_code=204)
def flush(memory: Served, user: User, _: Unscoped) -> None:
    """Runs the user's queued jobs now, failed ones too."""
    memory.flush(user_id=user)


@router.get("/audit")
def audit(memory: Served, user: User, query: Annotated[Trail, Query()]) -> list[Event]:
    """A page of the audit trail, newest first."""
    return memory.audit.trail(user_id=user, **dict(query))


@router.get("/replies")
def replies(memory: Served, user: User, page: Annotated[Page, Query()]) -> list[Event]:
    """A page of the assistant's replies, newest first, each with the ids of the memories that it `used`."""
    return memory.audit.replies(user_id=user, **dict(page))


@router.get("/export", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def export(memory: Served, user: User, query: Annotated[Export, Query()]) -> Response:
    """All of the user's memory, as JSON Lines that import back or as Markdown."""
    # Not a temporary file, which would leave encrypted memory on the disk in the clear.
    data = BytesIO()
    with TextIOWrapper(data, encoding="utf-8", newline="") as text:
        export_to(memory, text, user_id=user, format=query.format)
        text.flush()
        return Response(data.getvalue(), media_type="text/plain")
