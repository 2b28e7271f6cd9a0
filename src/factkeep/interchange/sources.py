"""Detects which format a source is in, and reads it with that format's module."""

from __future__ import annotations

import io
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import Progress
from factkeep.interchange.contents import UNREADABLE, Contents, contents_of
from factkeep.interchange.files import File, members, readable
from factkeep.interchange.formats import chatgpt, claude, letta, mcp_memory, mem0, memfs, own
from factkeep.interchange.records import FileRead, Record, Skipped

if TYPE_CHECKING:
    import os

    from langgraph.checkpoint.base import BaseCheckpointSaver

Source: TypeAlias = "str | os.PathLike[str] | bytes | BaseCheckpointSaver[Any]"

_HEAD_CHARS = 65_536
_MEMBERS_TRIED = 1000
_NAMES_IN_AN_ERROR = 10
_UNKNOWN = "files in an unknown format"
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
def opened(source: Source, name: str, selection: Selection, progress: Progress) -> Iterator[list[Part]]:
    """Opens the source and yields its parts. The format of every part is detected before any is imported.

    `name` is what the source is called if it is bytes.
    """
    if hasattr(source, "get_tuple"):
        yield [Part("langgraph", _threads(source, selection, progress))]  # type: ignore[arg-type]
        return
    given: Path | File
    if isinstance(source, bytes):
        given = File(name, len(source), partial(io.BytesIO, source))
        if source.startswith(_SQLITE):
            raise InvalidInputError(f"{name} is a SQLite database, which can be imported only from its path.")
    elif isinstance(source, str) or hasattr(source, "__fspath__"):
        given = Path(source).expanduser()
        is_url = isinstance(source, str) and source.startswith("postgres") and "://" in source
        if is_url or _is_sqlite(given):
            from factkeep.stores.checkpointers.external import open_saver

            with open_saver(str(source) if is_url else given) as saver:
                read = [] if is_url else [FileRead(given.name)]
                yield [Part("langgraph", chain(read, _threads(saver, selection, progress)))]
            return
        name = str(given)
    else:
        raise InvalidInputError(
            f"Import from a path, bytes, a Postgres URL or a checkpointer, not a {type(source).__name__}."
        )
    with contents_of(given) as contents:
        if contents.notes_root is None:
            yield _parts(contents, name, selection, progress)
        else:
            yield [Part("memfs", chain(contents.skipped, memfs.read(contents.files, contents.notes_root, progress)))]


def _is_sqlite(path: Path) -> bool:
    with readable(str(path)):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_SQLITE)) == _SQLITE


def _parts(contents: Contents, name: str, selection: Selection, progress: Progress) -> list[Part]:
    """A part for each file that can be imported, and a last one that reports the others. Raises if there is none."""
    found: list[tuple[File, Part]] = []
    skipped: list[Skipped] = []
    for file in contents.files:
        try:
            detected = _detect_format(file, selection)
        except InvalidInputError as error:
            detected = Skipped(UNREADABLE, str(error))
        if isinstance(detected, Skipped):
            skipped.append(detected)
        else:
            found.append((file, detected))
    skipped += contents.skipped
    if not found:
        raise _nothing_to_import(name, skipped)

    def reported(file: File, records: Iterator[Record], before: int, total: int) -> Iterator[Record]:
        yield FileRead(file.name)
        try:
            for record in records:
                yield record
                if not isinstance(record, Skipped):
                    progress("Importing", before + file.position, total)
        except InvalidInputError as error:
            if len(found) == 1:
                raise
            yield Skipped("files that cannot be read to their end", str(error))
        progress("Importing", before + file.size, total)

    parts, before, total = [], 0, sum(file.size for file, _ in found)
    for file, (format, records) in found:
        parts.append(Part(format, records if isinstance(records, File) else reported(file, records, before, total)))
        before += file.size
    return [*parts, Part("", iter(skipped))]


def _nothing_to_import(name: str, skipped: list[Skipped]) -> InvalidInputError:
    first = next((skip for skip in skipped if skip.why in (UNREADABLE, _UNKNOWN)), None)
    if first and first.why == UNREADABLE:
        return InvalidInputError(first.where)
    if first:
        return InvalidInputError(f"The format of {first.where} is not known. {_SUPPORTED}.")
    names = [skip.where for skip in skipped if skip.where != Path(name).name]
    listed = ", ".join(names[:_NAMES_IN_AN_ERROR]) + ", ..." * (len(names) > _NAMES_IN_AN_ERROR)
    held = f" It has {listed}; if one of those is an export, import it by itself." if names else ""
    return InvalidInputError(f"There is nothing to import in {name}.{held} {_SUPPORTED}.")


def _detect_format(file: File, selection: Selection) -> Part | Skipped:
    with file.text() as text:
        head = text.read(_HEAD_CHARS)
    if own.recognises_start(head):
        return Part(own.FORMAT, file)
    if mcp_memory.recognises_start(head):
        return Part("mcp", mcp_memory.read_lines(file))
    if not (first := head.lstrip()[:1]):
        return Skipped("empty files", file.name)
    if first not in '[{"':
        return Skipped(_UNKNOWN, file.name)
    formats: list[tuple[str, Callable[[str, object], bool], Callable[[File], Iterator[Record]]]] = [
        ("chatgpt", chatgpt.recognises, chatgpt.read),
        ("claude", claude.recognises, claude.read),
        ("mem0", mem0.recognises, partial(mem0.read, user=selection.user, named=selection.named)),
        ("letta", letta.recognises, letta.read),
        ("mcp", mcp_memory.recognises, mcp_memory.read),
    ]
    empty = True
    # An object is tried as an envelope first, because that can be streamed whatever its size.
    for bare in (False, True) if first == "{" else (False,):
        file.holds_bare_records = bare
        for key, value in islice(members(file), _MEMBERS_TRIED):
            for name, recognises, read in formats:
                if recognises(key, value):
                    return Part(name, read(file))
            # An envelope with only empty lists gives nothing until it is read as a bare record.
            empty = empty and bare
    return Skipped("empty files" if empty else _UNKNOWN, file.name)


def _threads(saver: BaseCheckpointSaver[Any], selection: Selection, progress: Progress) -> Iterator[Record]:
    from factkeep.interchange.formats import checkpoints
    from factkeep.stores.checkpointers.external import thread_ids

    listed = selection.threads != "all" and list(dict.fromkeys(selection.threads))
    ids = listed or thread_ids(saver)
    for done, thread_id in enumerate(ids, start=1):
        yield from checkpoints.read(saver, thread_id, selection.user, unnamed=bool(selection.threads))
        progress("Importing", done, len(ids))
