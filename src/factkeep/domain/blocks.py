"""Core blocks: the notes under system/, which are always in the prompt. The front matter is Letta's."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from factkeep.domain import front_matter
from factkeep.domain.notes import Note
from factkeep.domain.secrets import masked

DEFAULT_LIMIT = 5000

_LINE_END = re.compile(r"\r\n?")
_EXTENSION = re.compile(r"\.(?:md|markdown)$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Block:
    label: str
    """Its path under system/, without the extension: "human", or "human/family"."""
    text: str
    description: str
    limit: int
    """In characters."""
    read_only: bool
    """The agent cannot edit it."""
    path: str
    revision: int = 0

    @classmethod
    def of(cls, note: Note) -> Self:
        return cls.parsed(note.path, note.text, note.revision)

    @classmethod
    def parsed(cls, path: str, file: str, revision: int = 0) -> Self:
        head, body = front_matter.split(file)
        label = _EXTENSION.sub("", path.partition("/")[2])
        return cls(label, _LINE_END.sub("\n", body).strip(), *_settings(head), path, revision)


DEFAULT_BLOCKS = (
    Block("persona", "", "Who you are and how you behave", DEFAULT_LIMIT, False, "system/persona.md"),
    Block("human", "", "What matters most about the user", DEFAULT_LIMIT, False, "system/human.md"),
)


# Blocks are read for every model call, and YAML takes a millisecond to parse.
@lru_cache(maxsize=256)
def _settings(head: str) -> tuple[str, int, bool]:
    given = {key.lower(): value for key, value in front_matter.fields(head).items() if isinstance(value, str | int)}
    limit = str(given.get("limit"))
    return (
        " ".join(str(given.get("description", "")).split()),
        int(limit) if limit.isdecimal() and len(limit) < 10 else DEFAULT_LIMIT,
        str(given.get("read_only")).lower() in ("true", "yes", "on", "1"),
    )


# Blocks are shown for every model call, and a full one takes half a millisecond to scan.
@lru_cache(maxsize=256)
def masked_block(block: Block) -> Block:
    """A file that was written by hand is stored as it is, with any secret in it."""
    return replace(block, text=masked(block.text), description=masked(block.description))


def drop_cached() -> None:
    _settings.cache_clear()
    masked_block.cache_clear()
