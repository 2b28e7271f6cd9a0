"""Changes to a vault's files that lose no text to a kill, or to an editor that saves at the same moment.

No file is overwritten or deleted where it stands. It is first moved aside, in one step, and its successor takes the
name only if that is still free. What was moved aside is dropped once it has proved to hold just what we had read.
"""

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath
from uuid import uuid4

from factkeep.domain.notes import SYSTEM, folder_of
from factkeep.vault.files import HOME, inside, read_bytes

# How long a program that had the file open may still write to it.
_LINGER_SECONDS = 60
_ASIDE = f"{HOME}/aside"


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
