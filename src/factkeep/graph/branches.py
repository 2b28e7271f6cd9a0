"""Notices when a thread's history has been changed: by a fork from an earlier checkpoint, or by an edit in place."""

from collections.abc import Mapping, Sequence
from typing import Any
from zlib import crc32

from langchain_core.messages import AnyMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from factkeep.domain.scope import Scope
from factkeep.facts.speech import is_from_user, thread_drafts
from factkeep.graph.claim import claim_of
from factkeep.graph.run import MemoryState
from factkeep.langgraph_internals import CONFIG_KEY_REPLAY_STATE
from factkeep.stores.ledger.reader import Reader

_CHECKPOINTS_READ = 32


def checksums(messages: Sequence[AnyMessage]) -> dict[str, int]:
    """By id, for the user's messages. The state keeps them, to tell at the next turn which were edited."""
    # `text` is many times slower than `content`, and this runs over the whole thread in every turn.
    texts = {m.id: m.content if isinstance(m.content, str) else m.text for m in messages if m.id and is_from_user(m)}
    return {id: crc32(text.encode(errors="replace")) for id, text in texts.items()}


def edited_ids(state: MemoryState) -> list[str]:
    before = state.get("memory_checksums", {})
    return [id for id, checksum in checksums(state["messages"]).items() if before.get(id, checksum) != checksum]


def abandoned_ids(
    reader: Reader,
    state: MemoryState,
    scope: Scope,
    thread_id: str | None,
    configurable: Mapping[str, Any],
    *,
    can_look: bool,
) -> list[str]:
    """The ids of the messages on branches that the thread has left, which stay out of this branch's prompts.

    `can_look` is whether the checkpointer may be read. A server's may be called only from its event loop.
    """
    if thread_id is None:
        return []
    claim, abandoned = claim_of(configurable), state.get("memory_left", [])
    if caller := state.get("memory_caller"):
        abandoned = sorted({*abandoned, *(caller["turn"].get("memory_left") or ())})
    names_checkpoint = (claim is not None and claim.rewinds) or configurable.get(CONFIG_KEY_REPLAY_STATE)
    if not names_checkpoint and not (can_look and _has_forked(reader, state, thread_id, configurable)):
        return abandoned
    known = reader.known(thread_drafts(scope, thread_id, state["messages"]))
    later = reader.thread(thread_id, since=max((one.key for one in known if one), default=0) + 1, limit=None)
    return sorted({*abandoned, *(message.source_id for message in later)})


def _has_forked(reader: Reader, state: MemoryState, thread_id: str, configurable: Mapping[str, Any]) -> bool:
    """Whether the user's last saved message is in a checkpoint that went on from where this state stands.

    It may also be missing from the state because the app has trimmed it, or has saved it with `Memory.add`.
    """
    saver, nested = configurable.get(CONFIG_KEY_CHECKPOINTER), "|" in configurable.get("checkpoint_ns", "")
    # Some checkpointers have async methods only.
    if nested or not isinstance(saver, BaseCheckpointSaver) or type(saver).list is BaseCheckpointSaver.list:
        return False
    last = reader.last_user_message(thread_id)
    if last is None or last.source_id in {*state.get("memory_left", ()), *(m.id for m in state["messages"])}:
        return False
    seen = state.get("memory_seen")
    for saved in list(
        saver.list({"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}, limit=_CHECKPOINTS_READ)
    ):
        messages = saved.checkpoint["channel_values"].get("messages")
        ids = [getattr(message, "id", None) for message in messages] if isinstance(messages, list) else []
        if last.source_id in ids:
            return seen is None or seen in ids[: ids.index(last.source_id)]
    return False
