"""Deadlines for calls to outside services, whose clients may wait for ever or sleep through a `Retry-After`."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")

# A service that fails faster than this costs a reply nothing to try again, and the fault may be one request's.
_QUICK_FAILURE_SECONDS = 0.25
# While a service is down, one call at a time finds out whether it is back. A call that hangs is not waited for.
_PAUSE_SECONDS = 1.0
_HUNG_SECONDS = 10.0
# An outage that no call has confirmed for this long is taken to be over.
_OUTAGE_SECONDS = 60.0


def in_background(call: Callable[[], T]) -> Future[T]:
    """Starts `call` on a thread that cannot keep the process from exiting, as a pool's would."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:  # noqa: BLE001 - Whoever waits for the result gets it.
            future.set_exception(error)

    try:
        threading.Thread(target=copy_context().run, args=[run], name="factkeep-call", daemon=True).start()
    except RuntimeError:  # Python 3.12 starts no thread once the program is exiting.
        run()
    return future


def result_within(future: Future[T], seconds: float) -> T:
    """Raises `TimeoutError` if the call takes longer. The call itself goes on."""
    if not wait([future], seconds).done:
        raise TimeoutError(f"no answer in {seconds:g} seconds")
    return future.result()


class CircuitBreaker:
    """Keeps replies from waiting for a service that was slow to fail or to answer, until it answers in time again."""

    def __init__(self) -> None:
        self._down_until = 0.0
        self._next_trial = 0.0

    @property
    def is_down(self) -> bool:
        return time.monotonic() < self._down_until

    def call(self, call: Callable[[], T], seconds: float) -> T:
        """The result of `call`, or `TimeoutError`: after `seconds`, or at once while the service is down."""
        if self.is_down and time.monotonic() < self._next_trial:
            raise TimeoutError("it has not answered since it last failed")
        return self.result(self.start(call, seconds), seconds)

    def start(self, call: Callable[[], T], seconds: float) -> Future[T]:
        """Starts the call even while the service is down, and learns from how it ends."""
        started = time.monotonic()
        self._next_trial = started + _HUNG_SECONDS

        def observed() -> T:
            try:
                result = call()
            except Exception:
                if time.monotonic() - started > _QUICK_FAILURE_SECONDS:
                    self._mark_down()
                raise
            finally:
                self._next_trial = time.monotonic() + _PAUSE_SECONDS
            if time.monotonic() - started < seconds:
                self._down_until = 0.0
            return result

        return in_background(observed)

    def result(self, future: Future[T], seconds: float) -> T:
        """What a started call gives within `seconds`. While the service is down, it is not waited for."""
        if not future.done() and (self.is_down or not wait([future], seconds).done):
            self._mark_down()
            raise TimeoutError(f"no answer in {seconds:g} seconds")
        return future.result()

    def _mark_down(self) -> None:
        self._down_until = time.monotonic() + _OUTAGE_SECONDS
