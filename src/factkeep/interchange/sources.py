"""Detects which format a source is in, and reads it with that format's module."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import Progress
from factkeep.interchange.files import File, files_at, members, readable
from factkeep.interchange.formats import chatgpt, claude, letta, mcp_memory, mem0, memfs, own
from factkeep.interchange.records import Record, Skipped

if TYPE_CHECKING:
    import os

    from langgraph.checkpoint.base import BaseCheckpointSaver

Source: TypeAlias = "str | os.PathLike[str] | BaseCheckpointSaver[Any]"

_HEAD_CHARS = 65_536
_MEMBERS_TRIED = 1000
_SQLITE = b"SQLite format 3\x00"
_SUPPORTED = (
    "factkeep imports ChatGPT and Claude exports, Mem0 dumps, Letta .af files and MemFS folders, the MCP memory "
    "server's file, LangGraph checkpoints and its own JSON Lines"
)


@dataclass(frozen=True, slots=True)
class Selection:
    """What to take from a source that may hold several users' data."""

    user: str
    named: bool
    """The caller said that this is the user's name in the source."""
    threads: Collection[str] | Literal["all"]


class Part(NamedTuple):
    """One file, folder or checkpointer."""

    format: str
    """Empty if it is not known."""
    records: Iterator[Record] | File
    """A factkeep export is passed on as a file, because `restoring` reads it directly."""


@contextmanager
def opened(source: Source, selection: Selection, progress: Progress) -> Iterator[list[Part]]:
    """Opens the source and yields its parts. The format of every part is detected before any is imported."""
    if hasattr(source, "get_tuple"):
        yield [Part("langgraph", _threads(source, selection, progress))]  # type: ignore[arg-type]
        return
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise InvalidInputError(f"Import from a path, a Postgres URL or a checkpointer, not a {type(source).__name__}.")
    is_url = isinstance(source, str) and source.startswith("postgres") and "://" in source
    path = Path(source).expanduser()
    with readable(str(path)):
        is_saver = is_url or _is_sqlite(path)
        notes = not is_saver and memfs.root_of(path)
    if is_saver:
        from factkeep.stores.checkpointers.external import open_saver

        with open_saver(str(source) if is_url else path) as saver:
            yield [Part("langgraph", _threads(saver, selection, progress))]
    elif notes:
        yield [Part("memfs", memfs.read(notes, progress))]
    else:
        with files_at(path) as files:
            parts = list(_parts(files, selection, progress))
            if not parts:
                raise InvalidInputError(f"There is nothing to import in {path}. {_SUPPORTED}.")
            if not any(part.format for part in parts):
                raise InvalidInputError(f"The format of {files[0].name} is not known. {_SUPPORTED}.")
            yield parts


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def _parts(files: list[File], selection: Selection, progress: Progress) -> Iterator[Part]:
    """Yields a part for each file, except for a file that is empty or holds only an empty list."""
    before, total = 0, sum(file.size for file in files)

    def with_progress(records: Iterator[Record], file: File, before: int) -> Iterator[Record]:
        for record in records:
            yield record
            if not isinstance(record, Skipped):
                progress("Importing", before + file.position, total)
        progress("Importing", before + file.size, total)

    for file in files:
        with file.text() as text:
            head = text.read(_HEAD_CHARS)
        if own.recognises_start(head):
            yield Part(own.FORMAT, file)
        elif found := _detect_format(file, head, selection):
            yield Part(found[0], with_progress(found[1], file, before))
        before += file.size


def _detect_format(file: File, head: str, selection: Selection) -> tuple[str, Iterator[Record]] | None:
    if mcp_memory.recognises_start(head):
        return "mcp", mcp_memory.read_lines(file)
    formats: list[tuple[str, Callable[[str, object], bool], Callable[[File], Iterator[Record]]]] = [
        ("chatgpt", chatgpt.recognises, chatgpt.read),
        ("claude", claude.recognises, claude.read),
        ("mem0", mem0.recognises, partial(mem0.read, user=selection.user, named=selection.named)),
        ("letta", letta.recognises, letta.read),
        ("mcp", mcp_memory.recognises, mcp_memory.read),
    ]
    empty = head.lstrip()[:1] in ("", "[", "{", '"')
    for key, value in islice(members(file), _MEMBERS_TRIED) if empty and head.strip() else ():
        for name, recognises, read in formats:
            if recognises(key, value):
                return name, read(file)
        empty = False
    return None if empty else ("", iter([Skipped("files in an unknown format", file.name)]))


def _threads(saver: BaseCheckpointSaver[Any], selection: Selection, progress: Progress) -> Iterator[Record]:
    from factkeep.interchange.formats import checkpoints
    from factkeep.stores.checkpointers.external import thread_ids

    listed = selection.threads != "all" and list(dict.fromkeys(selection.threads))
    ids = listed or thread_ids(saver)
    for done, thread_id in enumerate(ids, start=1):
        yield from checkpoints.read(saver, thread_id, selection.user, unnamed=bool(selection.threads))
        progress("Importing", done, len(ids))
