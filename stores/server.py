"""The checkpointer and the store that `langgraph.json` gives to the server.

The server runs this file once for each, so state belongs in `stores/memory.py`.
"""

from asyncio import to_thread
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langgraph.checkpoint.base import BaseCheckpointSaver

from factkeep.graph import MemoryStore
from stores.memory import memory

store = MemoryStore(memory)


@asynccontextmanager
async def checkpointer() -> AsyncIterator[BaseCheckpointSaver[str]]:
    # Opening it blocks, which the server does not allow on its event loop.
    yield await to_thread(lambda: memory.checkpointer)
