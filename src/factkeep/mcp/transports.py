"""Runs the server over stdio for one user, or over streamable HTTP for whoever each request is from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from anyio import to_thread
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from factkeep.mcp.server import build_server
from factkeep.memory import Memory


async def serve_stdio(server: Server[Any]) -> None:
    """Returns when the client closes standard input."""
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def http_app(memory: Memory, user_of: Callable[[Request], str | None]) -> ASGIApp:
    """Builds an ASGI app that serves MCP over streamable HTTP. It keeps no sessions and needs no lifespan.

    The app that mounts it must check the Host and Origin headers.

    Args:
        memory: The memory to serve. The caller closes it.
        user_of: Authenticates a request and returns its user id, or None to answer 401. It runs on a worker thread.

    Returns:
        The app, to add as one route.
    """
    return _Endpoint(memory, user_of)


# This is a class because Starlette treats a plain function as a request handler and not as an ASGI app.
@dataclass(frozen=True)
class _Endpoint:
    memory: Memory
    user_of: Callable[[Request], str | None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if (user_id := await to_thread.run_sync(self.user_of, request)) is None:
            refusal = JSONResponse({"detail": "Send a valid API key."}, 401, {"WWW-Authenticate": "Bearer"})
            return await refusal(scope, receive, send)
        trusted = request.query_params.get("trust-client") in ("", "1", "true")
        # Each request gets its own server, so no state can be shared between two users.
        server = build_server(self.memory, user_id=user_id, trust_client=trusted)
        manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        async with manager.run():
            return await manager.handle_request(scope, receive, send)
