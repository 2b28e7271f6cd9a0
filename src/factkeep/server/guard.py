"""Middleware that decides, before a body is read, whether a request may come in and whom it acts for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import unquote_to_bytes

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from factkeep.domain.errors import ConfigurationError, FactkeepError, InvalidInputError
from factkeep.domain.inputs import checked_id
from factkeep.privacy.keys import Keys
from factkeep.server.problems import problem, problem_for

USER_HEADER = "Factkeep-User"
MAX_BODY_BYTES = 4 * 2**20
MAX_UPLOAD_BYTES = 100 * 2**20

_KEY = re.compile(r"[!-~]{20,}")
_STRAY_PERCENT = re.compile(rb"%(?![0-9A-Fa-f]{2})")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_UPLOADS = ("/api/import", "/api/documents")
# Probes and scrapers call a container by its address. `/metrics` checks the caller itself, since it may be open.
_MONITORING = ("/health", "/ready", "/metrics")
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


@dataclass(frozen=True, slots=True)
class Caller:
    """Who a request is from. With neither field set, it had no valid key."""

    user_id: str | None = None
    has_service_key: bool = False

    def user(self) -> str:
        """The user that the request acts for. Refuses a request that has none."""
        if self.user_id is not None:
            return self.user_id
        self.require_key()
        raise HTTPException(400, f"A service key acts for one user at a time. Name them, as `{USER_HEADER}: ID`.")

    def require_operator(self) -> None:
        """Refuses all but a service key that names nobody. So a back end that relays a user's call lends no rights."""
        self.require_key()
        if not self.has_service_key:
            raise HTTPException(403, "This is for operators, and needs the service key.")
        if self.user_id is not None:
            raise HTTPException(403, f"A request that names a user has only their rights. Leave out {USER_HEADER}.")

    def require_key(self) -> None:
        if self == Caller():
            detail = "Send a valid API key, as `Authorization: Bearer KEY`."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


class Authenticator:
    """Looks keys up by digest, so that the time a wrong guess takes says nothing about a right one."""

    def __init__(self, users: Mapping[str, str], service_keys: Iterable[str], stored: Keys) -> None:
        service_keys = set(service_keys)
        if not all(map(_KEY.fullmatch, users)):
            raise ConfigurationError(
                'Give API keys as {"KEY": "USER"}, each key of 20 or more ASCII characters with no spaces. '
                "`openssl rand -hex 24` makes one."
            )
        if not all(map(_KEY.fullmatch, service_keys)) or service_keys & users.keys():
            raise ConfigurationError(
                "A service key is 20 or more ASCII characters, and no user's key. `openssl rand -hex 24` makes one."
            )
        self._users = {_digest(key): checked_id(user, "A key's user") for key, user in users.items()}
        self._service_keys = set(map(_digest, service_keys))
        self._stored = stored

    async def caller(self, headers: Headers) -> Caller:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return Caller()
        digest = _digest(key := key.strip())
        if digest in self._service_keys:
            return Caller(_named_user(headers), has_service_key=True)
        user_id = self._users.get(digest) or await self._stored.auser_of(key)
        if user_id is not None and _named_user(headers) not in (None, user_id):
            raise HTTPException(403, f"This key opens only its own user's memory. Leave out {USER_HEADER}.")
        return Caller(user_id)


def _digest(key: str) -> bytes:
    return sha256(key.encode()).digest()


def _named_user(headers: Headers) -> str | None:
    """The user in the header. Whatever could be read in two ways is refused, since a guess could be someone else."""
    if not (values := headers.getlist(USER_HEADER)):
        return None
    raw = values[0].encode("latin-1")
    try:
        if len(values) > 1 or _STRAY_PERCENT.search(raw):
            raise ValueError
        return checked_id(unquote_to_bytes(raw).decode(), USER_HEADER)
    except InvalidInputError as error:
        raise HTTPException(400, str(error)) from None
    except ValueError:
        detail = f"Send {USER_HEADER} once, with the id percent-encoded as UTF-8, as `encodeURIComponent` does."
        raise HTTPException(400, detail) from None


class Guard:
    """Checks the host, the origin and the key, limits the body, and leaves a `Caller` in `request.state.caller`."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator, hosts: Iterable[str]) -> None:
        self._app = app
        self._authenticator = authenticator
        self._from_known_host = TrustedHostMiddleware(self._admit, [*_LOOPBACK, *hosts], www_redirect=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        app = self._admit if _path(scope) in _MONITORING else self._from_known_host
        return await app(scope, receive, send_with_headers)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        app: ASGIApp
        try:
            await self._identify(HTTPConnection(scope))
            app = RequestBodyLimitMiddleware(
                self._app, MAX_UPLOAD_BYTES if _path(scope) in _UPLOADS else MAX_BODY_BYTES
            )
        except HTTPException as refusal:
            app = problem_for(refusal)
        except FactkeepError:
            # The caller is not known yet, and the error may name the database's address.
            app = problem(503, "The key cannot be checked, since the ledger does not answer. Try again later.")
        await app(scope, receive, send)

    async def _identify(self, request: HTTPConnection) -> None:
        origin, host = request.headers.get("origin"), request.headers.get("host", "").lower()
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "Pages from other origins may not call this server. Call it from your back end.")
        request.state.caller = caller = await self._authenticator.caller(request.headers)
        if not (_path(request.scope) in _MONITORING or _PUBLIC.fullmatch(_path(request.scope))):
            caller.require_key()


def _path(scope: Scope) -> str:
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))
