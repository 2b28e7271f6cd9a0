"""Notes: whole files of text under a path, with every revision kept, and what their folders mean."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import checked_id

SYSTEM = "system"
"""The folder of the core blocks, which are always in the prompt and so are never searched."""
NOTE_THREAD = "note:"
"""With a note's path after it, the `thread_id` of the note's sections."""

_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\]|^[A-Za-z]:/")
_DECORATION = re.compile(r"^[\W\d_]+|[\W_]+$")

Role: TypeAlias = Literal["system", "projects", "areas", "resources", "archives", "skills", "other"]

FOLDERS: dict[Role, str] = {
    "system": SYSTEM,
    "projects": "Projects",
    "areas": "Areas",
    "resources": "Resources",
    "archives": "Archives",
    "skills": "skills",
}
"""What each is called in a vault that does not have it yet."""

_SPELLINGS: dict[Role, tuple[str, ...]] = {
    "system": (SYSTEM,),
    "projects": ("projects", "project", "active projects"),
    "areas": ("areas", "area", "areas of responsibility", "areas of focus"),
    "resources": ("resources", "resource", "reference", "references"),
    "archives": ("archives", "archive", "archived"),
    "skills": ("skills",),
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings}


@dataclass(frozen=True, slots=True)
class Note:
    """One revision of a note."""

    path: str
    """Such as "Projects/Porto.md". It is empty in the mark that a purge leaves."""
    text: str
    """The whole file, front matter included."""
    revision: int
    """Rises with each change to any of the owner's notes, though not by one, and is never used twice."""
    at: datetime
    author: str
    """The user who made the change, or whose agent did."""
    writer: str = "direct"
    """What wrote it down, such as "direct", "agent" or "vault"."""
    reason: str = ""
    previous: int = 0
    """The revision that this one replaced, moved or deleted; 0 for a new note."""
    moved_from: str | None = None
    deleted: bool = False


class Write(NamedTuple):
    """Gives a note this text. In each change, `revision` is the one last read: 0 for no note, None for any."""

    path: str
    text: str
    revision: int | None = 0
    mirrored: bool = False
    """The text is a copy of the user's own file, so secrets in it stay. What is searchable is masked all the same."""


class Move(NamedTuple):
    path: str
    to: str
    revision: int | None = None


class Delete(NamedTuple):
    path: str
    revision: int | None = None


NoteChange: TypeAlias = Write | Move | Delete


def checked_path(path: object) -> str:
    """A path exactly as given, if it stays inside any folder that it is joined to."""
    text = checked_id(path, "A note's path")
    if _UNSAFE.search(text) or any(part.strip().lower() in ("", ".", "..", ".git") for part in text.split("/")):
        raise InvalidInputError(
            f"{text!r:.80} is not a note's path. Give one such as 'Projects/Porto.md': relative, with forward "
            "slashes, and with no '..' or '.git' in it."
        )
    return text


def folder_of(path: str) -> str:
    """The top folder, in lower case and without the numbers or signs around it; "" for a note outside any."""
    top, inside, _ = path.partition("/")
    bare = (_DECORATION.sub("", top) or top).casefold()
    # In an Obsidian vault "99 System" holds templates, which are no instructions for every prompt.
    return "" if not inside else top.casefold() if bare == SYSTEM else bare


def role_of(path: str) -> Role:
    return _role_in(path[: path.rfind("/") + 1])


@lru_cache(maxsize=4096)
def _role_in(path: str) -> Role:
    names = (folder_of(f"{folder}/").replace("-", " ").replace("_", " ") for folder in path.split("/")[:-1])
    top, *below = [_ROLES.get(name, "other") for name in names] or ["other"]
    # Archives count at any depth, but a block is one wherever under system/ it lies.
    return "archives" if top != "system" and "archives" in below else top


def is_on_demand(path: str) -> bool:
    """Whether the note is found by a search, but never recalled into a prompt unasked."""
    return role_of(path) in ("projects", "resources", "skills")
