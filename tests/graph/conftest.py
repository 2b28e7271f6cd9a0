import pytest
from langchain.agents import create_agent

from factkeep.graph import MemoryMiddleware, build_graph


@pytest.fixture(params=["build_graph", "middleware"])
def with_memory(request):
    """Builds an agent with memory, in each of the two ways."""

    def build(model, memory, tools=(), middleware=(), **options):
        if request.param == "build_graph":
            return build_graph(model, tools, memory=memory, middleware=middleware, **options)
        options.setdefault("checkpointer", memory.checkpointer)
        return create_agent(model, tools, middleware=[*middleware, MemoryMiddleware(memory)], **options)

    return build
