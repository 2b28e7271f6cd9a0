"""Memory for LangGraph: a graph, a middleware, nodes for your own graph, and a store.

`from factkeep.graph import graph` gives a ready-made graph, compiled from the settings on first use.
"""

from typing import TYPE_CHECKING

from factkeep.graph.build import MemoryContext, build_graph, dev_user
from factkeep.graph.consent import ConsentMiddleware
from factkeep.graph.middleware import MemoryMiddleware
from factkeep.graph.nodes import MemoryNodes
from factkeep.graph.ownership import guard_threads
from factkeep.graph.store import MemoryStore, facts_namespace
from factkeep.graph.wrap import with_memory

if TYPE_CHECKING:
    from factkeep.graph.ready import graph

__all__ = [
    "ConsentMiddleware",
    "MemoryContext",
    "MemoryMiddleware",
    "MemoryNodes",
    "MemoryStore",
    "build_graph",
    "dev_user",
    "facts_namespace",
    "graph",
    "guard_threads",
    "with_memory",
]


def __getattr__(name: str) -> object:
    if name != "graph":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from factkeep.graph.ready import graph

    return graph
