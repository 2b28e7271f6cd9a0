"""Brings a ledger's tables up to this version's format. Revisions are numbered from 1."""

import logging
import threading
from pathlib import Path

from sqlalchemy import Connection, inspect

from factkeep.domain.errors import ConfigurationError
from factkeep.stores.ledger.database import Database

logger = logging.getLogger("factkeep")

FORMAT = 2
VERSION_TABLE = "factkeep_format"
# Alembic keeps the running migration in module globals.
_migration_lock = threading.Lock()


def upgrade(db: Database) -> None:
    """Creates or migrates the tables. Data from a newer factkeep is refused untouched."""
    with db.connect() as connection:
        if (found := checked_format(connection, db.schema)) == FORMAT:
            return
    from alembic import command
    from alembic.config import Config

    if found:
        logger.warning("Upgrading the data from format %d to %d. It is safe to interrupt.", found, FORMAT)
    with _migration_lock, db.migrating() as connection:
        config = Config(attributes={"connection": connection, "schema": db.schema})
        config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
        command.upgrade(config, "head")
    if found:
        logger.warning("The data is upgraded.")


def checked_format(connection: Connection, schema: str | None = None) -> int:
    """The ledger's format, 0 if it has no tables yet."""
    if not inspect(connection).has_table(VERSION_TABLE, schema):
        return 0
    found = int(connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar() or 0)
    if found > FORMAT:
        raise ConfigurationError(
            f"This data is in format {found}, from a newer factkeep; this one reads up to format {FORMAT}. "
            "Upgrade factkeep. The data was not changed."
        )
    return found
