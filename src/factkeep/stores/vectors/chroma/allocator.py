"""Has the memory of an unloaded graph go back to the system.

glibc keeps freed blocks of up to 32 MB for the thread that made them, and each Chroma client has new threads. Left
alone, a process that loads one graph at a time ends up holding room for a dozen.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# glibc starts at the first and raises it, as large blocks are freed, up to the second.
_LOWEST, _HIGHEST = 128 << 10, 32 << 20


@contextmanager
def returning_memory() -> Iterator[None]:
    """Large blocks made meanwhile are mapped apart from the heap. An allocator that the user has tuned is left be."""
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) and name != "MALLOC_ARENA_MAX" for name in os.environ)
    if tuned or platform.libc_ver()[0] != "glibc":
        yield
        return
    glibc = ctypes.CDLL(None)
    glibc.mallopt(_M_MMAP_THRESHOLD, _LOWEST)
    try:
        yield
    finally:
        # Setting a threshold ends glibc's own adjustment, so this is where that would have ended up.
        glibc.mallopt(_M_MMAP_THRESHOLD, _HIGHEST)
        glibc.mallopt(_M_TRIM_THRESHOLD, 2 * _HIGHEST)
        glibc.malloc_trim(0)
