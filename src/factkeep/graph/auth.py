"""Authorisation for LangGraph Server: the login is the user for threads, memory and the store."""

from asyncio import to_thread
from collections.abc import Callable
from typing import Any

from langgraph_sdk import Auth
from langgraph_sdk.auth.types import AuthContext, FilterType, StudioUser

from factkeep.domain.errors import NotFoundError
from factkeep.domain.scope import Scope
from factkeep.graph.store import facts_namespace
from factkeep.memory import Memory


def build_auth(memory: Memory, authenticate: Callable[..., Any]) -> Auth:
    """An `Auth` for `langgraph.json`. `authenticate` is your `@auth.authenticate` handler, which gives the identity.

    A user reaches only their own threads and crons, and the store under `facts_namespace(identity)`. They can
    read assistants but not change them. A developer signed in through Studio is not restricted.
    """
    auth = Auth()
    auth.authenticate(authenticate)

    @auth.on
    async def authorise(ctx: AuthContext, value: Any) -> FilterType | bool:
        if isinstance(ctx.user, StudioUser):
            return True
        user_id = ctx.user.identity
        if ctx.resource == "assistants":
            return ctx.action in ("read", "search")
        if ctx.resource == "store":
            return _confine(value, facts_namespace(user_id), listing=ctx.action in ("search", "list_namespaces"))
        if ctx.action in ("create", "create_run") and (thread_id := value.get("thread_id")):
            # The server knows only the threads that it made, while the checkpointer also has other programs'.
            try:
                await to_thread(memory.thread_registry.claim, Scope(user_id).user_id, str(thread_id))
            except NotFoundError:
                raise Auth.exceptions.HTTPException(404, "Thread not found") from None
        if ctx.action in ("create", "create_run", "update"):
            value.setdefault("metadata", {})["owner"] = user_id
        return {"owner": user_id}

    return auth


def _confine(request: dict[str, Any], own: tuple[str, str], *, listing: bool) -> bool:
    """Whether the request stays in the user's namespace, once a listing of everything is narrowed to it."""
    namespace = tuple(request.get("namespace") or ())
    if listing and namespace == own[: len(namespace)]:
        namespace = request["namespace"] = own
    return namespace[: len(own)] == own
