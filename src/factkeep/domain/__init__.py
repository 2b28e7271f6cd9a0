"""Records, scopes and errors. Nothing here does I/O."""
