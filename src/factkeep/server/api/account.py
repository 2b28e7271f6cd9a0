"""The routes for a user's account: consent, jobs, threads and export."""

from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from factkeep.domain.errors import NotFoundError
from factkeep.domain.items import Access, Consent
from factkeep.domain.results import Status
from factkeep.interchange import export_to
from factkeep.server.api.inputs import AppMemory, Input, NoQuery, User, UserHeader, Who

router = APIRouter(tags=["account"])


@dataclass(frozen=True)
class Account:
    user_id: str | None
    consent: Consent | None
    spaces: dict[str, Access]
    operator: bool


class Policy(Input):
    policy: Consent


class ExportQuery(Input):
    format: Literal["jsonl", "markdown"] = "jsonl"


@router.get("/me")
def me(memory: AppMemory, caller: Who, _: NoQuery, __: UserHeader = None) -> Account:
    """Whom the request acts for. `operator` means that the key is a service key, which need name nobody here."""
    if (user := caller.user_id) is None:
        return Account(None, None, {}, caller.has_service_key)
    return Account(user, memory.consent.get(user_id=user), memory.spaces.joined(user_id=user), caller.has_service_key)


@router.put("/consent", status_code=204)
def set_consent(memory: AppMemory, user: User, _: NoQuery, body: Policy) -> None:
    """Sets how much is remembered from now on."""
    memory.consent.set(body.policy, user_id=user)


@router.get("/status")
def status(memory: AppMemory, user: User, _: NoQuery) -> Status:
    """Counts of what is stored, queued and failed, and the tokens spent."""
    return memory.status(user_id=user)


@router.post("/flush", status_code=204)
def flush(memory: AppMemory, user: User, _: NoQuery) -> None:
    """Runs the user's queued jobs now, failed ones too."""
    memory.flush(user_id=user)


@router.delete("/threads/{id:path}", status_code=204)
def delete_thread(memory: AppMemory, user: User, caller: Who, _: NoQuery, id: str) -> None:
    """Deletes a thread's transcript. Long-term memory keeps what it has saved."""
    # A thread with no recorded owner may be anyone's, so only the app can say that it is this user's.
    if not caller.has_service_key and id not in memory.threads.ids(user_id=user):
        raise NotFoundError("thread", id)
    memory.delete_thread(id, user_id=user)


@router.get("/export", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def export(memory: AppMemory, user: User, query: Annotated[ExportQuery, Query()]) -> Response:
    """All of the user's memory, as JSON Lines that import back or as Markdown."""
    # The export is built in memory, because a temporary file would put encrypted data on the disk as plain text.
    data = BytesIO()
    with TextIOWrapper(data, encoding="utf-8", newline="") as text:
        export_to(memory, text, user_id=user, format=query.format)
        text.flush()
        return Response(data.getvalue(), media_type="text/plain")
