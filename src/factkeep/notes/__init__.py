"""Notes, core blocks, the archive, and the vault that keeps notes as Markdown in git."""
