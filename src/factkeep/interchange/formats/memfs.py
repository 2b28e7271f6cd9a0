"""Letta's MemFS folder: Markdown files, of which those under system/ are blocks."""

from collections.abc import Iterator
from pathlib import Path

from factkeep.domain.progress import Progress
from factkeep.interchange.records import Page, Record, Skipped
from factkeep.vault.files import read_folder, scan


def root_of(folder: Path) -> Path | None:
    """Where the notes are, if this is such a folder or the agent's folder above it."""
    return next((root for root in (folder, folder / "memory") if _has_blocks(root)), None)


def _has_blocks(root: Path) -> bool:
    return root.is_dir() and any(inner.name.lower() == "system" and inner.is_dir() for inner in root.iterdir())


def read(root: Path, progress: Progress) -> Iterator[Record]:
    total = len(scan(root).stamps)
    for done, (path, text, problem) in enumerate(read_folder(root), start=1):
        yield Skipped("files that cannot be read", f"{path} ({problem})") if problem else Page(path, text)
        progress("Importing", min(done, total), total)
