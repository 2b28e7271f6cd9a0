"""Who is talking, from a run's config and context. The model has no say in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langgraph_sdk.auth.types import StudioUser

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.scope import Scope

# With the underscores, savers do not copy it into a checkpoint's metadata.
CLAIM_KEY = "__factkeep_claim"


@dataclass(frozen=True, slots=True)
class Claim:
    """Says that the graph has made sure of the thread's owner. It travels in the config, and JSON cannot forge it."""

    memory: int
    scope: Scope | None
    thread_id: str | None
    rewinds: bool = field(default=False, compare=False)
    """The run names the checkpoint that it starts from. Nodes are not told that."""


def named_scope(configurable: Mapping[str, Any], context: object, default_user: str | None = None) -> Scope | None:
    """The scope that the run names, or None if it names no user. A login wins over what the client sent."""
    user_id = _login(configurable) or _given("user_id", configurable, context)
    if user_id is None and default_user is None:
        return None
    return Scope(
        default_user if user_id is None else user_id,  # type: ignore[arg-type]
        _given("agent_id", configurable, context),
        _given("project_id", configurable, context),
    )


def required_scope(configurable: Mapping[str, Any], context: object, default_user: str | None) -> Scope:
    if scope := named_scope(configurable, context, default_user):
        return scope
    raise InvalidInputError(
        'This run names no user, so it has no memory to use. Pass context={"user_id": "ana"}, or '
        'config={"configurable": {"thread_id": "t1", "user_id": "ana"}}.'
    )


def options_of(configurable: Mapping[str, Any], context: object) -> dict[str, Any]:
    """These have a prefix in a run, since an app's own context may well have a field called `space`."""
    return {name: value for name in ("private", "space") if (value := _given(f"memory_{name}", configurable, context))}


def thread_of(configurable: Mapping[str, Any]) -> str | None:
    """The thread's id as the checkpointer stores it."""
    thread_id = configurable.get("thread_id")
    return None if thread_id is None else str(thread_id)


def _login(configurable: Mapping[str, Any]) -> str | None:
    user = configurable.get("langgraph_auth_user")
    # A Studio user or a LangSmith key is the app's developer, who acts for its users. Taking that identity
    # would pool them all in one memory. The server may hand it over as an object or as a dict behind a proxy.
    if isinstance(user, StudioUser) or getattr(user, "kind", None) == "StudioUser":
        return None
    return getattr(user, "identity", None)


def _given(name: str, configurable: Mapping[str, Any], context: object) -> Any:
    in_context = context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)
    # Studio sends an empty string for a field that was cleared.
    given = (value for value in (in_context, configurable.get(name)) if value not in (None, ""))
    # An app's ids are often numbers or UUIDs.
    values = [str(value) if type(value) is int or isinstance(value, UUID) else value for value in given]
    if len(values) == 2 and values[0] != values[1]:
        raise InvalidInputError(f"The run's context and its configurable name a different {name}. Pass just one.")
    return values[0] if values else None
