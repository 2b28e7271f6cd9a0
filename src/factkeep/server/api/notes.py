"""Core blocks and notes."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.notes import Note
from factkeep.notes.block import Block
from factkeep.notes.vault.merging import replay
from factkeep.server.api.inputs import AppMemory, Input, NoQuery, Page, Space, SpaceQuery, User

router = APIRouter(tags=["blocks and notes"])

# Comparing takes quadratic time at worst.
_MOST_LINES_MERGED = 10_000


class BlockText(Input):
    text: str
    description: str | None = None
    limit: int | None = None
    read_only: bool | None = None
    revision: int | None = None


class NoteText(Input):
    text: str
    revision: int | None = 0


class Versions(Input):
    base: str
    mine: str
    theirs: str


@dataclass(frozen=True)
class Merged:
    text: str
    clean: bool


class NoteListQuery(Space, Page):
    folder: str | None = None


class DeleteNoteQuery(Space):
    revision: int | None = None


@router.get("/blocks")
def blocks(memory: AppMemory, user: User, space: SpaceQuery) -> list[Block]:
    """The short texts that are in every prompt."""
    return memory.blocks.list(user_id=user, **dict(space))


@router.put("/blocks/{label:path}")
def write_block(memory: AppMemory, user: User, space: SpaceQuery, label: str, body: BlockText) -> Block:
    """Makes a block or sets its text. A stale `revision` answers 409."""
    return memory.blocks.write(label, user_id=user, **dict(space), **dict(body))


@router.get("/notes")
def notes(memory: AppMemory, user: User, query: Annotated[NoteListQuery, Query()]) -> list[Note]:
    """A page of the notes, by path."""
    return memory.notes.list(query.folder, user_id=user, space=query.space)[query.offset :][: query.limit]


@router.get("/notes/{path:path}")
def note(memory: AppMemory, user: User, space: SpaceQuery, path: str) -> Note:
    """One note, as it stands."""
    return memory.notes.get(path, user_id=user, **dict(space))


@router.put("/notes/{path:path}")
def write_note(memory: AppMemory, user: User, space: SpaceQuery, path: str, body: NoteText) -> Note:
    """Makes a note. To replace one, send the `revision` that you read, or null for whichever is there."""
    return memory.notes.write(path, user_id=user, **dict(space), **dict(body))


@router.delete("/notes/{path:path}")
def delete_note(memory: AppMemory, user: User, query: Annotated[DeleteNoteQuery, Query()], path: str) -> Note:
    """Deletes a note and keeps its history."""
    return memory.notes.delete(path, user_id=user, **dict(query))


@router.post("/merge")
def merge(user: User, _: NoQuery, body: Versions) -> Merged:
    """Joins two edits of one text, and stores nothing. It is not `clean` if both changed a line, which it has twice."""
    if any(text.count("\n") > _MOST_LINES_MERGED for text in dict(body).values()):
        raise InvalidInputError(f"A text of over {_MOST_LINES_MERGED:,} lines is too long to merge.")
    return Merged(*replay(body.base, body.mine, body.theirs))
