"""The state of a user's vault folder between syncs. It is stored in the ledger, so a backup includes it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from factkeep.notes.vault.files import Folder
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.schema import ATTACHMENT

FILES_BOOKMARK = "vault.files"


@dataclass(frozen=True, slots=True)
class VaultStatus:
    """The state of a user's vault after a sync."""

    revision: int = 0
    """Changes whenever any of their notes does."""
    folder: Path | None = None
    paused: str | None = None
    """Why the folder is not being synced, if it is not."""
    problems: Mapping[str, str] = field(default_factory=dict)
    """By path, why a file was left as it is."""
    commits: bool = True
    """Whether changes to a folder are committed to git."""


@dataclass(slots=True)
class Attachment:
    """Which folder is attached, and how far it has been synced. The field names are stored."""

    folder: str
    token: str
    """A random id that is also written in the folder, to recognise it by."""
    created: bool
    """factkeep created the folder."""
    own_repository: bool
    """factkeep created its git repository."""
    cursor: int = 0
    """The ledger's revisions up to this one have been dealt with, or are listed below."""
    unwritten: list[tuple[int, str]] = field(default_factory=list)
    """The revisions, with their paths, that are still to be written to the folder."""
    uncommitted: list[tuple[int, str]] = field(default_factory=list)
    """The revisions that are in the folder, and are still to be committed to git."""
    first: int = 0
    """Revisions up to this one predate the attachment. Of those, only each note's latest is written to the folder."""
    commits: bool | None = None
    """Whether to commit. None commits only to a repository of the folder's own, and not to one around it."""


class TrackedFile(NamedTuple):
    """What the last sync recorded about a file."""

    stamp: str = ""
    digest: str = ""
    ours: bool = False
    """factkeep made the file, and nobody has edited it by hand."""
    forgotten: tuple[str, ...] = ()
    """The digests of lines that are still in the file, and are kept out of the ledger."""


class SyncState:
    """One owner's sync state, valid while their vault lock is held. Changes are lost unless `save` is called."""

    def __init__(self, ledger: Ledger, owner: str, attachment: Attachment) -> None:
        self.ledger = ledger
        self.owner = owner
        self.attachment = attachment
        self.folder = Folder(Path(attachment.folder))
        self.problems: dict[str, str] = {}
        with ledger.read(owner) as reader:
            stored = reader.bookmark(FILES_BOOKMARK) or {}
        self.tracked = {
            path: TrackedFile(stamp, digest, ours, tuple(lines))
            for path, (stamp, digest, ours, lines) in stored.items()
        }
        self._saved = (asdict(attachment), dict(self.tracked))

    @property
    def is_present(self) -> bool:
        return self.folder.token() == self.attachment.token

    def save(self) -> None:
        attachment, tracked = now = (asdict(self.attachment), dict(self.tracked))
        if now != self._saved:
            with self.ledger.write(self.owner, create=False) as tx:
                if tx.owner.key:
                    tx.set_bookmark(ATTACHMENT, attachment)
                    if tracked != self._saved[1]:
                        tx.set_bookmark(FILES_BOOKMARK, tracked)
            self._saved = now

    def discard(self) -> None:
        with self.ledger.write(self.owner, create=False) as tx:
            for name in (ATTACHMENT, FILES_BOOKMARK):
                tx.set_bookmark(name, None)
