"""Copies the ledger's rows as they are, sealed or not."""

from collections.abc import Mapping

from sqlalchemy import Table

from factkeep.stores.ledger.schema import items, locks, metadata, owners, sources, state, vectors
from factkeep.stores.transfer.copier import Copier

# These hold nearly all the bytes, and change only together with their owner's version.
_VERSIONED = (items, vectors, sources)
TABLES = [table for table in metadata.sorted_tables if table is not locks]


class OwnerCopier(Copier[int]):
    step = "Copying memories"

    def _fingerprints(self) -> Mapping[int, object]:
        # A new encryption key seals every row anew, the salt among them, and raises no version.
        found = self._source.execute(f"SELECT key, version, salt FROM {owners.name}, {state.name}")
        return {owner: fingerprint for owner, *fingerprint in found}

    def _copy(self, owner: int) -> None:
        for table in _VERSIONED:
            self._copy_rows(table, f"WHERE owner = {owner:d}")

    def _delete(self, owner: int) -> None:
        for table in _VERSIONED:
            self._target.execute(f"DELETE FROM {table.name} WHERE owner = %s", [owner])

    def copy_the_rest(self) -> None:
        """The tables whose changes leave no trace, and which must therefore be read with no writer at work."""
        for table in TABLES:
            if table not in _VERSIONED:
                self._target.execute(f"DELETE FROM {table.name}")
                self._copy_rows(table)

    def _copy_rows(self, table: Table, where: str = "") -> None:
        columns = ", ".join(f'"{column.name}"' for column in table.c)
        with self._target.copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
            for row in self._source.execute(f"SELECT {columns} FROM {table.name} {where}"):
                copy.write_row(row)
