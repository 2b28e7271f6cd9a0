"""Keeps a thread of any length inside the model's window."""
