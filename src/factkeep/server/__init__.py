"""The HTTP API, MCP over HTTP and the inspector, as one ASGI app."""

from factkeep.server.app import create_app

__all__ = ["create_app"]
