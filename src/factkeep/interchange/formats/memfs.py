"""Letta's MemFS folder: Markdown files, of which those under system/ are blocks."""

from collections.abc import Iterator, Sequence

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import MAX_TEXT_CHARS, Progress
from factkeep.interchange.contents import UNREADABLE
from factkeep.interchange.files import File
from factkeep.interchange.records import FileRead, Record, Skipped, SourceNote
from factkeep.notes.vault.files import is_note


def read(files: Sequence[File], root: str, progress: Progress) -> Iterator[Record]:
    for done, file in enumerate(sorted(files, key=lambda file: file.name), start=1):
        if not file.name.startswith(root):
            yield Skipped("files outside the memory folder", file.name)
        elif not is_note(file.name):
            yield Skipped("files that are not Markdown notes", file.name)
        else:
            yield from _note(file, file.name.removeprefix(root))
        progress("Importing", done, len(files))


def _note(file: File, path: str) -> list[Record]:
    try:
        with file.text() as text:
            return [FileRead(file.name), SourceNote(path, text.read(MAX_TEXT_CHARS + 1))]
    except InvalidInputError as error:
        return [Skipped(UNREADABLE, str(error))]
