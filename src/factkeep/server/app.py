"""Builds the FastAPI app from the routes, the inspector's files and the security middleware."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from factkeep.domain.errors import ConfigurationError, FactkeepError
from factkeep.memory import Memory
from factkeep.server import monitoring, problems
from factkeep.server.api import account, audit, entities, facts, memories, notes, operator, review, spaces, uploads
from factkeep.server.guard import Authenticator, Guard

_INSPECTOR = Path(__file__).with_name("inspector")


class _InspectorFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # Windows may have .js down as plain text, which a browser will not run.
        if path.endswith(".js"):
            response.headers["content-type"] = "text/javascript; charset=utf-8"
        return response


def create_app(
    memory: Memory,
    keys: Mapping[str, str] | None = None,
    *,
    service_key: str | None = None,
    hosts: Iterable[str] = (),
    open_metrics: bool = False,
) -> FastAPI:
    """Builds the FastAPI app with the HTTP API, MCP over HTTP and the inspector.

    The keys that `memory.operator.keys` makes always work, beside those given here. A key is 20 or more ASCII
    characters with no spaces.

    Args:
        memory: The memory to serve. The caller closes it.
        keys: The user id for each fixed API key. By default they are the setting `api_keys`.
        service_key: A key that acts for any user and opens the operator's routes, or several with spaces between.
            By default it is the setting `service_key`, and "" means none.
        hosts: The host names to answer to, besides the loopback ones.
        open_metrics: Serve `/metrics` with no key.

    Returns:
        The app. Without the `mcp` extra, `/mcp` answers 501 and `app.state.serves_mcp` is False.

    Raises:
        ConfigurationError: A key is malformed.
    """
    settings, metrics = memory.settings, monitoring.Metrics(memory, is_open=open_metrics)
    if keys is None:
        keys = {key.get_secret_value(): user_id for key, user_id in settings.api_keys.items()}
    if service_key is None:
        service_key = settings.service_key.get_secret_value() if settings.service_key else ""
    app = FastAPI(
        title="factkeep",
        version=version("factkeep"),
        summary="Long-term memory. A call acts for the user of its key, or for the one that a service key names.",
        # These two pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        middleware=[
            Middleware(monitoring.TimeRequests, metrics),
            Middleware(Guard, Authenticator(keys, service_key.split(), memory.operator.keys), hosts),
        ],
    )
    app.state.memory, app.state.metrics = memory, metrics
    for error in (FactkeepError, RequestValidationError, HTTPException):
        app.add_exception_handler(error, problems.error_response)
    for routes in (memories, facts, review, entities, notes, account, audit, spaces, uploads, operator):
        app.include_router(routes.router, prefix="/api", responses=problems.OPENAPI_RESPONSES)
    app.include_router(monitoring.router)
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
        app.router.routes.append(
            Route("/mcp", http_app(memory, lambda request: request.state.caller.user()), name="mcp")
        )
        app.state.serves_mcp = True
