"""What a turn that is under way may ask of its run, from a node or from a tool."""

from collections.abc import Mapping
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from factkeep.domain.scope import Scope
from factkeep.memory import Memory
from factkeep.nodes.caller import named_scope, required_scope, thread_of
from factkeep.stores.checkpointers.pages import Pages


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
    saver, thread_id = configurable.get(CONFIG_KEY_CHECKPOINTER), thread_of(configurable)
    if not saver or thread_id is None:
        return None
    # A server's saver is an adapter that only its event loop may call, and some others have async methods only.
    if server:
        return Pages(memory.checkpointer, thread_id)
    return None if type(saver).put is BaseCheckpointSaver.put else Pages(saver, thread_id)
