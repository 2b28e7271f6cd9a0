"""Builds the FastAPI app from the routes, the inspector's files and the security middleware."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from factkeep.domain.errors import ConfigurationError, FactkeepError
from factkeep.memory import Memory
from factkeep.server import problems
from factkeep.server.api import account, entities, facts, memories, notes, review
from factkeep.server.guard import ApiKeys, Guard

MAX_BODY_BYTES = 4 * 2**20

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_INSPECTOR = Path(__file__).with_name("inspector")


class _InspectorFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # Windows may have .js down as plain text, which a browser will not run.
        if path.endswith(".js"):
            response.headers["content-type"] = "text/javascript; charset=utf-8"
        return response


def create_app(memory: Memory, keys: Mapping[str, str], *, hosts: Iterable[str] = ()) -> FastAPI:
    """Builds the FastAPI app with the HTTP API, MCP over HTTP and the inspector.

    Args:
        memory: The memory to serve. The caller closes it.
        keys: The user id for each API key. A key is 20 or more ASCII characters with no spaces.
        hosts: The host names to answer to, besides the loopback ones.

    Returns:
        The app. Without the `mcp` extra, `/mcp` answers 501 and `app.state.serves_mcp` is False.

    Raises:
        ConfigurationError: There are no keys, or one is malformed.
    """
    app = FastAPI(
        title="factkeep",
        version=version("factkeep"),
        summary="Long-term memory. Each call acts for the user of its API key.",
        # These two pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=[*_LOOPBACK, *hosts], www_redirect=False),
            Middleware(Guard, keys=ApiKeys(keys)),
            Middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES),
        ],
    )
    app.state.memory = memory
    for error in (FactkeepError, RequestValidationError, HTTPException):
        app.add_exception_handler(error, problems.error_response)
    for routes in (memories, facts, review, entities, notes, account):
        app.include_router(routes.router, prefix="/api", responses=problems.OPENAPI_RESPONSES)
    _add_mcp(app, memory)

    app.mount("/inspector", _InspectorFiles(directory=_INSPECTOR))
    app.add_route("/", lambda _: FileResponse(_INSPECTOR / "index.html"), include_in_schema=False)
    return app


def _add_mcp(app: FastAPI, memory: Memory) -> None:
    try:
        from factkeep.mcp import http_app
    except ConfigurationError as error:
        app.router.routes.append(Route("/mcp", problems.problem(501, str(error))))
        app.state.serves_mcp = False
    else:
        app.router.routes.append(Route("/mcp", http_app(memory, lambda request: request.state.user_id)))
        app.state.serves_mcp = True
