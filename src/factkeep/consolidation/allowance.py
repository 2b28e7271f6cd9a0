"""What one run may still spend on the model."""

from collections.abc import Callable
from typing import TypeVar

from factkeep.domain.errors import ExtractionError
from factkeep.domain.proposals import Extraction

T = TypeVar("T")

# One failure may be that prompt's. This many are the model's.
_MOST_FAILURES = 3


class Allowance:
    def __init__(self, max_tokens: int, stopping: Callable[[], bool]) -> None:
        self._max_tokens = max_tokens
        self._stopping = stopping
        self._spent = False
        self.calls = 0
        self.tokens = 0
        self.capped = False
        self.failures: list[ExtractionError] = []

    @property
    def open(self) -> bool:
        return not (self._spent or len(self.failures) >= _MOST_FAILURES or self._stopping())

    def attempt(self, estimate: int, call: Callable[[], T]) -> T | None:
        """The call's result, or None if it is expected to pass the cap or it fails."""
        if self.tokens + estimate > self._max_tokens:
            self.capped = True
            # Work that no run could afford must not hold up the work behind it.
            self._spent = estimate <= self._max_tokens or not self._max_tokens
            return None
        try:
            return call()
        except ExtractionError as error:
            self.failures.append(error)
            return None

    def charge(self, spent: Extraction) -> None:
        self.calls += spent.calls
        self.tokens += spent.input_tokens + spent.output_tokens
