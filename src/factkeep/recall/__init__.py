"""The one way out: ranks an owner's facts and messages for a query, and packs them into a context."""

from factkeep.recall.recall import Recall

__all__ = ["Recall"]
