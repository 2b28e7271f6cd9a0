"""Reads and changes a vault's files without losing text to a crash, or to an editor that saves at the same moment.

A file is never overwritten in place. `Folder.compare_and_swap` makes a swap directory, moves the old file into it,
checks that its bytes are the expected ones, and only then links the new file into place. A swap directory holds `new`,
`old`, a `plan` that names the note, and a `done` marker, which is enough to finish or undo it after a crash.
"""

import codecs
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from uuid import uuid4

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import MAX_TEXT_CHARS
from factkeep.domain.notes import SYSTEM, checked_path, folder_of

CONTROL_DIR = ".factkeep-vault"
"""factkeep's own directory in a vault. It has a .gitignore that keeps it out of git."""
MAX_NOTES = 200_000

_MAX_BYTES = 4 * MAX_TEXT_CHARS
_SECOND = 10**9

# A replaced file is kept this long, because a program that had it open may still write to it.
_KEEP_REPLACED_SECONDS = 60
_SWAP_DIR = f"{CONTROL_DIR}/aside"


class File(NamedTuple):
    """A note as it is on disk, or why it cannot be read."""

    path: str
    text: str = ""
    problem: str | None = None


@dataclass(slots=True)
class Listing:
    """The result of scanning a folder for notes."""

    stamps: dict[str, str] = field(default_factory=dict)
    """Each file's times and size, by path. It is empty if the file changed too recently for them to be trusted."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """The files and directories that could not be read, and why. Their notes must not be treated as deleted."""

    def age_order(self, path: str) -> tuple[bool, int, str]:
        stamp = self.stamps[path]
        return not stamp, int(stamp.partition(" ")[0] or 0), path

    def is_unreadable(self, path: str) -> bool:
        return any(path == prefix or path.startswith(f"{prefix}/") for prefix in self.unreadable)


def is_note(path: str) -> bool:
    """Whether a file at this path counts as a note."""
    *folders, name = path.split("/")
    return _is_note_name(name) and not any(map(_is_skipped_directory, folders))


def scan(root: Path, before_listing: Callable[[Path], None] = lambda _: None) -> Listing:
    """Lists the notes under `root`, and raises `OSError` if the root itself cannot be listed.

    `before_listing` is called with each directory, so that the caller can start to watch it.
    """
    listing, waiting, now = Listing(), [""], time.time_ns()
    while waiting:
        prefix = waiting.pop()
        try:
            before_listing(root / prefix)
            with os.scandir(root / prefix) as found:
                entries = list(found)
        except OSError as error:
            if not prefix:
                raise
            listing.unreadable[prefix[:-1]] = str(error.strerror)
            continue
        for entry in entries:
            name = entry.name
            try:
                if _is_note_name(name) and entry.is_file(follow_symlinks=False):
                    listing.stamps[prefix + name] = _stamp(entry.stat(follow_symlinks=False), now)
                elif _is_skipped_directory(name):
                    continue
                elif entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{name}/")
                elif entry.is_symlink() and (_is_note_name(name) or entry.is_dir()):
                    listing.unreadable[prefix + name] = "it is a symbolic link, and those are not followed"
            except OSError as error:
                listing.unreadable[prefix + name] = str(error.strerror)
        if len(listing.stamps) > MAX_NOTES:
            raise OSError(0, f"it holds more than {MAX_NOTES:,} notes")
    return listing


def read(root: Path, path: str) -> File:
    try:
        text = decoded(read_bytes(safe_path(root, checked_path(path))))
    except OSError as error:
        return File(path, problem=str(error.strerror))
    except UnicodeDecodeError:
        return File(path, problem="it is not UTF-8; save it as that")
    except InvalidInputError:
        return File(path, problem="its name is too long, or has a backslash or a control character; rename it")
    if len(text) > MAX_TEXT_CHARS:
        return File(path, problem=f"it has more than {MAX_TEXT_CHARS:,} characters; split it")
    return File(path, text)


def read_bytes(file: Path) -> bytes:
    # Without O_NONBLOCK, a pipe in a note's place would hang the turn.
    extra = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    with open(file, "rb", opener=lambda name, flags: os.open(name, flags | extra)) as opened:
        if os.fstat(opened.fileno()).st_size > _MAX_BYTES:
            raise OSError(0, f"it has more than {MAX_TEXT_CHARS:,} characters; split it")
        return opened.read()


def safe_path(root: Path, path: str) -> Path:
    """Joins `path` to `root`. Raises `OSError` if it leads out of `root`, or through a symbolic link."""
    place = root
    for part in path.split("/"):
        place /= part
        if part == ".." or not place.is_relative_to(root):
            raise OSError(0, "a path leads out of it")
        if place.is_symlink():
            raise OSError(0, "a symbolic link is in its way, and those are not followed")
    return place


def decoded(data: bytes) -> str:
    return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")


def encoded(text: str, like: bytes = b"") -> bytes:
    """`text` with the byte-order mark and the line ends of the file that it replaces."""
    mark = codecs.BOM_UTF8 if like.startswith(codecs.BOM_UTF8) else b""
    return mark + (text.replace("\n", "\r\n") if 2 * like.count(b"\r\n") > like.count(b"\n") else text).encode()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _is_note_name(name: str) -> bool:
    lower = name.lower()
    return lower.endswith((".md", ".markdown")) and not lower.endswith(".excalidraw.md") and name[0] != "."


def _is_skipped_directory(directory: str) -> bool:
    return directory[0] == "." or directory == "node_modules"


def _stamp(status: os.stat_result, now: int) -> str:
    # A second write within one tick of the file system's clock would leave the times as they are.
    changed = status.st_ctime_ns
    if abs(now - changed) < (_SECOND // 50 if changed % (_SECOND // 100) else 3 * _SECOND):
        return ""
    return f"{status.st_mtime_ns} {status.st_size} {changed}"


class Folder:
    """A vault's folder on disk. Its methods raise `OSError`, and only one caller at a time may change it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._token_file = root / CONTROL_DIR / "id"

    def token(self) -> str | None:
        """The id that tells this vault from any other folder, including the mount point of an unmounted disk."""
        try:
            return read_bytes(self._token_file).decode(errors="replace")
        except OSError:
            return None

    def write_token(self, token: str) -> None:
        safe_path(self.root, _SWAP_DIR).mkdir(parents=True, exist_ok=True)
        safe_path(self.root, f"{CONTROL_DIR}/.gitignore").write_text("*\n")
        safe_path(self.root, f"{CONTROL_DIR}/id").write_text(token)

    def remove_control_dir(self) -> None:
        self.finish_swaps(keep_recent=False)
        shutil.rmtree(self.root / CONTROL_DIR)

    def read(self, path: str) -> bytes | None:
        try:
            return read_bytes(safe_path(self.root, path))
        except FileNotFoundError:
            return None

    def compare_and_swap(self, path: str, old: bytes | None, new: bytes | None) -> bool:
        """Replaces the file's bytes with `new` if they are still `old`, where None means that there is no file.

        Returns False if someone else has written the file, in which case the caller should read it and try again.
        """
        file, swap_dir = safe_path(self.root, path), safe_path(self.root, _SWAP_DIR) / uuid4().hex
        swap_dir.mkdir(parents=True)
        if new is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            _write(swap_dir / "new", new)
        if old is not None:
            if new is not None:
                # Windows has no `chown`.
                with suppress(OSError, AttributeError):
                    shutil.copymode(file, swap_dir / "new")
                    os.chown(swap_dir / "new", (owner := file.stat()).st_uid, owner.st_gid)
            _write(swap_dir / "plan", json.dumps({"path": path, "digest": _digest(old)}).encode())
            with suppress(FileNotFoundError):
                file.rename(swap_dir / "old")
        taken = read_bytes(swap_dir / "old") if (swap_dir / "old").exists() else None
        done = taken == old and (new is None or _rename_if_free(swap_dir / "new", file))
        if done and taken is not None:
            (swap_dir / "done").touch()
        else:
            self._undo(swap_dir)
        return done

    def move(self, path: str, to: str) -> None:
        source, target = safe_path(self.root, path), safe_path(self.root, to)
        if target.exists() and not target.samefile(source):
            raise FileExistsError(0, "a file is in its place")
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)

    def remove_empty_folders(self, path: str) -> None:
        """Removes the directories that a note has left empty, except a top-level one such as Projects."""
        with suppress(OSError):
            for directory in PurePosixPath(path).parents[:-2]:
                (self.root / directory).rmdir()

    def save_conflict_copy(self, path: str, data: bytes) -> None:
        """Saves the other version of a note that was changed on both sides, as "Name (conflict 1).md"."""
        # A copy under system/ would itself become a core block, so that one goes under Archives.
        note = PurePosixPath(f"Archives/{path}" if folder_of(path) == SYSTEM else path)
        for number in count(1):
            copy = str(note.with_stem(f"{note.stem[:60]} (conflict {number})"))
            if (there := self.read(copy)) == data or (there is None and self.compare_and_swap(copy, None, data)):
                return

    def pending_swaps(self) -> list[Path]:
        """The swap directories that have not been cleaned up yet."""
        swaps = safe_path(self.root, _SWAP_DIR)
        return (
            [swap_dir for swap_dir in swaps.iterdir() if swap_dir.is_dir() and not swap_dir.is_symlink()]
            if swaps.exists()
            else []
        )

    def finish_swaps(self, *, keep_recent: bool = True) -> None:
        """Undoes the swaps that a crash interrupted, and cleans up after the ones that finished.

        If an editor wrote to the old file after it was replaced, that text is saved as a conflict copy.
        """
        for swap_dir in self.pending_swaps():
            if not (swap_dir / "done").exists():
                self._undo(swap_dir)
                continue
            if (swap_dir / "old").exists():
                path, digest = _read_plan(swap_dir)
                if _digest(data := read_bytes(swap_dir / "old")) != digest:
                    self.save_conflict_copy(path, data)
                elif keep_recent and time.time() - (swap_dir / "done").stat().st_mtime < _KEEP_REPLACED_SECONDS:
                    continue
            _remove_swap_dir(swap_dir)

    def _undo(self, swap_dir: Path) -> None:
        if (swap_dir / "old").exists():
            path, digest = _read_plan(swap_dir)
            file, data = safe_path(self.root, path), read_bytes(swap_dir / "old")
            file.parent.mkdir(parents=True, exist_ok=True)
            replaced = not (swap_dir / "new").exists() or (file.exists() and file.samefile(swap_dir / "new"))
            if (
                not _rename_if_free(swap_dir / "old", file)
                and read_bytes(file) != data
                and not (replaced and _digest(data) == digest)
            ):
                self.save_conflict_copy(path, data)
        _remove_swap_dir(swap_dir)


def _rename_if_free(source: Path, name: Path) -> bool:
    """Renames `source` to `name`, or returns False if a file already has that name."""
    try:
        os.link(source, name)
        source.unlink()
    except FileExistsError:
        return False
    except OSError:
        # FAT and some network shares have no hard links.
        if name.exists():
            return False
        source.rename(name)
    if os.name == "posix":
        # The ledger is about to record that the file is there.
        with suppress(OSError):
            directory = os.open(name.parent, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)
    return True


def _write(file: Path, data: bytes) -> None:
    with file.open("xb") as opened:
        opened.write(data)
        opened.flush()
        os.fsync(opened.fileno())


def _read_plan(swap_dir: Path) -> tuple[str, str]:
    plan = json.loads((swap_dir / "plan").read_bytes())
    return plan["path"], plan["digest"]


def _remove_swap_dir(swap_dir: Path) -> None:
    # The old file goes first, so that a crash never leaves it without the plan that says where it belongs.
    (swap_dir / "old").unlink(missing_ok=True)
    shutil.rmtree(swap_dir)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
