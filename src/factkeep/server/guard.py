"""Middleware that refuses cross-origin requests, requires an API key for any data, and adds security headers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from factkeep.domain.errors import ConfigurationError
from factkeep.domain.inputs import checked_id
from factkeep.server.problems import problem

_KEY = re.compile(r"[!-~]{20,}")
_PUBLIC = re.compile(r"/|/openapi\.json|/inspector/.*")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # What is forgotten must not live on in a browser's cache.
    "Cache-Control": "no-store",
}


class ApiKeys:
    """Looks keys up by digest, so that the time a wrong guess takes says nothing about a right one."""

    def __init__(self, users: Mapping[str, str]) -> None:
        if not users or not all(map(_KEY.fullmatch, users)):
            raise ConfigurationError(
                'Give API keys as {"KEY": "USER"}, each key of 20 or more ASCII characters with no spaces. '
                "`openssl rand -hex 24` makes one."
            )
        self._users = {sha256(key.encode()).digest(): checked_id(user, "A key's user") for key, user in users.items()}

    def user_of(self, authorization: str) -> str | None:
        scheme, _, key = authorization.partition(" ")
        return self._users.get(sha256(key.strip().encode()).digest()) if scheme.lower() == "bearer" else None


@dataclass(frozen=True)
class Guard:
    """Runs before a body is read, and leaves the key's user in `request.state.user_id`."""

    app: ASGIApp
    keys: ApiKeys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self.app if scope["type"] == "lifespan" else self._app_for(HTTPConnection(scope))
        await app(scope, receive, send_with_headers)

    def _app_for(self, request: HTTPConnection) -> ASGIApp:
        origin, host = request.headers.get("origin"), request.headers["host"].lower()
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return problem(403, "Pages from other origins may not call this server. Call it from your back end.")
        request.state.user_id = self.keys.user_of(request.headers.get("authorization", ""))
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        if request.state.user_id is None and not _PUBLIC.fullmatch(path):
            return problem(401, "Send a valid API key, as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})
        return self.app
