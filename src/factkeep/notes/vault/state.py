"""What is remembered about a user's folder between syncs. It lives in the ledger, so a backup carries it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from factkeep.notes.vault.files import Folder
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.schema import ATTACHMENT

FILES = "vault.files"


@dataclass(frozen=True, slots=True)
class VaultStatus:
    """How a user's vault stands after a sync."""

    revision: int = 0
    """Changes whenever any of their notes does."""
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


class State:
    """One owner's vault while its lock is held. What is changed here is lost unless it is saved."""

    def __init__(self, ledger: Ledger, owner: str, attachment: Attachment) -> None:
        self.ledger = ledger
        self.owner = owner
        self.attachment = attachment
        self.folder = Folder(Path(attachment.folder))
        self.problems: dict[str, str] = {}
        with ledger.read(owner) as reader:
            stored = reader.bookmark(FILES) or {}
        self.seen = {
            path: Seen(stamp, digest, ours, tuple(lines)) for path, (stamp, digest, ours, lines) in stored.items()
        }
        self._saved = (asdict(attachment), dict(self.seen))

    @property
    def is_present(self) -> bool:
        return self.folder.token() == self.attachment.token

    def save(self) -> None:
        attachment, seen = now = (asdict(self.attachment), dict(self.seen))
        if now != self._saved:
            with self.ledger.write(self.owner, create=False) as tx:
                if tx.owner.key:
                    tx.set_bookmark(ATTACHMENT, attachment)
                    if seen != self._saved[1]:
                        tx.set_bookmark(FILES, seen)
            self._saved = now

    def discard(self) -> None:
        with self.ledger.write(self.owner, create=False) as tx:
            for name in (ATTACHMENT, FILES):
                tx.set_bookmark(name, None)
