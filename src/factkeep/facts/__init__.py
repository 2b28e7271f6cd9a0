"""Saving messages, and validating, reconciling and versioning the facts that are drawn from them."""
