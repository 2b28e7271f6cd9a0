"""START -> retrieve -> agent -> extract -> END"""

from factkeep.graph import MemoryContext, build_graph, dev_user
from nodes.agent import model, system_prompt, tools
from stores.memory import memory

graph = build_graph(
    model,
    tools,
    system_prompt=system_prompt,
    memory=memory,
    commands=True,
    context_schema=MemoryContext,
    default_user=dev_user(),
)
