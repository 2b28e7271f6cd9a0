"""Long-term memory for LangGraph agents."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from factkeep.domain.errors import (
        ConfigurationError,
        ConflictError,
        EmbeddingError,
        ExtractionError,
        FactkeepError,
        InvalidInputError,
        NotAllowedError,
        NotFoundError,
        StorageError,
    )
    from factkeep.domain.items import Entity, Link
    from factkeep.domain.profile import UserProfile
    from factkeep.domain.proposals import Batch, Extraction, Extractor, Proposal, Quote
    from factkeep.domain.results import Context, Fact, Hit, Revision
    from factkeep.graph import ConsentMiddleware, MemoryMiddleware, MemoryNodes, build_graph, with_memory
    from factkeep.graph.tools import memory_tools, vault_tools
    from factkeep.memory import Memory

__all__ = [
    "Batch",
    "ConfigurationError",
    "ConflictError",
    "ConsentMiddleware",
    "Context",
    "EmbeddingError",
    "Entity",
    "Extraction",
    "ExtractionError",
    "Extractor",
    "Fact",
    "FactkeepError",
    "Hit",
    "InvalidInputError",
    "Link",
    "Memory",
    "MemoryMiddleware",
    "MemoryNodes",
    "NotAllowedError",
    "NotFoundError",
    "Proposal",
    "Quote",
    "Revision",
    "StorageError",
    "UserProfile",
    "build_graph",
    "memory_tools",
    "vault_tools",
    "with_memory",
]

_HOMES = {
    "ConsentMiddleware": "graph",
    "Memory": "memory",
    "MemoryMiddleware": "graph",
    "MemoryNodes": "graph",
    "build_graph": "graph",
    "memory_tools": "graph.tools",
    "vault_tools": "graph.tools",
    "with_memory": "graph",
}
_RECORDS = ("domain.errors", "domain.profile", "domain.proposals", "domain.results")


def __getattr__(name: str) -> object:
    """Imports on first use, so that a command or a record costs neither SQLAlchemy nor LangChain."""
    if name not in __all__:
        raise AttributeError(f"module 'factkeep' has no attribute {name!r}")
    homes = (import_module(f"factkeep.{home}") for home in ([_HOMES[name]] if name in _HOMES else _RECORDS))
    return next(getattr(home, name) for home in homes if hasattr(home, name))


def __dir__() -> list[str]:
    return __all__
