"""What is remembered about a user's folder between syncs. It lives in the ledger, so a backup carries it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from factkeep.stores.ledger.reader import Reader

FILES = "vault.files"


@dataclass(frozen=True, slots=True)
class Standing:
    """How a user's vault stands after a sync."""

    revision: int = 0
    """Changes whenever any of their notes does."""
    owner: int = 0
    folder: Path | None = None
    paused: str | None = None
    """Why the folder is not being synced, if it is not."""
    problems: Mapping[str, str] = field(default_factory=dict)
    """By path, why a file was left as it is."""


@dataclass(slots=True)
class Attachment:
    folder: str
    token: str
    """Also written in the folder."""
    created: bool
    """The folder did not exist before."""
    own_repository: bool
    cursor: int = 0
    """The ledger's revisions up to this one have been dealt with, or are listed below."""
    unwritten: list[tuple[int, str]] = field(default_factory=list)
    """The revisions, with their paths, that the folder has yet to take."""
    uncommitted: list[tuple[int, str]] = field(default_factory=list)
    """Those that git has yet to take."""
    first: int = 0
    """Revisions up to this one were there before the folder, which is given just the latest of each note."""


class Seen(NamedTuple):
    """A file as it was last read."""

    stamp: str = ""
    digest: str = ""
    ours: bool = False
    """factkeep made the file, and nobody has edited it by hand."""
    forgotten: tuple[str, ...] = ()
    """The digests of lines that are still in the file, and are kept out of the ledger."""


def seen_files(reader: Reader) -> dict[str, Seen]:
    stored = reader.bookmark(FILES) or {}
    return {path: Seen(stamp, digest, ours, tuple(lines)) for path, (stamp, digest, ours, lines) in stored.items()}
