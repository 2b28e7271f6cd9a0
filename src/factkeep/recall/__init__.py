"""Ranks an owner's facts and messages for a query, and packs the best into a context."""

from factkeep.recall.recall import Recall

__all__ = ["Recall"]
