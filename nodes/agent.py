"""The agent's model, tools and prompt."""

from langchain_core.tools import BaseTool

from factkeep.models.chat import chat_model
from stores.memory import memory

# FACTKEEP_MODEL, or a small local model if that is not set. Any LangChain chat model works here.
model = chat_model(memory.settings)

# The small local model cannot call tools: set FACTKEEP_MODEL before you add any.
tools: list[BaseTool] = []

system_prompt = "You are a helpful assistant. Reply to the user briefly and kindly."
