"""One turn at a time on a thread, across processes. A lock dies with its process, and any thread may release it."""

from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path
from typing import TypeAlias

from filelock import FileLock, Timeout

Release: TypeAlias = Callable[[], None]


def lock_key(thread_id: str) -> int:
    return int.from_bytes(blake2b(thread_id.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)


def lock_file(folder: Path, thread_id: str) -> Release | None:
    """Takes the thread's lock if it is free."""
    # The number of files is bounded. Threads that share one only wait for each other.
    lock = FileLock(folder / f"turn-{lock_key(thread_id) % 2**16:04x}", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock.release
