"""Local models, and the embedder that every store shares."""
