"""Reading and changing a vault's files. No text is lost to a kill, or to an editor that saves at the same moment."""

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

HOME = ".factkeep-vault"
"""Our own directory in a vault. It ignores itself in git."""
MOST_NOTES = 200_000

_MOST_BYTES = 4 * MAX_TEXT_CHARS
_SECOND = 10**9

# How long a program that had the file open may still write to it.
_LINGER_SECONDS = 60
_ASIDE = f"{HOME}/aside"


class File(NamedTuple):
    """A note as it is on disk, or why it cannot be read."""

    path: str
    text: str = ""
    problem: str | None = None


@dataclass(slots=True)
class Listing:
    stamps: dict[str, str] = field(default_factory=dict)
    """By path, what changes whenever the file does. It is empty for a file so fresh that it might not."""
    closed: dict[str, str] = field(default_factory=dict)
    """The files and directories that could not be looked at, and why. Their notes are not thereby deleted."""

    def age_order(self, path: str) -> tuple[bool, int, str]:
        stamp = self.stamps[path]
        return not stamp, int(stamp.partition(" ")[0] or 0), path

    def hides(self, path: str) -> bool:
        return any(path == closed or path.startswith(f"{closed}/") for closed in self.closed)


def is_note(path: str) -> bool:
    """Whether a file at this path counts as a note."""
    *folders, name = path.split("/")
    return _is_note_name(name) and not any(map(_is_passed_over, folders))


def scan(root: Path, entering: Callable[[Path], None] = lambda _: None) -> Listing:
    """Raises `OSError` if the root itself cannot be listed."""
    listing, waiting, now = Listing(), [""], time.time_ns()
    while waiting:
        prefix = waiting.pop()
        try:
            entering(root / prefix)
            with os.scandir(root / prefix) as found:
                entries = list(found)
        except OSError as error:
            if not prefix:
                raise
            listing.closed[prefix[:-1]] = str(error.strerror)
            continue
        for entry in entries:
            name = entry.name
            try:
                if _is_note_name(name) and entry.is_file(follow_symlinks=False):
                    listing.stamps[prefix + name] = _stamp(entry.stat(follow_symlinks=False), now)
                elif _is_passed_over(name):
                    continue
                elif entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{name}/")
                elif entry.is_symlink() and (_is_note_name(name) or entry.is_dir()):
                    listing.closed[prefix + name] = "it is a symbolic link, and those are not followed"
            except OSError as error:
                listing.closed[prefix + name] = str(error.strerror)
        if len(listing.stamps) > MOST_NOTES:
            raise OSError(0, f"it holds more than {MOST_NOTES:,} notes")
    return listing


def read(root: Path, path: str) -> File:
    try:
        text = decoded(read_bytes(inside(root, checked_path(path))))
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
        if os.fstat(opened.fileno()).st_size > _MOST_BYTES:
            raise OSError(0, f"it has more than {MAX_TEXT_CHARS:,} characters; split it")
        return opened.read()


def inside(root: Path, path: str) -> Path:
    """Where a path is. Raises `OSError` if the way there leads out of `root`, or through a symbolic link."""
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


def _is_passed_over(directory: str) -> bool:
    return directory[0] == "." or directory == "node_modules"


def _stamp(status: os.stat_result, now: int) -> str:
    # A second write within one tick of the file system's clock would leave the times as they are.
    changed = status.st_ctime_ns
    if abs(now - changed) < (_SECOND // 50 if changed % (_SECOND // 100) else 3 * _SECOND):
        return ""
    return f"{status.st_mtime_ns} {status.st_size} {changed}"


class Folder:
    """Its methods raise `OSError`. One caller at a time may change a folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._token_file = root / HOME / "id"

    def token(self) -> str | None:
        """What tells this vault from any other folder, and from the bare mount point of a disk that is away."""
        try:
            return read_bytes(self._token_file).decode(errors="replace")
        except OSError:
            return None

    def mark(self, token: str) -> None:
        inside(self.root, _ASIDE).mkdir(parents=True, exist_ok=True)
        inside(self.root, f"{HOME}/.gitignore").write_text("*\n")
        inside(self.root, f"{HOME}/id").write_text(token)

    def unmark(self) -> None:
        self.settle(linger=False)
        shutil.rmtree(self.root / HOME)

    def read(self, path: str) -> bytes | None:
        try:
            return read_bytes(inside(self.root, path))
        except FileNotFoundError:
            return None

    def swap(self, path: str, old: bytes | None, new: bytes | None) -> bool:
        """Turns the file from `old` into `new`; None is no file. False if someone else has written it: try again."""
        file, job = inside(self.root, path), inside(self.root, _ASIDE) / uuid4().hex
        job.mkdir(parents=True)
        if new is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            _write(job / "new", new)
        if old is not None:
            if new is not None:
                # Windows has no `chown`.
                with suppress(OSError, AttributeError):
                    shutil.copymode(file, job / "new")
                    os.chown(job / "new", (owner := file.stat()).st_uid, owner.st_gid)
            _write(job / "plan", json.dumps({"path": path, "digest": _digest(old)}).encode())
            with suppress(FileNotFoundError):
                file.rename(job / "old")
        taken = read_bytes(job / "old") if (job / "old").exists() else None
        done = taken == old and (new is None or _claim(job / "new", file))
        if done and taken is not None:
            (job / "done").touch()
        else:
            self._undo(job)
        return done

    def move(self, path: str, to: str) -> None:
        source, target = inside(self.root, path), inside(self.root, to)
        if target.exists() and not target.samefile(source):
            raise FileExistsError(0, "a file is in its place")
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)

    def prune(self, path: str) -> None:
        """Removes the directories that a note has left empty, but not a top one such as Projects."""
        with suppress(OSError):
            for directory in PurePosixPath(path).parents[:-2]:
                (self.root / directory).rmdir()

    def keep_beside(self, path: str, data: bytes) -> None:
        """Saves the other text of a note that was changed on both sides."""
        # Beside a core block, it would be one.
        note = PurePosixPath(f"Archives/{path}" if folder_of(path) == SYSTEM else path)
        for number in count(1):
            copy = str(note.with_stem(f"{note.stem[:60]} (conflict {number})"))
            if (there := self.read(copy)) == data or (there is None and self.swap(copy, None, data)):
                return

    def unsettled(self) -> list[Path]:
        """A directory for each file that has been moved aside."""
        aside = inside(self.root, _ASIDE)
        return [job for job in aside.iterdir() if job.is_dir() and not job.is_symlink()] if aside.exists() else []

    def settle(self, *, linger: bool = True) -> None:
        """Finishes with what was moved aside: after a kill it goes back, and if it was written to it is kept."""
        for job in self.unsettled():
            if not (job / "done").exists():
                self._undo(job)
                continue
            if (job / "old").exists():
                path, digest = _plan(job)
                if _digest(data := read_bytes(job / "old")) != digest:
                    self.keep_beside(path, data)
                elif linger and time.time() - (job / "done").stat().st_mtime < _LINGER_SECONDS:
                    continue
            _discard(job)

    def _undo(self, job: Path) -> None:
        if (job / "old").exists():
            path, digest = _plan(job)
            file, data = inside(self.root, path), read_bytes(job / "old")
            file.parent.mkdir(parents=True, exist_ok=True)
            replaced = not (job / "new").exists() or (file.exists() and file.samefile(job / "new"))
            if (
                not _claim(job / "old", file)
                and read_bytes(file) != data
                and not (replaced and _digest(data) == digest)
            ):
                self.keep_beside(path, data)
        _discard(job)


def _claim(source: Path, name: Path) -> bool:
    """Gives a file a name, unless that name is taken."""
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


def _plan(job: Path) -> tuple[str, str]:
    plan = json.loads((job / "plan").read_bytes())
    return plan["path"], plan["digest"]


def _discard(job: Path) -> None:
    # First, so that a kill never leaves it without its plan.
    (job / "old").unlink(missing_ok=True)
    shutil.rmtree(job)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
