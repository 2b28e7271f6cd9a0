"""Letta's MemFS folder: Markdown files, of which those under system/ are blocks."""

from collections.abc import Iterator
from pathlib import Path

from factkeep.domain.inputs import Progress
from factkeep.interchange.files import readable
from factkeep.interchange.records import Record, Skipped, SourceNote
from factkeep.notes.vault import files

_UNREADABLE = "files that cannot be read"


def root_of(folder: Path) -> Path | None:
    """The folder with the notes, if `folder` is a MemFS folder or the agent's folder above one."""
    return next((root for root in (folder, folder / "memory") if _has_blocks(root)), None)


def _has_blocks(root: Path) -> bool:
    return root.is_dir() and any(inner.name.lower() == "system" and inner.is_dir() for inner in root.iterdir())


def read(root: Path, progress: Progress) -> Iterator[Record]:
    with readable(str(root)):
        listing = files.scan(root)
    yield from (Skipped(_UNREADABLE, f"{path} ({why})") for path, why in sorted(listing.unreadable.items()))
    for done, path in enumerate(sorted(listing.stamps), start=1):
        file = files.read(root, path)
        yield Skipped(_UNREADABLE, f"{path} ({file.problem})") if file.problem else SourceNote(path, file.text)
        progress("Importing", done, len(listing.stamps))
