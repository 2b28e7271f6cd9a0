"""What a run carries: who is talking, from its config and context, and what memory adds to its state."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware.types import AgentState, OmitFromInput, PrivateStateAttr
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.runtime import Runtime

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.run_scope import given_value, named_scope
from factkeep.domain.scope import Scope
from factkeep.graph.delegation import Caller, CallerChannel, turn_resumed
from factkeep.memory import Memory
from factkeep.paging.pager import Paging
from factkeep.stores.checkpointers.pages import Pages


class MemoryState(AgentState[Any]):
    memory_ids: NotRequired[Annotated[list[str], OmitFromInput]]
    """The hits that were recalled for the latest turn, best first."""
    memory_scope: NotRequired[Annotated[dict[str, str | None], PrivateStateAttr]]
    """Whose turn it is, for a run that resumes without its context."""
    memory_seen: NotRequired[Annotated[str | None, PrivateStateAttr]]
    """The id of the last message that memory has dealt with."""
    memory_unsaved: NotRequired[Annotated[list[str] | None, PrivateStateAttr]]
    """The ids of the turn's input, until it is saved and this becomes empty. None in a turn that saves nothing."""
    memory_left: NotRequired[Annotated[list[str], PrivateStateAttr]]
    """The ids of the messages on branches that the thread has left."""
    memory_checksums: NotRequired[Annotated[dict[str, int], PrivateStateAttr]]
    """Of the user's messages, as they were when they were saved or the last turn ended."""
    memory_options: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    """The turn's `private` and `space`, where the run gave them."""
    memory_tainted: NotRequired[Annotated[bool, PrivateStateAttr]]
    """Whether the model has read text in this thread that was neither the user's nor its own."""
    memory_briefs: NotRequired[Annotated[list[str], PrivateStateAttr]]
    """The ids of the messages that have the user's role, and that an agent or a node wrote."""
    memory_question: NotRequired[Annotated[str | None, PrivateStateAttr]]
    """For a sub-agent, the id of the user's latest message in the graph that called it."""
    memory_caller: NotRequired[Annotated[Caller, CallerChannel, PrivateStateAttr]]
    """Present if another graph started this run."""
    memory_paging: NotRequired[Annotated[Paging, PrivateStateAttr]]
    memory_ticket: NotRequired[Annotated[str, UntrackedValue, PrivateStateAttr]]
    """Names what this process holds for the turn. It is not saved, so a resumed run recalls afresh."""


SAVED_KEYS = tuple(
    key
    for key in MemoryState.__annotations__
    if key.startswith("memory_") and key not in ("memory_ticket", "memory_caller")
)
"""The keys of memory's that go into a checkpoint."""


def required_scope(configurable: Mapping[str, Any], context: object, default_user: str | None) -> Scope:
    if scope := named_scope(configurable, context, default_user):
        return scope
    raise InvalidInputError(
        'This run names no user, so it has no memory to use. Pass context={"user_id": "ana"}, or '
        'config={"configurable": {"thread_id": "t1", "user_id": "ana"}}.'
    )


def scope_and_options(
    memory: Memory, state: MemoryState, configurable: Mapping[str, Any], runtime: Runtime[Any], default_user: str | None
) -> tuple[Scope, dict[str, Any]]:
    """Those of a turn that begins. What the run leaves unsaid comes from the turn that it is part of, or repeats."""
    caller, context = state.get("memory_caller"), runtime.context
    named, options = named_scope(configurable, context), options_of(configurable, context)
    before: Mapping[str, Any] = caller["turn"] if caller else {}
    if not named and not before.get("memory_scope"):
        before = turn_resumed(caller, configurable, readable_saver(memory, configurable, runtime.server_info))
    saved = before.get("memory_scope")
    if not saved or (named and named.user_id != saved["user_id"]):
        return required_scope(configurable, context, default_user), options
    scope = required_scope(configurable, context, saved["user_id"])
    unsaid = {name: saved[name] for name in ("agent_id", "project_id") if getattr(scope, name) is None}
    return replace(scope, **unsaid), (before.get("memory_options") or {}) | options


def options_of(configurable: Mapping[str, Any], context: object) -> dict[str, Any]:
    """These have a prefix in a run, since an app's own context may well have a field called `space`."""
    values = {name: given_value(f"memory_{name}", configurable, context) for name in ("private", "space")}
    return {name: value for name, value in values.items() if value}


def thread_of(configurable: Mapping[str, Any]) -> str | None:
    """The thread's id as the checkpointer stores it."""
    thread_id = configurable.get("thread_id")
    return None if thread_id is None else str(thread_id)


def turn_scope(
    configurable: Mapping[str, Any], context: object, saved: Mapping[str, Any] | None, default_user: str | None = None
) -> Scope:
    """The scope of a turn under way. Whoever resumes it need not say again who they are."""
    named = named_scope(configurable, context)
    if saved and (named is None or named.user_id == saved["user_id"]):
        return Scope(**saved)
    return required_scope(configurable, context, default_user)


def pages_of(memory: Memory, configurable: Mapping[str, Any], server: object) -> Pages | None:
    """Where the run's evicted messages go: with its checkpoints, if it has any."""
    saver = readable_saver(memory, configurable, server)
    return Pages(saver, str(configurable["thread_id"])) if saver else None


def readable_saver(memory: Memory, configurable: Mapping[str, Any], server: object) -> BaseCheckpointSaver[Any] | None:
    """The checkpointer that has the run's thread, in a form that a worker thread can call."""
    saver: BaseCheckpointSaver[Any] | None = configurable.get(CONFIG_KEY_CHECKPOINTER)
    if not saver or thread_of(configurable) is None:
        return None
    # A server's saver is an adapter that only its event loop may call, and some others have async methods only.
    if server:
        return memory.checkpointer
    return None if type(saver).put is BaseCheckpointSaver.put else saver
