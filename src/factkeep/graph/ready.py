"""The ready-made graph. Importing this module reads the settings and opens the checkpointer."""

from factkeep.graph.build import build_graph
from factkeep.memory import Memory
from factkeep.models.chat import chat_model

memory = Memory()
graph = build_graph(chat_model(memory.settings), memory=memory)
