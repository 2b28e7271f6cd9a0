"""What a note's folder means: PARA and MemFS, however the folders are numbered or spelled."""

from functools import lru_cache
from typing import Literal, TypeAlias

from factkeep.domain.notes import SYSTEM, folder_of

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
