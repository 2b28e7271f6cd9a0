"""One user's memory as an MCP server, over stdio or streamable HTTP."""

from factkeep.mcp.server import build_server
from factkeep.mcp.transports import http_app, serve_stdio

__all__ = ["build_server", "http_app", "serve_stdio"]
