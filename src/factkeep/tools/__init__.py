"""The tools that an agent calls, and what they may do. Each is defined once, for LangChain and for MCP alike."""
