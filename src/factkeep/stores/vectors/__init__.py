"""The vector stores: indexes of the ledger that hold vectors and opaque keys, and never text."""
