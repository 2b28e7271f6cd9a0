"""The ledger: the SQLite or Postgres database that is the source of truth for messages, facts and jobs."""

from factkeep.stores.ledger.ledger import Ledger

__all__ = ["Ledger"]
