"""Documents and imports. Each takes a file's bytes as the request's body, and never a path on the server."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import Field

from factkeep.interchange import ImportReport, import_from
from factkeep.notes.archive import Ingested
from factkeep.server.api.inputs import AppMemory, Scope, Space, User

router = APIRouter(tags=["uploads"])

_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_TAKES_A_FILE = {"requestBody": {"required": True, "content": _BINARY}}


class DocumentQuery(Scope):
    name: str = Field(description="The path that its passages cite. The suffix gives the format.")


class ImportQuery(Space):
    name: str = Field(default="the upload", description="What the report calls the file.")
    dry_run: bool = False
    use_model: bool = False
    source_user: str | None = None


# A body parameter would be parsed, if the file's own type were JSON.
async def _file(request: Request) -> bytes:
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body and not in a form, as `curl --data-binary` does.")
    if not (data := await request.body()):
        raise HTTPException(422, "The body is empty. Send the file's bytes.")
    return data


File = Annotated[bytes, Depends(_file)]


@router.put("/documents", openapi_extra=_TAKES_A_FILE)
def ingest(memory: AppMemory, user: User, query: Annotated[DocumentQuery, Query()], file: File) -> Ingested:
    """Archives a document as passages. The same `name` again replaces it."""
    return memory.archive.ingest(file, user_id=user, **dict(query))


@router.delete("/documents")
def remove_document(memory: AppMemory, user: User, query: Annotated[DocumentQuery, Query()]) -> Ingested:
    """Removes the passages of a document, or of all that are in a folder."""
    return memory.archive.remove(user_id=user, **dict(query))


@router.post("/import", openapi_extra=_TAKES_A_FILE)
def import_file(memory: AppMemory, user: User, query: Annotated[ImportQuery, Query()], file: File) -> ImportReport:
    """Imports another product's export or factkeep's own, as one file or a ZIP. Sending it again adds nothing."""
    return import_from(memory, file, user_id=user, **dict(query))
