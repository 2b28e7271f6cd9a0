"""Tidies a user's facts outside the reply path: rereads, merges, summarises and archives them."""

from factkeep.consolidation.report import Consolidation, Tidied

__all__ = ["Consolidation", "Tidied"]
