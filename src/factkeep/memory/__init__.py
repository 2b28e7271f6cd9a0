"""`Memory`, the front door, and the background work behind it."""

from factkeep.memory.memory import Memory

__all__ = ["Memory"]
