"""Keeps each user's folder and notes in sync, and reads the edits that were made by hand into the ledger.

Every read first checks whether a sync is needed, so that check has to be fast when nothing has changed. On Linux it
uses inotify. The other direction, from the ledger to the folder, is in `outbound.py`.
"""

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
from factkeep.domain.forks import after_fork
from factkeep.domain.inputs import Progress, storable
from factkeep.domain.items import Owner
from factkeep.domain.notes import Delete, Move, Note, NoteChange, Write
from factkeep.domain.scope import Scope
from factkeep.notes import block
from factkeep.notes.redact import BY_HAND, without_lines
from factkeep.notes.vault import files
from factkeep.notes.vault.files import Folder
from factkeep.notes.vault.naming import Paths
from factkeep.notes.vault.outbound import write_to_folder
from factkeep.notes.vault.outline import outline
from factkeep.notes.vault.state import Attachment, SyncState, TrackedFile, VaultStatus
from factkeep.notes.writes import commit_changes
from factkeep.stores.ledger import Ledger, notes
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import ATTACHMENT
from factkeep.stores.storage import Storage

logger = logging.getLogger("factkeep")

# By default Linux allows each account 128 inotify instances, and the user's editors need some of them.
_MAX_WATCHED_FOLDERS = 16
_MAX_ATTEMPTS = 10

_BATCH_SIZE = 100
# A turn waits for at most this many notes to be embedded. The rest are found by keywords until the worker embeds them.
_MAX_EMBEDDED_INLINE = 20
_UNTRACKED = TrackedFile()

# On any other file system, such as a network share or a folder shared with a virtual machine, inotify can miss changes.
_LOCAL_FILE_SYSTEMS = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


class VaultSync:
    """Syncs every user's vault. It is safe to share between threads, and several processes can sync one folder.

    An `owner_name` is `Scope.owner`: a user id, or the ledger's name for a shared space.
    """

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        storage.register_cache(self)
        self._watch_nothing()
        # A forked process would take its parent's events, and wait for locks that its parent's threads hold.
        after_fork(self._watch_nothing)
        # Both are computed from all of a user's notes, so they are cached by the owner's latest revision.
        self._outlines = lru_cache(maxsize=256)(self._build_outline)
        self._paths = lru_cache(maxsize=16)(self._build_paths)

    def _watch_nothing(self) -> None:
        # When a folder is evicted, its watcher closes once the last thread has stopped using it.
        self._watched_folders: LRUCache[str, _WatchedFolder] = LRUCache(_MAX_WATCHED_FOLDERS)
        self._lock = threading.Lock()

    @property
    def ledger(self) -> Ledger:
        return self.storage.ledger

    @contextmanager
    def reading(self, scope: Scope) -> Iterator[Reader]:
        """Opens a ledger reader, after syncing the folder if it has changed."""
        with self.storage.reading(scope) as reader:
            if self.is_in_sync(scope.owner, reader.owner):
                yield reader
                return
        self.sync(scope.owner)
        with self.storage.reading(scope) as reader:
            yield reader

    def sync_if_stale(self, owner_name: str, owner: Owner) -> bool:
        """Syncs the vault if it needs it. Returns whether it did, in which case `owner` is out of date."""
        if behind := not self.is_in_sync(owner_name, owner):
            self.sync(owner_name)
        return behind

    def is_in_sync(self, owner_name: str, owner: Owner) -> bool:
        """Whether a reader can skip `sync`. This check runs no query and never waits for a lock."""
        if not owner.mirrored:
            return True
        watched = self._watched_folders.get(owner_name)
        if not watched or not watched.lock.acquire(blocking=False):
            return False
        try:
            return watched.revision == owner.revision and watched.is_unchanged()
        finally:
            watched.lock.release()

    def sync(self, owner_name: str, progress: Progress | None = None) -> VaultStatus:
        """Syncs in both directions. A problem with the folder is reported in the result, and is never raised."""
        owner, attachment = self._load_attachment(owner_name)
        if attachment is None:
            return VaultStatus(owner.revision)
        pending = attachment.cursor < owner.revision or attachment.unwritten or attachment.uncommitted
        watched, paused = self._watched_folder(owner_name, attachment), None
        with watched.lock:
            try:
                if pending or not watched.is_unchanged():
                    self._sync_folder(owner_name, watched, progress)
                    owner, attachment = self._load_attachment(owner_name)
                # Revisions past the cursor are not in the folder yet, so a reader that sees one must sync.
                watched.revision = min(owner.revision, attachment.cursor) if attachment else None
            except OSError as error:
                paused = (
                    f"The vault at {watched.folder.root} is paused, as {error.strerror}. Its notes are kept. "
                    "Bring the folder back, or run `factkeep init FOLDER` on where it is now."
                )
            watched.log_problems(paused)
            commits = not attachment or attachment.commits is not False
            return VaultStatus(owner.revision, watched.folder.root, paused, watched.problems, commits)

    @contextmanager
    def locked(self, owner_name: str) -> Iterator[SyncState | None]:
        """Takes the lock that stops any other process from syncing the owner's folder, and yields its state."""
        with self.ledger.db.lock(f"vault-{self._load_attachment(owner_name)[0].key:x}", wait=True):
            attachment = self._load_attachment(owner_name)[1]
            yield SyncState(self.ledger, owner_name, attachment) if attachment else None

    def outline(self, owner_name: str, owner: Owner, project_id: str | None, max_tokens: int) -> str:
        return self._outlines(owner_name, (owner.key, owner.revision), project_id, max_tokens) if owner.revision else ""

    def paths(self, owner_name: str) -> Paths:
        directories = frozenset[str]()
        if folder := self.sync(owner_name).folder:
            with suppress(OSError):
                directories = frozenset(entry.name for entry in os.scandir(folder) if entry.is_dir())
        owner, _ = self._load_attachment(owner_name)
        return self._paths(owner_name, (owner.key, owner.revision), directories)

    def drop(self, *_: object) -> None:
        """Clears the caches that hold the text of notes."""
        block.drop_cached()
        self._outlines.cache_clear()
        self._paths.cache_clear()

    def close(self) -> None:
        with self._lock:
            while self._watched_folders:
                self._watched_folders.popitem()[1].watch.close()

    def _load_attachment(self, owner_name: str) -> tuple[Owner, Attachment | None]:
        with self.ledger.read(owner_name) as reader:
            stored = reader.bookmark(ATTACHMENT) if reader.owner.mirrored else None
        return reader.owner, stored and Attachment(**stored)

    def _sync_folder(self, owner_name: str, watched: "_WatchedFolder", progress: Progress | None) -> None:
        watched.listing = None
        watched.check_present()
        for _ in range(_MAX_ATTEMPTS):
            with self.locked(owner_name) as state:
                if state is None or state.attachment.token != watched.folder.token():
                    return
                write_to_folder(state)
                listing = watched.scan()
                # From here on, the watcher reports any write to a file that a swap has replaced.
                watched.folder.finish_swaps()
                # If the disk was unmounted during the scan, its notes would look deleted.
                watched.check_present()
                if read_from_folder(state, self.storage, listing, progress):
                    watched.listing, watched.problems = listing, state.problems
                    return

    def _watched_folder(self, owner_name: str, attachment: Attachment) -> "_WatchedFolder":
        with self._lock:
            watched = self._watched_folders.get(owner_name)
            if watched is None or watched.identity != (attachment.folder, attachment.token):
                watched = self._watched_folders[owner_name] = _WatchedFolder(attachment)
        return watched

    def _build_outline(self, owner_name: str, _: tuple[int, int], project_id: str | None, max_tokens: int) -> str:
        with self.ledger.read(owner_name) as reader:
            return outline(notes.listed(reader), project_id, max_tokens)

    def _build_paths(self, owner_name: str, _: tuple[int, int], directories: frozenset[str]) -> Paths:
        with self.ledger.read(owner_name) as reader:
            return Paths({note.path for note in notes.listed(reader)}, directories)


class _WatchedFolder:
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
        self._last_logged: str | None = None

    def check_present(self) -> None:
        if self.folder.token() != self._token:
            raise OSError(0, f"it is missing or not mounted, or its {files.CONTROL_DIR} directory is gone")

    def scan(self) -> files.Listing:
        self.watch.restart()
        for swap_dir in self.folder.pending_swaps():
            self.watch.add(swap_dir)
        return files.scan(self.folder.root, self.watch.add)

    def is_unchanged(self) -> bool:
        # Checking consumes the watcher's events, so the listing is dropped unless it proves to be current.
        listing, self.listing = self.listing, None
        with suppress(OSError):
            self.check_present()
            if listing and (self.watch.is_quiet() or self._scan_matches(listing)):
                self.listing = listing
        return self.listing is not None

    def log_problems(self, paused: str | None) -> None:
        """Logs each problem once. The names of notes are the user's text, so they stay out of the log."""
        message = paused
        if self.problems and not paused:
            message = f"Some files in {self.folder.root} are not in step. `factkeep doctor` says which, and why."
        if message and message != self._last_logged:
            logger.warning("%s", message)
        self._last_logged = message

    def _scan_matches(self, listing: files.Listing) -> bool:
        return self.scan() == listing and all(listing.stamps.values()) and not self.folder.pending_swaps()


def read_from_folder(state: SyncState, storage: Storage, listing: files.Listing, progress: Progress | None) -> bool:
    """Stores the folder's changes in the ledger. Returns False if the ledger changed meanwhile, to ask for a retry."""
    # A file that could not be updated is not read, because its old text would undo the pending change.
    pending = set(state.problems)
    state.problems |= listing.unreadable
    changed = (
        path
        for path, stamp in listing.stamps.items()
        if not stamp or state.tracked.get(path, _UNTRACKED).stamp != stamp
    )
    # Oldest first, so that revisions tell which note was worked on last.
    paths = sorted(set(changed) - pending, key=listing.age_order)
    gone = sorted(
        path for path in state.tracked.keys() - listing.stamps.keys() - pending if not listing.is_unreadable(path)
    )
    gone_by_digest = {state.tracked[path].digest: path for path in gone}
    stored_count = 0

    def store_batch(changes: Sequence[NoteChange], tracked: dict[str, TrackedFile | None]) -> None:
        nonlocal stored_count
        stored_count += len(changes)
        if changes:
            embed = progress is not None or stored_count <= _MAX_EMBEDDED_INLINE
            commit_changes(storage, Scope(state.owner), changes, writer=BY_HAND, reason="Edited by hand", embed=embed)
        for path, file in tracked.items():
            if file:
                state.tracked[path] = file
            else:
                del state.tracked[path]

    try:
        for start in range(0, len(paths), _BATCH_SIZE):
            store_batch(
                *_changes_from_files(
                    state, {path: listing.stamps[path] for path in paths[start : start + _BATCH_SIZE]}, gone_by_digest
                )
            )
            if progress:
                progress("Reading notes", min(start + _BATCH_SIZE, len(paths)), len(paths))
        deleted = [path for path in gone if path in state.tracked]
        with state.ledger.read(state.owner) as reader:
            current = notes.current(reader, deleted)
        store_batch(
            [Delete(path, _expected_revision(state, note)) for path, note in current.items()], dict.fromkeys(deleted)
        )
    except (ConflictError, NotFoundError):
        return False
    finally:
        _skip_hand_edits(state)
        state.save()
    return True


def _changes_from_files(
    state: SyncState, stamps: dict[str, str], gone_by_digest: dict[str, str]
) -> tuple[list[NoteChange], dict[str, TrackedFile | None]]:
    """Returns the note changes for these files, and what to record about each file afterwards (None if it is gone)."""
    found = [files.read(state.folder.root, path) for path in stamps]
    state.problems |= {file.path: file.problem for file in found if file.problem}
    digests = {file: files.digest(file.text) for file in found if not file.problem}
    # A new file with the text of one that has gone was renamed.
    sources = {f.path: gone_by_digest.pop(digest, "") for f, digest in digests.items() if f.path not in state.tracked}
    with state.ledger.read(state.owner) as reader:
        current = notes.current(reader, [*stamps, *filter(None, sources.values())])
    changes: list[NoteChange] = []
    tracked: dict[str, TrackedFile | None] = {}
    for (path, text, _), digest in digests.items():
        source, note = sources.get(path), current.get(path)
        old = state.tracked.get(source or path, _UNTRACKED)
        tracked[path] = old._replace(stamp=stamps[path], digest=digest)
        if source and not note:
            tracked[source] = None
            if source in current:
                changes.append(Move(source, path, _expected_revision(state, current[source])))
        elif source or digest != old.digest:
            kept = storable(without_lines(reader, text, old.forgotten), path)
            if not note or files.decoded(note.text.encode()) != kept:
                changes.append(Write(path, kept, _expected_revision(state, note), mirrored=True))
                tracked[path] = TrackedFile(
                    stamps[path], digest, forgotten=old.forgotten if len(kept) < len(text) else ()
                )
    return changes, tracked


def _expected_revision(state: SyncState, note: Note | None) -> int:
    if note and note.revision > state.attachment.cursor and note.writer != BY_HAND:
        raise ConflictError(f"The note {note.path!r} has a change that the folder has yet to get.")
    return note.revision if note else 0


def _skip_hand_edits(state: SyncState) -> None:
    """Moves the cursor past the revisions that came from the folder, since they need not be written back to it."""
    with state.ledger.read(state.owner) as reader:
        new_revisions = notes.since(reader, state.attachment.cursor)
    for note in takewhile(lambda note: note.writer == BY_HAND, new_revisions):
        state.attachment.cursor = note.revision


class Watch:
    """Watches a folder with inotify, and reports that it may have changed wherever inotify cannot be relied on.

    Linux queues an event before the call that caused it returns, so a check needs no waiting and misses nothing.
    """

    def __init__(self) -> None:
        self._events: Any = None
        self._devices: dict[int, bool] = {}
        self._reliable = False

    def restart(self) -> None:
        """Starts a new scan of the folder. The caller must `add` each directory before listing it."""
        if self._events is None and sys.platform == "linux":
            from inotify_simple import INotify

            with suppress(OSError):
                self._events = INotify(nonblocking=True)
        self._reliable = self._events is not None
        if self._events:
            self._events.read(timeout=0)

    def add(self, directory: Path) -> None:
        if not self._reliable:
            return
        from inotify_simple import flags, masks

        try:
            self._events.add_watch(directory, masks.ALL_EVENTS & ~(flags.ACCESS | flags.OPEN | flags.CLOSE_NOWRITE))
            self._reliable = self._is_local(directory.stat().st_dev)
        except OSError:
            self._reliable = False

    def is_quiet(self) -> bool:
        """Whether it is certain that nothing has changed since the last scan began."""
        if self._reliable and self._events.read(timeout=0):
            self._reliable = False
        return self._reliable

    def close(self) -> None:
        if self._events:
            self._events.close()
        self._events, self._reliable = None, False

    def _is_local(self, device: int) -> bool:
        if device not in self._devices:
            number = f"{os.major(device)}:{os.minor(device)}"
            mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
            kinds = {mount[mount.index("-") + 1] for mount in mounts if mount[2] == number}
            # A btrfs subvolume has a device number of its own, and no mount.
            self._devices[device] = kinds <= _LOCAL_FILE_SYSTEMS
        return self._devices[device]
