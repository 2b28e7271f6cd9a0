"""Lets a `Memory` that was made before a fork work after it, as under Celery or `gunicorn --preload`.

A child process gets its parent's locks, connections and open files, but none of its other threads. So a fork first
waits for the work that it must not interrupt, and then each object closes or replaces what cannot be shared.
"""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import ref

_FORK_WAITS_SECONDS = 10.0
# New work is held back only briefly, because it may have a lock that the work under way is waiting for.
_WORK_WAITS_SECONDS = 0.2


class ForkGuard:
    """A kind of work that a fork waits for. Any number of threads may be doing it at once."""

    def __init__(self) -> None:
        self.interrupted = False
        """Whether this process was forked in the middle of such work."""
        self._start()

    def _start(self) -> None:
        self.fork_is_waiting = False
        self._changed = threading.Condition()
        self._working: Counter[int] = Counter()

    @contextmanager
    def working(self) -> Iterator[None]:
        thread, changed, working = threading.get_ident(), self._changed, self._working
        with changed:
            if self.fork_is_waiting and thread not in working:
                changed.wait_for(lambda: not self.fork_is_waiting, _WORK_WAITS_SECONDS)
            working[thread] += 1
        try:
            yield
        finally:
            with changed:
                working[thread] -= 1
                if not working[thread]:
                    del working[thread]
                    changed.notify_all()

    def pause(self) -> None:
        """Waits for other threads to finish, and keeps them from starting again until `resume`."""
        self._changed.acquire()
        self.fork_is_waiting = True
        self._changed.wait_for(lambda: self._working.keys() <= {threading.get_ident()}, _FORK_WAITS_SECONDS)

    def resume(self) -> None:
        self.fork_is_waiting = False
        self._changed.notify_all()
        self._changed.release()

    def resume_in_child(self) -> None:
        self.interrupted |= bool(self._working)
        self._start()


BACKGROUND_WORK = ForkGuard()
"""Jobs and indexing. They import libraries, and a child would wait for ever on an import that was under way."""
OPEN_FILES = ForkGuard()
"""Use of SQLite or of an index. SQLite would believe that the child holds the file locks of its parent."""

# `WeakMethod` is not used, because its clean-up prints errors as the program exits.
_Methods = dict[int, tuple[ref[Any], Callable[[Any], None]]]
_before: _Methods = {}
_after: _Methods = {}
_forking = threading.Lock()
_registered = threading.Lock()


def before_fork(method: Callable[[], None]) -> None:
    """Calls the method before each fork, while guarded work is paused, for as long as its object lives."""
    _register(_before, method)


def after_fork(method: Callable[[], None]) -> None:
    """Calls the method in each child process, before any other thread runs, for as long as its object lives."""
    _register(_after, method)


def _register(methods: _Methods, method: Any) -> None:
    owner = ref(method.__self__, lambda dead: methods.pop(id(dead), None))
    methods[id(owner)] = (owner, method.__func__)
    # The latest hook runs first. Ours must run before those of logging and filelock, which the work under way needs.
    if hasattr(os, "register_at_fork") and _registered.acquire(blocking=False):
        os.register_at_fork(before=_prepare, after_in_parent=_resume, after_in_child=_resume_in_child)


def _prepare() -> None:
    _forking.acquire()
    BACKGROUND_WORK.pause()
    OPEN_FILES.pause()
    _call(_before)


def _resume() -> None:
    _forking.release()
    BACKGROUND_WORK.resume()
    OPEN_FILES.resume()


def _resume_in_child() -> None:
    _forking.release()
    BACKGROUND_WORK.resume_in_child()
    OPEN_FILES.resume_in_child()
    _call(_after)


def _call(methods: _Methods) -> None:
    for owner, function in methods.copy().values():
        if (alive := owner()) is not None:
            function(alive)
