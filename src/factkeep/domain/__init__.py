"""Records, scopes, errors and text analysis. Nothing here does I/O."""
