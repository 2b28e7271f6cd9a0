"""The ledger: the truth about messages, facts and jobs, in SQLite or Postgres."""

from factkeep.stores.ledger.ledger import Ledger

__all__ = ["Ledger"]
