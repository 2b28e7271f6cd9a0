"""Keeps each user's folder and notes in step. It is asked before every read, so "nothing new" must come fast."""

import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from factkeep.domain.items import Owner
from factkeep.domain.progress import Progress
from factkeep.gate import Gate
from factkeep.stores.ledger import Ledger, notes
from factkeep.stores.ledger.schema import ATTACHMENT
from factkeep.vault import files
from factkeep.vault.folder import Folder
from factkeep.vault.inbound import read_in
from factkeep.vault.naming import Paths
from factkeep.vault.outbound import write_out
from factkeep.vault.outline import outline
from factkeep.vault.state import Attachment, Standing, State
from factkeep.vault.watch import Watch

logger = logging.getLogger("factkeep")

# Linux gives an account 128 watchers in all, and editors need theirs.
_MOST_WATCHED = 16
_TRIES = 10


class Vaults:
    """Safe to share between threads, and a folder between processes. A `name` is the ledger's for an owner."""

    def __init__(self, ledger: Ledger, gate: Gate) -> None:
        self.ledger = ledger
        self._gate = gate
        self._mirrors: OrderedDict[str, _Mirror] = OrderedDict()
        self._lock = threading.Lock()
        # Both take all of a user's notes to work out, and are kept until one of those changes.
        self._outlines = lru_cache(maxsize=256)(self._outline)
        self._paths = lru_cache(maxsize=16)(self._listed)

    def is_in_step(self, name: str, owner: Owner) -> bool:
        """Whether a reader can do without `sync`. It asks the ledger nothing, and waits for nobody."""
        if not owner.mirrored:
            return True
        mirror = self._mirrors.get(name)
        if not mirror or not mirror.lock.acquire(blocking=False):
            return False
        try:
            return mirror.revision == owner.revision and mirror.is_unchanged()
        finally:
            mirror.lock.release()

    def sync(self, name: str, progress: Progress | None = None) -> Standing:
        """Takes in edits by hand and writes out the rest. Trouble with the folder is reported, and never raised."""
        owner, attachment = self._stored(name)
        if attachment is None:
            return Standing(owner.revision)
        owed = attachment.cursor < owner.revision or attachment.unwritten or attachment.uncommitted
        mirror, paused = self._mirror(name, attachment), None
        with mirror.lock:
            try:
                if owed or not mirror.is_unchanged():
                    self._run(name, mirror, progress)
                    owner, attachment = self._stored(name)
                # A later revision has yet to be written out, so a reader that sees one is not in step.
                mirror.revision = min(owner.revision, attachment.cursor) if attachment else None
            except OSError as error:
                paused = (
                    f"The vault at {mirror.folder.root} is paused, as {error.strerror}. Its notes are kept. "
                    "Bring the folder back, or run `factkeep init FOLDER` on where it is now."
                )
            mirror.tell(paused)
            return Standing(owner.revision, mirror.folder.root, paused, mirror.problems)

    @contextmanager
    def locked(self, name: str) -> Iterator[State | None]:
        """Keeps every process from syncing the owner's folder, and gives its state as it then is."""
        with self.ledger.db.lock(f"vault-{self._stored(name)[0].key:x}", wait=True):
            attachment = self._stored(name)[1]
            yield State(self.ledger, name, attachment) if attachment else None

    def outline(self, name: str, owner: Owner, project_id: str | None, max_tokens: int) -> str:
        return self._outlines(name, (owner.key, owner.revision), project_id, max_tokens) if owner.revision else ""

    def paths(self, name: str) -> Paths:
        directories = frozenset[str]()
        if folder := self.sync(name).folder:
            with suppress(OSError):
                directories = frozenset(entry.name for entry in os.scandir(folder) if entry.is_dir())
        owner, _ = self._stored(name)
        return self._paths(name, (owner.key, owner.revision), directories)

    def drop_cached(self) -> None:
        self._outlines.cache_clear()
        self._paths.cache_clear()

    def close(self) -> None:
        with self._lock:
            while self._mirrors:
                self._mirrors.popitem()[1].watch.close()

    def _stored(self, name: str) -> tuple[Owner, Attachment | None]:
        with self.ledger.read(name) as reader:
            stored = reader.bookmark(ATTACHMENT) if reader.owner.mirrored else None
        return reader.owner, stored and Attachment(**stored)

    def _run(self, name: str, mirror: "_Mirror", progress: Progress | None) -> None:
        mirror.listing = None
        mirror.check_present()
        for _ in range(_TRIES):
            with self.locked(name) as state:
                if state is None or state.attachment.token != mirror.folder.token():
                    return
                write_out(state)
                listing = mirror.scan()
                # Whatever is written to a file moved aside from here on, the watch will tell.
                mirror.folder.settle()
                # A disk that went away in mid-scan would look like deleted notes.
                mirror.check_present()
                if read_in(state, self._gate, listing, progress):
                    mirror.listing, mirror.problems = listing, state.problems
                    return

    def _mirror(self, name: str, attachment: Attachment) -> "_Mirror":
        with self._lock:
            mirror = self._mirrors.get(name)
            if mirror is None or mirror.identity != (attachment.folder, attachment.token):
                mirror = self._mirrors[name] = _Mirror(attachment)
            self._mirrors.move_to_end(name)
            if len(self._mirrors) > _MOST_WATCHED:
                # Its watcher closes when the last thread lets go of it.
                self._mirrors.popitem(last=False)
        return mirror

    def _outline(self, name: str, _: tuple[int, int], project_id: str | None, max_tokens: int) -> str:
        with self.ledger.read(name) as reader:
            return outline(notes.listed(reader), project_id, max_tokens)

    def _listed(self, name: str, _: tuple[int, int], directories: frozenset[str]) -> Paths:
        with self.ledger.read(name) as reader:
            return Paths({note.path for note in notes.listed(reader)}, directories)


class _Mirror:
    """What this process knows of a folder since it last synced it."""

    def __init__(self, attachment: Attachment) -> None:
        self.identity = (attachment.folder, attachment.token)
        self.lock = threading.Lock()
        self.folder = Folder(Path(attachment.folder))
        self.watch = Watch()
        self.listing: files.Listing | None = None
        self.revision: int | None = None
        self.problems: Mapping[str, str] = {}
        self._token = attachment.token
        self._told: str | None = None

    def check_present(self) -> None:
        if self.folder.token() != self._token:
            raise OSError(0, f"it is missing or not mounted, or its {files.HOME} directory is gone")

    def scan(self) -> files.Listing:
        self.watch.restart()
        for job in self.folder.unsettled():
            self.watch.add(job)
        return files.scan(self.folder.root, self.watch.add)

    def is_unchanged(self) -> bool:
        # It stays None unless the answer is yes, since asking uses up the watcher's news.
        listing, self.listing = self.listing, None
        with suppress(OSError):
            self.check_present()
            if listing and (self.watch.is_quiet() or self._looks_like(listing)):
                self.listing = listing
        return self.listing is not None

    def tell(self, paused: str | None) -> None:
        """Logs each piece of trouble once. Names of notes are the user's text, and stay out of the log."""
        trouble = paused
        if self.problems and not paused:
            trouble = f"Some files in {self.folder.root} are not in step. `factkeep doctor` says which, and why."
        if trouble and trouble != self._told:
            logger.warning("%s", trouble)
        self._told = trouble

    def _looks_like(self, listing: files.Listing) -> bool:
        return self.scan() == listing and all(listing.stamps.values()) and not self.folder.unsettled()
