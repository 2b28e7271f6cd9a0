"""Alembic's entry point. `upgrade` hands it a connection that is already in a transaction."""

from alembic import context

from factkeep.stores.ledger.migrations import VERSION_TABLE

given = context.config.attributes
context.configure(connection=given["connection"], version_table=VERSION_TABLE, version_table_schema=given["schema"])
context.run_migrations()
