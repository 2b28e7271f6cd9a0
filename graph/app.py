"""START -> retrieve -> agent -> extract -> END"""

from factkeep.domain.scope import LOCAL_USER
from factkeep.graph import MemoryContext, build_graph
from nodes.agent import model, system_prompt, tools
from stores.memory import memory

graph = build_graph(
    model,
    tools,
    system_prompt=system_prompt,
    memory=memory,
    commands=True,
    context_schema=MemoryContext,
    # Everyone who names no user shares this one. Remove it before other people can reach the server.
    default_user=LOCAL_USER,
)
