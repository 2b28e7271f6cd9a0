"""The HTTP API, MCP over HTTP and the inspector, as one ASGI app."""

from factkeep.domain.errors import ConfigurationError

try:
    from factkeep.server.app import create_app
except ImportError as error:
    raise ConfigurationError(
        f"The server is an extra, and needs a recent FastAPI and Starlette ({error}). "
        'Run `pip install ".[server]"` in your clone of factkeep.'
    ) from error

__all__ = ["create_app"]
