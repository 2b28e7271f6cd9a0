"""Memory for LangGraph: a graph, a middleware and a store.

`from factkeep.graph import graph` gives a ready-made graph, compiled from the settings on first use.
"""

from typing import TYPE_CHECKING

from factkeep.graph.build import MemoryContext, build_graph
from factkeep.graph.consent import ConsentMiddleware
from factkeep.graph.middleware import MemoryMiddleware
from factkeep.graph.ownership import guard_threads
from factkeep.graph.store import MemoryStore, facts_namespace

if TYPE_CHECKING:
    from factkeep.graph.ready import graph

__all__ = [
    "ConsentMiddleware",
    "MemoryContext",
    "MemoryMiddleware",
    "MemoryStore",
    "build_graph",
    "facts_namespace",
    "graph",
    "guard_threads",
]


def __getattr__(name: str) -> object:
    if name != "graph":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from factkeep.graph.ready import graph

    return graph
