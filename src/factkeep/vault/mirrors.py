"""Goes as soon as memory/parts.py imports `Vaults`."""

from factkeep.vault.vaults import Vaults as Mirrors

__all__ = ["Mirrors"]
