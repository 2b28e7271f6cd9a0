"""Chat models and embedders: loading them, writing their prompts and reading their replies."""
