"""mem0ai's pipeline as an extractor, with the ledger as its storage."""
