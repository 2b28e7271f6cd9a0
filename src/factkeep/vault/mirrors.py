"""Keeps each user's folder and notes in step. It is asked before every read, so "nothing new" must come fast."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from factkeep.domain.progress import Progress
from factkeep.gate import Gate
from factkeep.stores.ledger import Ledger, vaults
from factkeep.vault import files
from factkeep.vault.folder import Folder
from factkeep.vault.library import Library
from factkeep.vault.state import Attachment, Standing
from factkeep.vault.sync import Sync
from factkeep.vault.watch import Watch

logger = logging.getLogger("factkeep")

# Linux gives an account 128 watchers in all, and editors need theirs.
_MOST_WATCHED = 16
_TRIES = 10


class _Mirror:
    """What this process knows of a folder since it last synced it."""

    def __init__(self, folder: str) -> None:
        self.lock = threading.Lock()
        self.folder = Folder(Path(folder))
        self.watch = Watch()
        self.listing: files.Listing | None = None
        self.told: set[str] = set()
        self.problems: Mapping[str, str] = {}

    def scan(self) -> files.Listing:
        self.watch.restart()
        for job in self.folder.unsettled():
            self.watch.add(job)
        return files.scan(self.folder.root, self.watch.add)

    def is_unchanged(self) -> bool:
        if self.listing is None:
            return False
        if self.watch.is_quiet():
            return True
        if self.scan() == self.listing and all(self.listing.stamps.values()) and not self.folder.unsettled():
            return True
        self.listing = None
        return False


class Mirrors:
    """Safe to share between threads, and a folder between processes."""

    def __init__(self, ledger: Ledger, gate: Gate) -> None:
        self.ledger = ledger
        self.library = Library(ledger)
        self._gate = gate
        self._mirrors: OrderedDict[tuple[str, str], _Mirror] = OrderedDict()
        self._lock = threading.Lock()

    def sync(self, owner: str, progress: Progress | None = None) -> Standing:
        """Takes in edits by hand and writes out the rest. Trouble with the folder is reported, and never raised."""
        key, revision, stored = vaults.standing(self.ledger, owner)
        if stored is None:
            return Standing(revision, key)
        attachment = Attachment(**stored)
        mirror = self._mirror(attachment)
        with mirror.lock:
            paused = None
            try:
                if mirror.folder.token() != attachment.token:
                    raise OSError(0, f"it is missing or not mounted, or its {files.HOME} directory is gone")
                owed = attachment.cursor < revision or attachment.unwritten or attachment.uncommitted
                if owed or not mirror.is_unchanged():
                    revision = self._run(owner, mirror, progress)
            except OSError as error:
                mirror.listing = None
                paused = (
                    f"The vault at {attachment.folder} is paused, as {error.strerror}. Its notes are kept. "
                    "Bring the folder back, or run `factkeep init FOLDER` on where it is now."
                )
            _tell(mirror, paused)
            return Standing(revision, key, mirror.folder.root, paused, mirror.problems)

    @contextmanager
    def locked(self, owner: str) -> Iterator[Attachment | None]:
        """Keeps every process from syncing the owner's folder, and gives the attachment as it then is."""
        with self.ledger.db.lock(f"vault-{vaults.standing(self.ledger, owner).owner:x}", wait=True):
            stored = vaults.standing(self.ledger, owner).attachment
            yield stored and Attachment(**stored)

    def close(self) -> None:
        with self._lock:
            while self._mirrors:
                self._mirrors.popitem()[1].watch.close()

    def _run(self, owner: str, mirror: _Mirror, progress: Progress | None) -> int:
        mirror.listing = None
        for _ in range(_TRIES):
            with self.locked(owner) as attachment:
                if attachment is None or attachment.token != mirror.folder.token():
                    break
                sync = Sync(self.ledger, self._gate, owner, attachment)
                sync.write_out()
                listing = mirror.scan()
                # Whatever is written to a file moved aside from here on, the watch will tell.
                mirror.folder.settle()
                # A disk that went away in mid-scan would look like deleted notes.
                if mirror.folder.token() == attachment.token and sync.read_in(listing, progress):
                    mirror.listing, mirror.problems = listing, sync.problems
                    break
        return vaults.standing(self.ledger, owner).revision

    def _mirror(self, attachment: Attachment) -> _Mirror:
        name = (attachment.folder, attachment.token)
        with self._lock:
            self._mirrors[name] = mirror = self._mirrors.pop(name, None) or _Mirror(attachment.folder)
            if len(self._mirrors) > _MOST_WATCHED:
                # Its watcher closes when the last thread lets go of it.
                self._mirrors.popitem(last=False)
        return mirror


def _tell(mirror: _Mirror, paused: str | None) -> None:
    """Logs each piece of trouble once. Names of notes are the user's text, and stay out of the log."""
    left = f"Some files in {mirror.folder.root} are not in step. `factkeep doctor` says which, and why."
    troubles = {paused} if paused else {left} if mirror.problems else set()
    for trouble in troubles - mirror.told:
        logger.warning("%s", trouble)
    mirror.told = troubles
