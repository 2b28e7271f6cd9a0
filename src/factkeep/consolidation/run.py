"""One run, over one user or many: what it may still spend on the model, and what it has done."""

from collections.abc import Callable
from dataclasses import dataclass, field

from factkeep.consolidation.report import Consolidation, Tidied
from factkeep.domain.errors import ExtractionError

# One failure may be that prompt's. This many in a row are the model's.
_MOST_FAILURES = 3


@dataclass
class Run:
    max_tokens: int
    dry_run: bool = False
    stopping: Callable[[], bool] = lambda: False
    changes: list[Tidied] = field(default_factory=list)
    calls: int = 0
    tokens: int = 0
    refused: int = 0
    failure: ExtractionError | None = None
    """The first."""
    failures_in_a_row: int = 0
    _capped: bool = False
    _spent: bool = False

    @property
    def may_ask(self) -> bool:
        return not (self._spent or self.failures_in_a_row >= _MOST_FAILURES or self.stopping())

    def affords(self, estimate: int) -> bool:
        if self.tokens + estimate <= self.max_tokens:
            return True
        self._capped = True
        # Work that no run could afford must not hold up the work behind it.
        self._spent = estimate <= self.max_tokens or not self.max_tokens
        return False

    def report(self) -> Consolidation:
        """Raises if the model failed along the way."""
        if self.failure:
            raise ExtractionError(
                f"Consolidation was left unfinished. {self.failure}\n"
                "Nothing is lost, and the next run goes on from here."
            ) from self.failure
        return Consolidation(tuple(self.changes), self.dry_run, self.calls, self.tokens, self.refused, not self._capped)
