"""Deadlines for calls to outside services, whose clients may wait for ever or sleep through a `Retry-After`."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import TypeVar

from factkeep.domain.errors import FactkeepError

T = TypeVar("T")

# A failure faster than this does not open the breaker: retrying is cheap, and only that request may be at fault.
_QUICK_FAILURE_SECONDS = 0.25
# While a service is down, one trial call at a time checks whether it is back. The next may start a short pause after
# the last one ends, or after `_HUNG_SECONDS` if it hangs.
_RETRY_PAUSE_SECONDS = 1.0
_HUNG_SECONDS = 10.0
# The breaker closes by itself if no call has failed for this long.
_OUTAGE_SECONDS = 60.0


def in_background(call: Callable[[], T]) -> Future[T]:
    """Starts `call` on a daemon thread. Unlike a pool's thread, it cannot keep the process from exiting."""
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


def is_outage(error: BaseException | None) -> bool:
    """Whether the service seems to be down. If not, it refused the request or answered badly, and would again."""
    while isinstance(error, FactkeepError):
        error = error.__cause__
    if isinstance(status := getattr(error, "status_code", None), int):
        return status not in (400, 413, 422)
    return not isinstance(error, ValueError | TypeError | LookupError | AttributeError | AssertionError | None)


class CircuitBreaker:
    """After a service times out or fails slowly, stops waiting for it until it answers in time again."""

    def __init__(self) -> None:
        self._down_until = 0.0
        self._next_retry_at = 0.0

    @property
    def is_down(self) -> bool:
        return time.monotonic() < self._down_until

    def call(self, call: Callable[[], T], seconds: float) -> T:
        """The result of `call`, or `TimeoutError`: after `seconds`, or at once while the service is down."""
        if self.is_down and time.monotonic() < self._next_retry_at:
            raise TimeoutError("it has not answered since it last failed")
        return self.result(self.start(call, seconds), seconds)

    def start(self, call: Callable[[], T], seconds: float) -> Future[T]:
        """Starts the call even while the service is down. Its outcome updates the breaker's state."""
        started = time.monotonic()
        self._next_retry_at = started + _HUNG_SECONDS

        def observed() -> T:
            try:
                result = call()
            except Exception:
                if time.monotonic() - started > _QUICK_FAILURE_SECONDS:
                    self._mark_down()
                raise
            finally:
                self._next_retry_at = time.monotonic() + _RETRY_PAUSE_SECONDS
            if time.monotonic() - started < seconds:
                self._down_until = 0.0
            return result

        return in_background(observed)

    def result(self, future: Future[T], seconds: float) -> T:
        """Waits up to `seconds` for a started call, or not at all while the service is down. Raises `TimeoutError`."""
        if not future.done() and (self.is_down or not wait([future], seconds).done):
            self._mark_down()
            raise TimeoutError(f"no answer in {seconds:g} seconds")
        return future.result()

    def _mark_down(self) -> None:
        self._down_until = time.monotonic() + _OUTAGE_SECONDS
