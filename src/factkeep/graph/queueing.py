"""Queues the turns of one thread. Two at once would start from the same checkpoint, and one would be dropped."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from factkeep.domain.errors import ConflictError
from factkeep.memory import Memory
from factkeep.stores.checkpointers.turn_locks import Release

WAIT_SECONDS = 60
_PAUSE_SECONDS = 0.02


@contextmanager
def one_at_a_time(memory: Memory, thread_id: str | None) -> Iterator[None]:
    turn = _Turn(memory, thread_id)
    try:
        while not turn.begin():
            time.sleep(_PAUSE_SECONDS)
        yield
    finally:
        turn.end()


@asynccontextmanager
async def aone_at_a_time(memory: Memory, thread_id: str | None) -> AsyncIterator[None]:
    turn = _Turn(memory, thread_id)
    try:
        while not await asyncio.to_thread(turn.begin):  # noqa: ASYNC110 - Another process may hold the lock.
            await asyncio.sleep(_PAUSE_SECONDS)
        yield
    finally:
        await asyncio.shield(asyncio.to_thread(turn.end))


class _Turn:
    def __init__(self, memory: Memory, thread_id: str | None) -> None:
        self._memory = memory
        self._thread_id = thread_id
        self._deadline = time.monotonic() + WAIT_SECONDS
        self._release: Release | None = None
        self._owned = False
        # A cancelled run may reach `end` while `begin` is still at work on another thread.
        self._mutex = threading.Lock()

    def begin(self) -> bool:
        with self._mutex:
            if self._thread_id is None:
                return True
            self._release = self._memory.checkpointer.lock_thread(self._thread_id)
            self._owned = bool(self._release) and self._memory.turns.is_claimed(self._thread_id)
        if not self._release and time.monotonic() > self._deadline:
            raise ConflictError(
                f"Another turn has been running on the thread {self._thread_id!r} for over {WAIT_SECONDS} seconds, so "
                "this one was not started. Send it again when that one has ended, or its stream has been closed."
            )
        return bool(self._release)

    def end(self) -> None:
        with self._mutex:
            thread_id, self._thread_id = self._thread_id, None
            try:
                # The user was erased during the turn, whose checkpoint has since brought the thread back.
                if thread_id and self._owned and not self._memory.turns.is_claimed(thread_id):
                    self._memory.turns.delete([thread_id])
            finally:
                if self._release:
                    self._release()
