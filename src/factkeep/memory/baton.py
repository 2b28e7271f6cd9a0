"""Has concurrent turns do memory's part one at a time, which finishes them sooner than all at once.

With SQLite and the local embedder, that part is many short calls that each let go of the interpreter. Threads that
run together hand it back and forth at every one.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A step that takes longer is waiting for something, such as another process, and nobody should wait behind it.
_PATIENCE_SECONDS = 0.025


class Baton:
    """It protects nothing, so going ahead without it is always safe."""

    def __init__(self, *, wanted: bool) -> None:
        self._patience = _PATIENCE_SECONDS if wanted else 0
        self._lock = threading.Lock()
        self._taken_at = 0.0

    @contextmanager
    def held(self) -> Iterator[None]:
        taken = self._lock.acquire(blocking=False)
        while not taken and (left := self._taken_at + self._patience - time.monotonic()) > 0:
            taken = self._lock.acquire(timeout=left)
        if taken:
            self._taken_at = time.monotonic()
        try:
            yield
        finally:
            if taken:
                self._lock.release()
