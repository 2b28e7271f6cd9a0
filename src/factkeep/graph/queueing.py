"""Queues the turns of one thread. Two at once would start from the same checkpoint, and one would be dropped."""

import threading
import time
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from factkeep.domain.errors import ConflictError
from factkeep.domain.scope import Scope
from factkeep.memory import Memory
from factkeep.stores.checkpointers.turn_locks import Release

WAIT_SECONDS = 60
PAUSE_SECONDS = 0.02


class Slot:
    """A run's place in its thread's queue. Only a run that has a `saver` of its own has to wait."""

    def __init__(
        self, memory: Memory, scope: Scope | None, thread_id: str | None, saver: BaseCheckpointSaver[Any] | None
    ) -> None:
        self._turns, self._memory = memory.turns, memory
        self._scope, self._thread_id, self._saver = scope, thread_id, saver
        self._deadline = time.monotonic() + WAIT_SECONDS
        self._release: Release | None = None
        self._claimed = self._owned = False
        # A cancelled run may reach `leave` while `take` is still at work on another thread.
        self._mutex = threading.Lock()

    def take(self) -> bool:
        """Whether the run may start. If not, ask again after a pause. Another user's thread is refused."""
        with self._mutex:
            if (thread_id := self._thread_id) is None:
                return True
            # Only once: a claim made while waiting would undo an erasure of the turn that is running.
            if self._scope and not self._claimed:
                self._turns.claim(self._scope, thread_id, self._saver)
                self._claimed = True
            if not self._saver:
                return True
            self._release = self._memory.checkpointer.lock_thread(thread_id)
            self._owned = bool(self._release and (self._claimed or self._turns.is_claimed(thread_id)))
        if not self._release and time.monotonic() > self._deadline:
            raise ConflictError(
                f"Another turn has been running on the thread {thread_id!r} for over {WAIT_SECONDS} seconds, so "
                "this one was not started. Send it again when that one has ended, or its stream has been closed."
            )
        return bool(self._release)

    def leave(self) -> None:
        with self._mutex:
            thread_id, self._thread_id = self._thread_id, None
            try:
                # The user was erased during the turn, whose checkpoint has since brought the thread back.
                if thread_id and self._owned and not self._turns.is_claimed(thread_id):
                    self._turns.delete([thread_id])
            finally:
                if self._release:
                    self._release()
