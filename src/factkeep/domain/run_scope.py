"""Which user a call to a graph names, and whether they may have its thread. Graphs and checkpointers both ask."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from langgraph_sdk.auth.types import StudioUser

from factkeep.domain.errors import InvalidInputError, NotFoundError
from factkeep.domain.scope import Scope


def refuse_other_user(state: Mapping[str, Any], configurable: Mapping[str, Any], context: object) -> None:
    """Raises `NotFoundError` if the state is that of one user's thread, and the call names another."""
    saved, thread_id = state.get("memory_scope"), configurable.get("thread_id")
    named = named_scope(configurable, context) if saved and thread_id is not None else None
    if saved and named and named.user_id != saved["user_id"]:
        raise NotFoundError("thread", str(thread_id))


def named_scope(configurable: Mapping[str, Any], context: object, default_user: str | None = None) -> Scope | None:
    """The scope that the run names, or None if it names no user. A login wins over what the client sent."""
    user_id = _login(configurable) or given_value("user_id", configurable, context)
    if user_id is None and default_user is None:
        return None
    return Scope(
        default_user if user_id is None else user_id,  # type: ignore[arg-type]
        given_value("agent_id", configurable, context),
        given_value("project_id", configurable, context),
    )


def _login(configurable: Mapping[str, Any]) -> str | None:
    user = configurable.get("langgraph_auth_user")
    # A Studio user or a LangSmith key is the app's developer, who acts for its users. Taking that identity
    # would pool them all in one memory. The server may hand it over as an object or as a dict behind a proxy.
    if isinstance(user, StudioUser) or getattr(user, "kind", None) == "StudioUser":
        return None
    return getattr(user, "identity", None)


def given_value(name: str, configurable: Mapping[str, Any], context: object) -> Any:
    """What the run's context or its configurable has under `name`, or None."""
    in_context = context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)
    # Studio sends an empty string for a field that was cleared.
    given = (value for value in (in_context, configurable.get(name)) if value not in (None, ""))
    # An app's ids are often numbers or UUIDs.
    values = [str(value) if type(value) is int or isinstance(value, UUID) else value for value in given]
    if len(values) == 2 and values[0] != values[1]:
        raise InvalidInputError(f"The run's context and its configurable name a different {name}. Pass just one.")
    return values[0] if values else None
