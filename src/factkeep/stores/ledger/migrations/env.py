"""Alembic's entry point. `upgrade` hands it a connection that is already in a transaction."""

from alembic import context

from factkeep.stores.ledger.migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
