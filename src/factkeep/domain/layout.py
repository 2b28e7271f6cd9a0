"""What a note's folder means: PARA and MemFS, however the folders are numbered or spelled."""

from functools import lru_cache
from typing import Literal, TypeAlias

from factkeep.domain.notes import SYSTEM, folder_of, is_archived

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
    "skills": ("skills",),
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings}


def role_of(path: str) -> Role:
    return _role_in(path[: path.rfind("/") + 1])


@lru_cache(maxsize=4096)
def _role_in(path: str) -> Role:
    role = _ROLES.get(folder_of(path).replace("-", " ").replace("_", " "), "other")
    # A block is one wherever under system/ it lies.
    return "archives" if role != "system" and is_archived(path) else role


def is_on_demand(path: str) -> bool:
    """Whether the note is found by a search, but never recalled into a prompt unasked."""
    return role_of(path) in ("projects", "resources", "skills")
