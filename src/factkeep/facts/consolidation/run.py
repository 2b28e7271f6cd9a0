"""One consolidation run: what it may spend, what it has done, and its view of one user's facts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from factkeep.domain.consolidation import Action, Consolidation, ConsolidationChange
from factkeep.domain.errors import ExtractionError
from factkeep.domain.items import Item, Version
from factkeep.domain.proposals import Extraction
from factkeep.domain.scope import GENERAL
from factkeep.facts.consolidation.writes import is_protected
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.storage import Storage

# One failure may be that prompt's. This many in a row are the model's.
_MOST_FAILURES = 3

_T = TypeVar("_T")


@dataclass
class Run:
    max_tokens: int
    dry_run: bool = False
    stopping: Callable[[], bool] = lambda: False
    changes: list[ConsolidationChange] = field(default_factory=list)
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


class _DryRunError(Exception):
    """Undoes a transaction."""


class ConsolidationContext:
    """A dry run does all that a real one does, and undoes each transaction."""

    def __init__(self, run: Run, storage: Storage, user_id: str) -> None:
        self.run = run
        self.storage = storage
        self.ledger = storage.ledger
        self.user_id = user_id
        self._gone: set[int] = set()
        self._facts: list[Version] = []
        self._read_at: int | None = None
        with self.ledger.read(user_id) as reader:
            self.owner = reader.owner

    def facts(self) -> list[Version]:
        """The facts that are true, not archived, and not due to end."""
        with self.ledger.read(self.user_id) as reader:
            if reader.owner.version != self._read_at:
                self._facts, self._read_at = reader.facts(GENERAL, reader.owner.now), reader.owner.version
        return list(filter(self._stands, self._facts))

    def readable(self) -> list[Version]:
        """The facts that a model may work on. An import promises that none is paid to read it unasked."""
        return [fact for fact in self.facts() if not (is_protected(fact) or "imported_from" in fact.metadata)]

    def current(self, facts: Sequence[Version]) -> list[Version]:
        """Those of the facts that still stand, read afresh."""
        with self.ledger.read(self.user_id) as reader:
            found = reader.items([fact.key for fact in facts]) if reader.owner.key == self.owner.key else {}
        return [item for item in found.values() if isinstance(item, Version) and self._stands(item)]

    @contextmanager
    def writing(
        self, read: Sequence[Item] = (), embedded: Mapping[str, bytes] | None = None
    ) -> Iterator[Transaction | None]:
        """A transaction, or None if the user was erased or something in `read` has changed or gone since."""
        with suppress(_DryRunError), self.ledger.write(self.user_id, embedded, create=False) as tx:
            before = {item.key: item for item in read}
            yield tx if tx.owner.key == self.owner.key and tx.items(list(before)) == before else None
            if self.run.dry_run:
                raise _DryRunError

    def ask(self, estimate: int, call: Callable[[], _T]) -> _T | None:
        """What a call to the model gives, for the caller to `count`. None if it would pass the cap, or it fails."""
        if not self.run.affords(estimate):
            return None
        try:
            answer = call()
        except ExtractionError as error:
            self.run.failure = self.run.failure or error
            self.run.failures_in_a_row += 1
            self.count(error.spent or Extraction(), refused=0)
            return None
        self.run.failures_in_a_row = 0
        return answer

    def count(self, spent: Extraction, refused: int) -> None:
        """Adds to the run's totals and the user's."""
        self.run.calls += spent.calls
        self.run.tokens += spent.input_tokens + spent.output_tokens
        self.run.refused += spent.malformed + refused
        with self.writing() as tx:
            if tx:
                tx.record_usage(spent, refused)

    def note(self, action: Action, before: Sequence[Version], after: Sequence[Version] = ()) -> None:
        texts = (tuple(fact.text for fact in facts) for facts in (before, after))
        self.run.changes.append(ConsolidationChange(self.user_id, action, *texts))
        if action not in ("summarised", "disputed"):
            self._gone.update(fact.key for fact in before)

    @contextmanager
    def progress(self, name: str) -> Iterator[set[int]]:
        """The keys of the versions that a step has been through, kept from run to run."""
        with self.ledger.read(self.user_id) as reader:
            before = set(reader.bookmark(name) or ())
        done = set(before)
        try:
            yield done
        finally:
            if done != before:
                with self.writing() as tx:
                    if tx:
                        tx.set_bookmark(name, sorted(done))

    def _stands(self, fact: Version) -> bool:
        return not (fact.archived or fact.until or fact.key in self._gone)
