"""Every error that factkeep raises. Each message names the cause and what to do next."""

from typing import Any


class FactkeepError(Exception):
    """The base of all factkeep errors."""


class ConfigurationError(FactkeepError):
    """A setting is missing or wrong, or does not fit the stored data."""


class InvalidInputError(FactkeepError, ValueError):
    """An argument is malformed or past a limit. Nothing was changed."""


class NotFoundError(FactkeepError, LookupError):
    """The id does not exist in this scope. Another scope's id reads the same as an unknown one."""

    def __init__(self, what: str, id: str) -> None:
        super().__init__(what, id)

    def __str__(self) -> str:
        what, id = self.args
        return f"No {what} {id!r} in this scope. Check the id, and the user_id that it belongs to."


class ConflictError(FactkeepError):
    """Somebody else changed it first. Nothing was overwritten."""


class NotAllowedError(FactkeepError):
    """The user's grant or consent does not cover this."""


class StorageError(FactkeepError):
    """The ledger or a vector store could not be reached, read or written."""


class EmbeddingError(FactkeepError):
    """The embedder could not be loaded, or failed to embed."""


class ExtractionError(FactkeepError):
    """Extraction failed. The messages are saved and searchable, and the work is kept for a retry."""

    spent: Any = None
    """An `Extraction` with the calls and tokens that were paid for before it failed."""
