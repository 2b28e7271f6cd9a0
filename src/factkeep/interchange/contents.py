"""Lists the files of a source, which may be a file, a folder or a ZIP, and chooses the ones to read.

Every other file is reported with the reason. Nothing is unpacked to disk.
"""

import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from factkeep.domain.errors import InvalidInputError
from factkeep.interchange.files import File, readable
from factkeep.interchange.records import Skipped

UNREADABLE = "files that cannot be read"

# Real exports compress about ten to one, and a ZIP bomb about a thousand to one.
MAX_ZIP_RATIO = 100
_ALWAYS_ALLOWED_BYTES = 10_000_000

# ChatGPT and Claude name a part of an export like this, and a browser numbers a second download.
_PART = r"(?:conversations|memories)(?:[-_ (]+\d+\)?)*"
_PART_FOLDER = re.compile(_PART, re.IGNORECASE)
_CHATS = re.compile(rf"(?:^|/){_PART}(?:\.jsonl?|\.zip|/[^/]+\.json)$", re.IGNORECASE)
_DATA = (".json", ".jsonl", ".ndjson", ".af", ".zip")
_HIDDEN = re.compile(r"(?:^|/)(?:\.[^/]*|__MACOSX|node_modules)(?:/|$)")
_MEMFS = re.compile(r"(?:[^/]+/)??(?:memory/)?(?=system/)", re.IGNORECASE)


class Contents(NamedTuple):
    files: Sequence[File]
    skipped: Sequence[Skipped] = ()
    notes_root: str | None = None
    """If it is a MemFS folder, the part of each file's name that comes before the note's path."""


@contextmanager
def contents_of(source: Path | File) -> Iterator[Contents]:
    with ExitStack() as archives:
        if isinstance(source, Path) and source.is_dir():
            yield _Chooser(archives).choose(_folder_entries(source), is_folder=True)
            return
        file = _regular_file(source) if isinstance(source, Path) else source
        if file.starts_with(b"PK\x03\x04", b"PK\x05\x06"):
            yield _Chooser(archives).choose(_Zip(file, archives).entries(), is_folder=False)
        else:
            yield Contents([file])


class _Chooser:
    def __init__(self, archives: ExitStack) -> None:
        self._archives = archives
        self._skipped: dict[Skipped, None] = {}

    def choose(self, entries: Iterator[File | Skipped], *, is_folder: bool) -> Contents:
        """An export's files are known by name, since the others may be uploads that hold somebody else's words."""
        files = self._visible(entries)
        if (root := _notes_root(files)) is not None:
            return Contents([file for file in files if not _is_folder(file)], list(self._skipped), root)
        chosen = _export_files(files) or _shallowest([file for file in files if _is_zip(file)])
        if is_folder:
            for archive in filter(_is_zip, list(chosen)):
                inside = self._unzipped(archive)
                files = [*(file for file in files if file is not archive), *inside]
                chosen = [*(file for file in chosen if file is not archive), *_export_files(inside)]
        files = [file for file in files if not _is_folder(file)]
        # Several files of other kinds could be several people's, such as a folder of backups.
        if not chosen and len(data := [file for file in files if file.name.lower().endswith(_DATA)]) == 1:
            chosen = data
        names = {file.name for file in chosen}
        left = [Skipped(_why_left_out(file), file.name) for file in files if file.name not in names]
        return Contents(sorted(chosen, key=lambda file: file.name), [*left, *self._skipped])

    def _visible(self, entries: Iterator[File | Skipped]) -> list[File]:
        files = []
        for entry in entries:
            if isinstance(entry, Skipped):
                self._skipped[entry] = None
            elif hidden := _HIDDEN.search(entry.name):
                self._skipped[Skipped("hidden files and folders", entry.name[: hidden.end()])] = None
            else:
                files.append(entry)
        return files

    def _unzipped(self, archive: File) -> list[File]:
        try:
            return self._visible(_Zip(archive, self._archives).entries(f"{archive.name}/"))
        except InvalidInputError as error:
            self._skipped[Skipped(UNREADABLE, str(error))] = None
            return []


def _export_files(files: Sequence[File]) -> list[File]:
    return _shallowest([file for file in files if _CHATS.search(file.name)])


def _shallowest(files: Sequence[File]) -> list[File]:
    """A folder that is named after a part of an export adds no depth: unzipping the part made it."""
    depths = [sum(not _PART_FOLDER.fullmatch(folder) for folder in file.name.split("/")[:-1]) for file in files]
    top = min(depths, default=0)
    return [file for file, depth in zip(files, depths, strict=True) if depth == top]


def _notes_root(files: Sequence[File]) -> str | None:
    """Where system/ is: at the top, under memory/, or in either place inside the one folder that holds everything."""
    roots = {found[0] for file in files if (found := _MEMFS.match(file.name))}
    for root in sorted(roots, key=len):
        top = root.removesuffix("memory/")
        if all(file.name.startswith(top) for file in files):
            return root
    return None


def _why_left_out(file: File) -> str:
    if file.name.lower().endswith(_DATA):
        return "other data files, which are read only if you import one by itself"
    return "pictures, uploads and documents, some of which `factkeep ingest` can read"


def _is_zip(file: File) -> bool:
    return file.name.lower().endswith(".zip")


def _is_folder(file: File) -> bool:
    return file.name.endswith("/")


def _regular_file(path: Path) -> File:
    with readable(str(path)):
        size = path.stat().st_size
    if not path.is_file():
        raise InvalidInputError(f"{path} is not a regular file, and an import reads twice. Save it to a file first.")
    return _on_disk(path, path.name, size)


def _on_disk(path: Path, name: str, size: int) -> File:
    return File(_printable(name), size, lambda: path.open("rb"))


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _folder_entries(root: Path) -> Iterator[File | Skipped]:
    """As in a ZIP, a folder is an entry whose name ends in "/". Hidden folders are not entered."""
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        try:
            with readable(_printable(prefix or str(root))), os.scandir(root / prefix) as found:
                for entry in sorted(found, key=lambda entry: entry.name):
                    name = prefix + entry.name
                    if entry.is_dir(follow_symlinks=False):
                        waiting += [] if _HIDDEN.search(name) else [f"{name}/"]
                        yield _on_disk(root / name, f"{name}/", 0)
                    elif entry.is_file(follow_symlinks=False):
                        yield _on_disk(root / name, name, entry.stat().st_size)
                    else:
                        yield Skipped("symbolic links and special files", _printable(name))
        except InvalidInputError as error:
            if not prefix:
                raise
            yield Skipped(UNREADABLE, str(error))


class _Zip:
    """A ZIP file, whose limits apply to the members that are opened."""

    def __init__(self, file: File, archives: ExitStack) -> None:
        self._name = file.name
        self._room = max(file.size * MAX_ZIP_RATIO, _ALWAYS_ALLOWED_BYTES)
        self._opened: set[zipfile.ZipInfo] = set()
        with readable(file.name):
            self._archive = archives.enter_context(zipfile.ZipFile(archives.enter_context(file.open())))

    def entries(self, prefix: str = "") -> Iterator[File]:
        for member in self._archive.infolist():
            # Some Windows tools write backslashes.
            name = member.filename.replace("\\", "/").removeprefix("./")
            yield from [File(prefix + name, member.file_size, partial(self._open, member))] if name else ()

    def _open(self, member: zipfile.ZipInfo) -> IO[bytes]:
        if member.filename.lower().endswith(".zip"):
            raise InvalidInputError(
                f"{self._name} holds other ZIP files, such as {member.filename}. Unzip it and import the folder."
            )
        if member.flag_bits & 1:
            raise InvalidInputError(f"{member.filename} in {self._name} needs a password. Unzip it first.")
        size = 0 if member in self._opened else member.file_size
        # zipfile stops at a member's stated size, but only with these two methods does it unpack a little at a time.
        if size > self._room or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidInputError(
                f"{self._name} unpacks to over {MAX_ZIP_RATIO} times its size, or is packed in an unusual way, at "
                f"{member.filename}. If you trust it, unzip it and import the folder."
            )
        self._room -= size
        self._opened.add(member)
        return self._archive.open(member)
