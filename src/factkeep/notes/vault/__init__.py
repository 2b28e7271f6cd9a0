"""The vault: notes as Markdown files in git, synced with the ledger, and the projects and links that they hold."""
