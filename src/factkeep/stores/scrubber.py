"""Removes deleted content from a SQLite file, without keeping its other writers waiting.

With `secure_delete`, SQLite zeroes a deleted row and a freed page. But when it rebalances a B-tree, it can leave a copy
of a live row in the unused part of a page, and that copy outlives the row. The only SQL that clears it is VACUUM, which
blocks writers while it rewrites the whole file. So a small file is vacuumed, and in a large one we write zeros over the
unused bytes ourselves. That is safe for two reasons:

- The file format (https://sqlite.org/fileformat2.html) says which bytes of a page are unused. We write no others, so a
  reader, a crash or a failed write finds the same database at every moment.
- In WAL mode (https://sqlite.org/wal.html) only a checkpoint writes to the file, and it never goes past what an open
  reader sees. We keep a reader open that began when the whole log had been checkpointed. So no page changes between
  our reading its layout and our writing to it, while other writers go on appending to the log.

What they append may carry a copy along, even to another page. So the pages in the log are cleared in a second round,
and again in a third, which alone holds the write lock and finds little left to write. Last, the log is emptied.
"""

import mmap
import os
import sqlite3
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from factkeep.domain.errors import StorageError

# Long enough to wait for another process's bulk load.
BUSY_SECONDS = 120
# Up to this size (4 MB), VACUUM takes about as long as a search or two.
_QUICK_REWRITE_PAGES = 1000
_PAGES_PER_READ = 256
# A B-tree page starts with its type, which sets the size of its header. Any other page in use starts with a page
# number, whose first byte is below all of these types until the file has 2**25 pages. The limit (64 GB) is half that.
_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}
_MAX_PAGES = 2**24

_descriptors: dict[Path, int] = {}


class Scrubber:
    """For a file whose writers all use `secure_delete`. Scrubs of one file take turns, across processes.

    `write_lock` is the mutex on which this process's writers queue.
    """

    def __init__(self, path: Path, write_lock: AbstractContextManager[object]) -> None:
        self._path = path
        self._write_lock = write_lock
        self._turn = FileLock(path.parent / "locks" / f"scrub-{path.stem}")

    def scrub(self, *, thorough: bool) -> None:
        """Without `thorough`, a large file only has its log emptied. `user_version` is 1 while the rest is pending."""
        with self._turn.acquire(poll_interval=0.01), self._connect() as writer:
            self._scrub(writer, thorough=thorough)

    def finish(self, *, wait: bool) -> None:
        """Does what is still pending once any scrub under way has ended. Without `wait`, it returns if there is one."""
        with suppress(Timeout), self._turn.acquire(blocking=wait, poll_interval=0.01), self._connect() as writer:
            if _pragma(writer, "user_version"):
                self._scrub(writer, thorough=True)

    def _scrub(self, writer: sqlite3.Connection, *, thorough: bool) -> None:
        small = _pragma(writer, "page_count") <= _QUICK_REWRITE_PAGES
        if small or (thorough and not _can_be_cleared(writer)):
            with self._write_lock:
                _mark_pending(writer)
                writer.execute("VACUUM")
        elif thorough:
            self._clear_unused_bytes(writer)
        self._empty_log(writer)
        if small or thorough:
            with self._write_lock:
                writer.execute("PRAGMA user_version = 0")

    def _clear_unused_bytes(self, writer: sqlite3.Connection) -> None:
        with self._write_lock:
            _mark_pending(writer)
        file = _File(self._path, _pragma(writer, "page_size"))
        with self._connect() as reader:
            with self._checkpointed(file, writer, reader):
                pass
            file.clear(file.pages_with_leftovers())
            file.sync()
            with self._checkpointed(file, writer, reader) as logged:
                pass
            file.clear(logged)
            with self._checkpointed(file, writer, reader) as logged:
                file.clear(logged)
            file.sync()

    @contextmanager
    def _checkpointed(
        self, file: "_File", writer: sqlite3.Connection, reader: sqlite3.Connection
    ) -> Iterator[set[int]]:
        """Holds the write lock, with the whole log in the file, and yields the pages that were in the log.

        `reader` is left open, so that the file stays as it is until the next call.
        """
        logged: set[int] = set()
        for patience in self._attempts():
            with self._write_lock, writer:
                writer.execute("BEGIN IMMEDIATE")
                logged |= file.pages_in_log()
                reader.rollback()
                deadline = time.monotonic() + patience
                while not (complete := _checkpoint(reader, "PASSIVE")) and time.monotonic() < deadline:
                    time.sleep(0.001)
                reader.execute("BEGIN")
                reader.execute("SELECT count(*) FROM sqlite_master").fetchall()
                if complete:
                    # Any commit makes other connections drop their cached pages, which still have the old bytes.
                    _mark_pending(writer)
                    yield logged
                    return

    def _empty_log(self, writer: sqlite3.Connection) -> None:
        for patience in self._attempts():
            with self._write_lock:
                # Before SQLite 3.51.3, a checkpoint of a log with nothing new can lose another writer's commit.
                _mark_pending(writer)
                writer.execute(f"PRAGMA busy_timeout = {patience * 1000:.0f}")
                emptied = _checkpoint(writer, "TRUNCATE")
                writer.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")
            if emptied:
                return

    def _attempts(self) -> Iterator[float]:
        """How many seconds each attempt may wait for readers. It blocks writers meanwhile, so the first are short."""
        started = time.monotonic()
        while (waited := time.monotonic() - started) < BUSY_SECONDS:
            yield (patience := 0.01 + waited / 20)
            time.sleep(2 * patience)
        raise StorageError(
            f"It is deleted, but another program is reading {self._path} and keeps its old pages alive. "
            "Close that program and delete it again."
        )

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, BUSY_SECONDS, isolation_level=None)) as connection:
            connection.executescript("PRAGMA secure_delete=ON; PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint=0")
            yield connection


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    [(value,)] = connection.execute(f"PRAGMA {name}")
    return int(value)


def _mark_pending(connection: sqlite3.Connection) -> None:
    """This writes a page even if the mark is there already."""
    connection.execute("PRAGMA user_version = 1")


def _checkpoint(connection: sqlite3.Connection, mode: str) -> bool:
    """Whether all of the log is now in the file."""
    [(busy, frames, copied)] = connection.execute(f"PRAGMA wal_checkpoint({mode})")
    return not busy and frames == copied


def _can_be_cleared(connection: sqlite3.Connection) -> bool:
    # Windows has no `pwrite`, and `auto_vacuum` adds pages that start like B-tree pages.
    return (
        hasattr(os, "pwrite")
        and connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]
        and not _pragma(connection, "auto_vacuum")
        and _pragma(connection, "page_count") < _MAX_PAGES
    )


class _File:
    """A database's bytes. Pages are counted from 0 here, and from 1 in SQLite."""

    def __init__(self, path: Path, page_size: int) -> None:
        self._path = path
        self._page_size = page_size
        self._descriptor = _descriptor(path)

    def pages_with_leftovers(self) -> Iterator[int]:
        size = self._page_size
        for first in range(0, os.fstat(self._descriptor).st_size // size, _PAGES_PER_READ):
            started = time.thread_time()
            pages = os.pread(self._descriptor, _PAGES_PER_READ * size, first * size)
            yield from (first + n for n in range(len(pages) // size) if _leftovers(pages[n * size : (n + 1) * size]))
            # Leave the interpreter to other threads for half of the time.
            time.sleep(time.thread_time() - started)

    def pages_in_log(self) -> set[int]:
        """Call it under the write lock, so that the log is not truncated meanwhile."""
        with Path(f"{self._path.resolve()}-wal").open("rb") as file:
            if not os.fstat(file.fileno()).st_size:
                return set()
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
                # A frame with a different salt from the header's is left over from before the log last started again.
                frames = range(32, len(log) - self._page_size, 24 + self._page_size)
                return {int.from_bytes(log[at : at + 4]) - 1 for at in frames if log[at + 8 : at + 16] == log[16:24]}

    def clear(self, pages: Iterable[int]) -> None:
        for number in pages:
            offset = number * self._page_size
            page = os.pread(self._descriptor, self._page_size, offset)
            # The log can name a page past the end of the file, from a transaction that was undone.
            spans = _leftovers(page) if page else []
            if spans and not _hold_no_cell(spans, page):
                raise StorageError(f"It is deleted, but {self._path} is damaged and may hold copies. Restore a backup.")
            for start, end in spans:
                while start < end:
                    start += os.pwrite(self._descriptor, bytes(end - start), offset + start)

    def sync(self) -> None:
        os.fsync(self._descriptor)


def _leftovers(page: bytes) -> list[tuple[int, int]]:
    """The unused spans of a B-tree page that are not all zeros. The first page has only the schema, and is left out."""
    if not (header_size := _HEADER_SIZES.get(page[0])):
        return []
    block, cells, content = struct.unpack_from(">HHH", page, 1)
    spans = [(header_size + 2 * cells, content or 2**16)]
    # Free blocks are chained in order. Each starts with the offset of the next, and its own size.
    while max(spans[-1]) <= block <= len(page) - 4:
        following, size = struct.unpack_from(">HH", page, block)
        spans.append((block + 4, block + size))
        block = following
    return [(start, end) for start, end in spans if page[start:end] != bytes(max(end - start, 0))]


def _hold_no_cell(spans: list[tuple[int, int]], page: bytes) -> bool:
    """Checks the spans against the page's list of cells, so that a damaged page is not made worse."""
    if any(end > len(page) for _, end in spans):
        return False
    cells = struct.unpack_from(f">{int.from_bytes(page[3:5])}H", page, _HEADER_SIZES[page[0]])
    return not any(start <= cell < end for start, end in spans for cell in cells)


def _descriptor(path: Path) -> int:
    """A descriptor that is never closed, since that would release all of SQLite's POSIX locks on the file."""
    # The file may have been replaced, and a program that turns itself into a daemon closes every descriptor.
    with suppress(KeyError, OSError):
        if os.path.samestat(os.fstat(_descriptors[path]), path.stat()):
            return _descriptors[path]
    _descriptors[path] = os.open(path, os.O_RDWR)
    return _descriptors[path]
