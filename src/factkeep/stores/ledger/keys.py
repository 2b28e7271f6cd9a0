"""Encrypts a ledger that was not, or puts its data key under a new encryption key."""

from sqlalchemy import Connection, Table, bindparam, select, tuple_, update

from factkeep.domain.errors import ConfigurationError
from factkeep.domain.inputs import Progress
from factkeep.stores.ledger.codec import Codec, is_locked
from factkeep.stores.ledger.database import Database
from factkeep.stores.ledger.schema import SEALED, locks, metadata, state

_PAGE = 1000


def change_key(db: Database, old: bytes | None, new: bytes, progress: Progress) -> Codec:
    """All or nothing, and harmless to run again. Returns the codec that the ledger has from now on."""
    # The caller holds a row of `locks`, on another connection.
    tables = [table for table in metadata.sorted_tables if table is not locks]
    with db.write() as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"LOCK TABLE {', '.join(table.name for table in tables)} IN EXCLUSIVE MODE")
        stored = connection.execute(select(state.c.salt)).scalar_one()
        if is_locked(stored):
            try:
                codec = Codec.unlock(stored, new)
            except ConfigurationError:
                codec = Codec.unlock(stored, old)
        else:
            codec = Codec.new(encrypts=True, salt=stored)
            for done, table in enumerate(tables, start=1):
                _seal(connection, table, codec)
                progress("Encrypting the ledger", done, len(tables))
        connection.execute(update(state).values(salt=codec.locked(new)))
    db.scrub(thorough=True)
    return codec


def _seal(connection: Connection, table: Table, codec: Codec) -> None:
    keys, columns = list(table.primary_key), [column for column in table.c if column.type is SEALED]
    first = select(*keys, *columns).order_by(*keys).limit(_PAGE)
    rewrite = update(table).where(*(key == bindparam(f"at_{key.name}") for key in keys))
    page = first
    while columns and (rows := connection.execute(page).mappings().all()):
        connection.execute(
            rewrite,
            [
                {f"at_{key.name}": row[key] for key in keys}
                | {column.name: None if row[column] is None else codec.seal(row[column]) for column in columns}
                for row in rows
            ],
        )
        page = first.where(tuple_(*keys) > tuple(rows[-1][key] for key in keys))
