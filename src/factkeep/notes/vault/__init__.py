"""Notes as Markdown files in git: the folder, keeping it in step with the ledger, and what is read from its layout."""
