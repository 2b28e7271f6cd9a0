"""Encrypts an unencrypted ledger, or changes the key of an encrypted one."""

from sqlalchemy import Connection, Table, bindparam, select, tuple_, update

from factkeep.domain.errors import ConfigurationError
from factkeep.domain.inputs import Progress
from factkeep.stores.ledger.codec import Codec, is_encrypted
from factkeep.stores.ledger.database import Database
from factkeep.stores.ledger.schema import DATA_TABLES, ENCRYPTED, state

_PAGE_SIZE = 1000


def change_key(db: Database, old: bytes | None, new: bytes, progress: Progress) -> Codec:
    """Runs in one transaction, and is safe to run again. Returns the ledger's new codec."""
    with db.write(long=True) as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"LOCK TABLE {', '.join(table.name for table in DATA_TABLES)} IN EXCLUSIVE MODE")
        stored = connection.execute(select(state.c.salt)).scalar_one()
        if is_encrypted(stored):
            try:
                codec = Codec.from_stored(stored, new)
            except ConfigurationError:
                codec = Codec.from_stored(stored, old)
        else:
            codec = Codec.new(encrypts=True, salt=stored)
            for done, table in enumerate(DATA_TABLES, start=1):
                _encrypt_table(connection, table, codec)
                progress("Encrypting the ledger", done, len(DATA_TABLES))
        connection.execute(update(state).values(salt=codec.to_stored(new)))
    db.scrub(thorough=True)
    return codec


def _encrypt_table(connection: Connection, table: Table, codec: Codec) -> None:
    keys, columns = list(table.primary_key), [column for column in table.c if column.type is ENCRYPTED]
    first = select(*keys, *columns).order_by(*keys).limit(_PAGE_SIZE)
    rewrite = update(table).where(*(key == bindparam(f"at_{key.name}") for key in keys))
    page = first
    while columns and (rows := connection.execute(page).mappings().all()):
        connection.execute(
            rewrite,
            [
                {f"at_{key.name}": row[key] for key in keys}
                | {column.name: None if row[column] is None else codec.encrypt(row[column]) for column in columns}
                for row in rows
            ],
        )
        page = first.where(tuple_(*keys) > tuple(rows[-1][key] for key in keys))
