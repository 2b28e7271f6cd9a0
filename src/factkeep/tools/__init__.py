"""The tools that an agent calls. Each is defined once, for LangChain and for MCP alike."""

from factkeep.tools.binding import bound, memory_tools
from factkeep.tools.definition import Call, Result, Tool
from factkeep.tools.memory import MEMORY_TOOLS
from factkeep.tools.vault import VAULT_TOOLS, vault_tools

__all__ = ["MEMORY_TOOLS", "VAULT_TOOLS", "Call", "Result", "Tool", "bound", "memory_tools", "vault_tools"]
