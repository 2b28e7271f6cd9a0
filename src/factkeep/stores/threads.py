"""Who owns each thread, and the checkpointers that may hold it. LangGraph's own threads have no owner."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from factkeep.domain.inputs import checked_id
from factkeep.stores.ledger import accounts
from factkeep.stores.storage import Storage

if TYPE_CHECKING:
    from langgraph.checkpoint.base import BaseCheckpointSaver


class ThreadRegistry:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._savers: WeakSet[BaseCheckpointSaver[Any]] = WeakSet()

    def track(self, saver: BaseCheckpointSaver[Any]) -> None:
        """Registers a checkpointer, so that `erase` deletes a user's threads from it too."""
        self._savers.add(saver)

    def savers(self) -> list[BaseCheckpointSaver[Any]]:
        """Every checkpointer that may hold a thread, the memory's own first."""
        own = self._storage.checkpointer
        return [own, *(saver for saver in list(self._savers) if saver is not own)]

    def claim(self, user_id: str, thread_id: str | None, saver: BaseCheckpointSaver[Any] | None = None) -> None:
        """Assigns the thread to the user. Raises `NotFoundError` if the ledger or its checkpoints name another user."""
        if thread_id is not None:
            started_by = partial(_user_in, saver, checked_id(thread_id, "thread_id"))
            accounts.claim_thread(self._storage.ledger, user_id, thread_id, started_by=started_by)

    def owner_of(self, thread_id: str) -> str | None:
        """The user who has claimed the thread, if anyone has."""
        return accounts.thread_user(self._storage.ledger, thread_id)

    def owned_by(self, user_id: str) -> list[str]:
        return accounts.thread_ids(self._storage.ledger, user_id)

    def users_in_checkpoints(self, thread_id: str) -> set[str]:
        """The users named in the thread's latest checkpoints, for a thread that nobody has claimed."""
        return {user_id for saver in self.savers() if (user_id := _user_in(saver, thread_id))}

    def is_saved(self, thread_id: str) -> bool:
        return any(saver.get_tuple({"configurable": {"thread_id": thread_id}}) for saver in self.savers())

    def delete(self, thread_ids: Collection[str]) -> None:
        """Deletes the threads' checkpoints."""
        for saver in self.savers() if thread_ids else ():
            if delete_all := getattr(saver, "delete_threads", None):
                delete_all(thread_ids)
            else:
                for thread_id in thread_ids:
                    saver.delete_thread(thread_id)


def _user_in(saver: BaseCheckpointSaver[Any] | None, thread_id: str) -> str | None:
    """The user named in a thread's latest checkpoint. LangGraph copies `configurable` into its metadata."""
    saved = None
    # Async-only savers raise `NotImplementedError` here.
    with suppress(NotImplementedError):
        saved = saver.get_tuple({"configurable": {"thread_id": thread_id}}) if saver else None
    if not saved:
        return None
    user_id = (saved.checkpoint["channel_values"].get("memory_scope") or saved.metadata).get("user_id")
    return None if user_id is None else str(user_id)
