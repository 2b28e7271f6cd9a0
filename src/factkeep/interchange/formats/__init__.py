"""One module for each source format. Each turns a source into records, and does not touch the ledger."""
