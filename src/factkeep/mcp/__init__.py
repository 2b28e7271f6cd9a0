"""One user's memory as an MCP server, over stdio or streamable HTTP."""

from factkeep.domain.errors import ConfigurationError

try:
    from factkeep.mcp.server import build_server
    from factkeep.mcp.transports import http_app, serve_stdio
except ImportError as error:
    raise ConfigurationError(
        f"MCP is an extra, and needs version 2 of the mcp package ({error}). "
        'Run `pip install ".[mcp]"` in your clone of factkeep. If your app needs mcp 1, as langchain-mcp-adapters '
        "does, do that in an environment of its own: both can use the same data."
    ) from error

__all__ = ["build_server", "http_app", "serve_stdio"]
