"""The app that `langgraph dev` serves."""

from asyncio import to_thread
from contextlib import asynccontextmanager

from benchmarks.interfaces.agent import agent_of
from factkeep import Memory, build_graph

memory = Memory()
graph = build_graph(**agent_of(memory), memory=memory)


@asynccontextmanager
async def checkpointer():
    yield await to_thread(lambda: memory.checkpointer)
