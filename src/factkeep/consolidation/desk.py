"""One user's part in a run: their facts as they stand, and the one way that a step changes them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from factkeep.consolidation.report import Action, Tidied
from factkeep.domain.items import Item, Version
from factkeep.domain.proposals import Extraction
from factkeep.domain.scope import GENERAL
from factkeep.gate import Gate
from factkeep.gate.consolidating import is_protected
from factkeep.models.embedder import Embedder
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.transaction import Transaction


class _DryRunError(Exception):
    """Undoes a transaction."""


class Desk:
    """A dry run does all that a real one does, and undoes each transaction."""

    def __init__(self, ledger: Ledger, gate: Gate, embedder: Embedder, user_id: str, *, dry_run: bool) -> None:
        self.ledger = ledger
        self.gate = gate
        self.embedder = embedder
        self.user_id = user_id
        self.changes: list[Tidied] = []
        self.refused = 0
        self._dry_run = dry_run
        self._gone: set[int] = set()
        self._facts: list[Version] = []
        self._read_at: int | None = None
        with ledger.read(user_id) as reader:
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

    def write(
        self,
        read: Sequence[Item],
        change: Callable[[Transaction], None],
        *,
        embedded: Mapping[str, bytes] | None = None,
        spent: Extraction | None = None,
    ) -> bool:
        """Makes the change unless something that it was based on has changed since, or was forgotten or erased."""
        fresh, refused = False, self.refused
        with suppress(_DryRunError), self.ledger.write(self.user_id, embedded, create=False) as ledger:
            if ledger.owner.key == self.owner.key:
                if fresh := ledger.items([item.key for item in read]) == {item.key: item for item in read}:
                    change(ledger)
                if spent:
                    ledger.count(spent, self.refused - refused)
                    self.refused += spent.malformed
            if self._dry_run:
                raise _DryRunError
        return fresh

    def note(self, action: Action, before: Sequence[Version], after: Sequence[Version] = ()) -> None:
        self.changes.append(Tidied(self.user_id, action, tuple(f.text for f in before), tuple(f.text for f in after)))
        if action != "summarised":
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
                self.write([], lambda ledger: ledger.set_bookmark(name, sorted(done)))

    def _stands(self, fact: Version) -> bool:
        return not (fact.archived or fact.until or fact.key in self._gone)
