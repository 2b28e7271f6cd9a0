"""One format a module. Each turns a source into records, and knows nothing of the ledger."""
