"""The tools that an agent calls. Each is defined once, for LangChain and for MCP alike."""

from factkeep.tools.binding import memory_tools
from factkeep.tools.definition import Call, Result, Tool
from factkeep.tools.memory import MEMORY_TOOLS

__all__ = ["MEMORY_TOOLS", "Call", "Result", "Tool", "memory_tools"]
