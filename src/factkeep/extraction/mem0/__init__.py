"""mem0ai's pipeline as an extractor, with the ledger as its storage."""

from factkeep.extraction.mem0.extractor import Mem0Extractor

__all__ = ["Mem0Extractor"]
