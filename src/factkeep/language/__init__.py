"""Every word list and pattern."""
