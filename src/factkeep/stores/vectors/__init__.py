"""The vector stores. Each is a rebuildable index of the ledger, holding vectors and opaque keys but no text."""
