"""Keeps each user's folder and notes in step. It is asked before every read, so "nothing new" must come fast."""

import logging
import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from factkeep.domain.errors import ConflictError, NotFoundError
from factkeep.domain.inputs import Progress, storable
from factkeep.domain.items import Owner
from factkeep.domain.notes import Delete, Move, Note, NoteChange, Write
from factkeep.domain.scope import Scope
from factkeep.notes import block
from factkeep.notes.redact import BY_HAND, without_lines
from factkeep.notes.vault import files
from factkeep.notes.vault.files import Folder
from factkeep.notes.vault.naming import Paths
from factkeep.notes.vault.outbound import write_out
from factkeep.notes.vault.outline import outline
from factkeep.notes.vault.state import Attachment, Seen, State, VaultStatus
from factkeep.notes.writes import commit_changes
from factkeep.stores.ledger import Ledger, notes
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import ATTACHMENT
from factkeep.stores.storage import Storage

logger = logging.getLogger("factkeep")

# Linux gives an account 128 watchers in all, and editors need theirs.
_MOST_WATCHED = 16
_TRIES = 10

_BATCH = 100
# A turn waits for the vectors of this many notes. More are found by keywords until the worker has embedded them.
_EMBEDDED_AT_ONCE = 20
_NEW = Seen()

# On any other kind, such as a network share or a folder of a virtual machine's host, a change may go unannounced.
_LOCAL_FILE_SYSTEMS = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


class VaultSync:
    """Safe to share between threads, and a folder between processes. A `name` is the ledger's for an owner."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        storage.register_cache(self)
        # An evicted mirror's watcher closes when the last thread lets go of it.
        self._mirrors: LRUCache[str, _Mirror] = LRUCache(_MOST_WATCHED)
        self._lock = threading.Lock()
        # Both take all of a user's notes to work out, and are kept until one of those changes.
        self._outlines = lru_cache(maxsize=256)(self._outline)
        self._paths = lru_cache(maxsize=16)(self._listed)

    @property
    def ledger(self) -> Ledger:
        return self.storage.ledger

    @contextmanager
    def reading(self, scope: Scope) -> Iterator[Reader]:
        """A reader that sees what was edited by hand."""
        with self.storage.reading(scope) as reader:
            if self.is_in_step(scope.owner, reader.owner):
                yield reader
                return
        self.sync(scope.owner)
        with self.storage.reading(scope) as reader:
            yield reader

    def catch_up(self, name: str, owner: Owner) -> bool:
        """Takes in any edits to the owner's vault, and says whether the owner must be read again."""
        if behind := not self.is_in_step(name, owner):
            self.sync(name)
        return behind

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

    def sync(self, name: str, progress: Progress | None = None) -> VaultStatus:
        """Takes in edits by hand and writes out the rest. Trouble with the folder is reported, and never raised."""
        owner, attachment = self._stored(name)
        if attachment is None:
            return VaultStatus(owner.revision)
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
            return VaultStatus(owner.revision, mirror.folder.root, paused, mirror.problems)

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

    def drop(self, *_: object) -> None:
        block.drop_cached()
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
                if read_in(state, self.storage, listing, progress):
                    mirror.listing, mirror.problems = listing, state.problems
                    return

    def _mirror(self, name: str, attachment: Attachment) -> "_Mirror":
        with self._lock:
            mirror = self._mirrors.get(name)
            if mirror is None or mirror.identity != (attachment.folder, attachment.token):
                mirror = self._mirrors[name] = _Mirror(attachment)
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


def read_in(state: State, storage: Storage, listing: files.Listing, progress: Progress | None) -> bool:
    """Returns False if the ledger changed meanwhile, and the sync has to be run again."""
    # A file that is owed a change is not read, or its old text would undo that change.
    owed = set(state.problems)
    state.problems |= listing.closed
    changed = (path for path, stamp in listing.stamps.items() if not stamp or state.seen.get(path, _NEW).stamp != stamp)
    # Oldest first, so that revisions tell which note was worked on last.
    paths = sorted(set(changed) - owed, key=listing.age_order)
    gone = sorted(path for path in state.seen.keys() - listing.stamps.keys() - owed if not listing.hides(path))
    gone_by_digest = {state.seen[path].digest: path for path in gone}
    taken = 0

    def take(changes: Sequence[NoteChange], seen: dict[str, Seen | None]) -> None:
        nonlocal taken
        taken += len(changes)
        if changes:
            embed = progress is not None or taken <= _EMBEDDED_AT_ONCE
            commit_changes(storage, Scope(state.owner), changes, writer=BY_HAND, reason="Edited by hand", embed=embed)
        for path, file in seen.items():
            if file:
                state.seen[path] = file
            else:
                del state.seen[path]

    try:
        for start in range(0, len(paths), _BATCH):
            take(*_edits(state, {path: listing.stamps[path] for path in paths[start : start + _BATCH]}, gone_by_digest))
            if progress:
                progress("Reading notes", min(start + _BATCH, len(paths)), len(paths))
        deleted = [path for path in gone if path in state.seen]
        with state.ledger.read(state.owner) as reader:
            current = notes.current(reader, deleted)
        take([Delete(path, _revision(state, note)) for path, note in current.items()], dict.fromkeys(deleted))
    except (ConflictError, NotFoundError):
        return False
    finally:
        _pass_own_revisions(state)
        state.save()
    return True


def _edits(
    state: State, stamps: dict[str, str], gone_by_digest: dict[str, str]
) -> tuple[list[NoteChange], dict[str, Seen | None]]:
    """The changes that these files call for, and what to remember of each once they are made (None: it is gone)."""
    found = [files.read(state.folder.root, path) for path in stamps]
    state.problems |= {file.path: file.problem for file in found if file.problem}
    digests = {file: files.digest(file.text) for file in found if not file.problem}
    # A new file with the text of one that has gone was renamed.
    sources = {f.path: gone_by_digest.pop(digest, "") for f, digest in digests.items() if f.path not in state.seen}
    with state.ledger.read(state.owner) as reader:
        current = notes.current(reader, [*stamps, *filter(None, sources.values())])
    changes: list[NoteChange] = []
    seen: dict[str, Seen | None] = {}
    for (path, text, _), digest in digests.items():
        source, note = sources.get(path), current.get(path)
        old = state.seen.get(source or path, _NEW)
        seen[path] = old._replace(stamp=stamps[path], digest=digest)
        if source and not note:
            seen[source] = None
            if source in current:
                changes.append(Move(source, path, _revision(state, current[source])))
        elif source or digest != old.digest:
            kept = storable(without_lines(reader, text, old.forgotten), path)
            if not note or files.decoded(note.text.encode()) != kept:
                changes.append(Write(path, kept, _revision(state, note), mirrored=True))
                seen[path] = Seen(stamps[path], digest, forgotten=old.forgotten if len(kept) < len(text) else ())
    return changes, seen


def _revision(state: State, note: Note | None) -> int:
    if note and note.revision > state.attachment.cursor and note.writer != BY_HAND:
        raise ConflictError(f"The note {note.path!r} has a change that the folder has yet to get.")
    return note.revision if note else 0


def _pass_own_revisions(state: State) -> None:
    """What came from the folder need not go back to it."""
    with state.ledger.read(state.owner) as reader:
        news = notes.since(reader, state.attachment.cursor)
    for note in takewhile(lambda note: note.writer == BY_HAND, news):
        state.attachment.cursor = note.revision


class Watch:
    """Linux queues an event before the call that caused it returns, so asking takes no waiting and misses nothing."""

    def __init__(self) -> None:
        self._events: Any = None
        self._process = os.getpid()
        self._devices: dict[int, bool] = {}
        self._complete = False

    def restart(self) -> None:
        """Begins a pass over the folder, which must `add` each directory before it lists it."""
        if self._process != os.getpid():
            # A forked process would take its parent's events.
            self.close()
            self._process = os.getpid()
        if self._events is None and sys.platform == "linux":
            from inotify_simple import INotify

            with suppress(OSError):
                self._events = INotify(nonblocking=True)
        self._complete = self._events is not None
        if self._events:
            self._events.read(timeout=0)

    def add(self, directory: Path) -> None:
        if not self._complete:
            return
        from inotify_simple import flags, masks

        try:
            self._events.add_watch(directory, masks.ALL_EVENTS & ~(flags.ACCESS | flags.OPEN | flags.CLOSE_NOWRITE))
            self._complete = self._is_local(directory.stat().st_dev)
        except OSError:
            self._complete = False

    def is_quiet(self) -> bool:
        """Whether it is certain that nothing changed since the last pass began."""
        if self._complete and (self._process != os.getpid() or self._events.read(timeout=0)):
            self._complete = False
        return self._complete

    def close(self) -> None:
        if self._events:
            self._events.close()
        self._events, self._complete = None, False

    def _is_local(self, device: int) -> bool:
        if device not in self._devices:
            number = f"{os.major(device)}:{os.minor(device)}"
            mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
            kinds = {mount[mount.index("-") + 1] for mount in mounts if mount[2] == number}
            # A btrfs subvolume has a device number of its own, and no mount.
            self._devices[device] = kinds <= _LOCAL_FILE_SYSTEMS
        return self._devices[device]
