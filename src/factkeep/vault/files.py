"""Finding and reading the notes in a folder. Nothing here writes, or follows a symbolic link."""

import codecs
import hashlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import MAX_TEXT_CHARS
from factkeep.domain.notes import checked_path

HOME = ".factkeep-vault"
"""Our own directory in a vault. It ignores itself in git."""
MOST_NOTES = 200_000

_MOST_BYTES = 4 * MAX_TEXT_CHARS
_SECOND = 10**9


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
