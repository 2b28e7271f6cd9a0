"""Moves the ledger and the threads from SQLite to Postgres while other processes go on using them."""
