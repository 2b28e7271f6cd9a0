"""Turns errors into HTTP responses, each with a status and a one-sentence `detail`."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from factkeep.domain import errors

_STATUS: dict[type[Exception], int] = {
    errors.NotAllowedError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.InvalidInputError: 422,
    errors.ExtractionError: 502,
    errors.EmbeddingError: 502,
    errors.StorageError: 503,
}


class Problem(BaseModel):
    detail: str


OPENAPI_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request was refused, and nothing was changed."},
    "5XX": {"model": Problem, "description": "A model or a store is unreachable, or a setting is wrong."},
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    # As ASCII, since the detail may quote input that UTF-8 cannot encode.
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


async def error_response(_: Request, error: Exception) -> Response:
    return problem_for(error)


def problem_for(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, fault['loc'])):.100}: {fault['msg']}" for fault in error.errors()[:5])
        return problem(422, f"{'; '.join(faults)}. See /openapi.json.")
    return problem(next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 500), str(error))
