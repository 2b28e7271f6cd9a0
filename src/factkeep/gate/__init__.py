"""The one way in: every change to long-term memory is checked and committed here."""

from factkeep.gate.gate import Gate

__all__ = ["Gate"]
