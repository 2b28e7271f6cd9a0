"""The routes for probes and for Prometheus, and the middleware that counts and times requests."""

import time
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from factkeep.memory import Memory
from factkeep.server.api.inputs import AppMemory, Who
from factkeep.server.problems import problem

router = APIRouter(include_in_schema=False)


@router.api_route("/health", methods=["GET", "HEAD"])
async def live() -> dict[str, str]:
    """Uses no store and no thread, since restarting the process would not mend a database."""
    return {"status": "ok"}


@router.api_route("/ready", methods=["GET", "HEAD"], response_model=None)
def ready(memory: AppMemory) -> dict[str, str] | Response:
    if memory.operator.is_ready():
        return {"status": "ok"}
    return problem(503, "The ledger does not answer. `factkeep health` says why.")


@router.get("/metrics")
def metrics(request: Request, caller: Who) -> Response:
    served: Metrics = request.app.state.metrics
    if not served.is_open:
        caller.require_operator()
    return Response(generate_latest(served.registry), media_type=CONTENT_TYPE_LATEST)


class Metrics:
    """An app's metrics, in a registry of their own so that the host process's is left alone."""

    def __init__(self, memory: Memory, *, is_open: bool) -> None:
        self.is_open = is_open
        self.registry = CollectorRegistry()
        self.registry.register(memory.operator.collector())
        self.requests = Histogram(
            "factkeep_http_request_seconds",
            "How long this process took to answer.",
            ["operation", "status"],
            registry=self.registry,
        )


@dataclass(frozen=True)
class TimeRequests:
    """Labels a request with its route's name and never with its path, which may hold a user's words."""

    app: ASGIApp
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, send_and_note)
        finally:
            operation = getattr(scope.get("route"), "name", None) or "other"
            self.metrics.requests.labels(operation, status).observe(time.perf_counter() - started)
