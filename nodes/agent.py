"""The agent's model, tools and prompt."""

from langchain_core.tools import BaseTool

from factkeep import memory_tools, vault_tools
from factkeep.models.chat import calls_tools, chat_model
from stores.memory import memory

# FACTKEEP_MODEL, or a small local model if that is not set. Any LangChain chat model works here.
model = chat_model(memory.settings)

# The small local model cannot call tools: set FACTKEEP_MODEL before you add your own.
tools: list[BaseTool] = [*memory_tools(memory), *vault_tools(memory)] if calls_tools(model) else []

system_prompt = "You are a helpful assistant. Reply to the user briefly and kindly."
