"""Keeps the shelves of the owners who were searched lately, within a bound on their bytes."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from factkeep.domain.items import Owner
from factkeep.recall.meanings import Nearest
from factkeep.recall.shelf import Shelf
from factkeep.stores.ledger.entries import Entries

# Text takes many times the bytes of its outline and vectors, so only the last few owners keep theirs.
_TEXT_SHARE = 1 / 16


class Cache:
    """Safe to share between threads. Reads of one owner take turns, and never wait for another owner's."""

    def __init__(self, entries: Entries, nearest: Nearest, room: int) -> None:
        self._entries = entries
        self._nearest = nearest
        self._room = room
        self._lock = threading.Lock()
        self._shelves: OrderedDict[int, Shelf] = OrderedDict()
        self._sizes: dict[int, int] = {}
        self._held = 0
        self._texts: dict[int, int] = {}

    @property
    def nbytes(self) -> int:
        with self._lock:
            return self._held + sum(self._texts.values())

    @contextmanager
    def shelf(self, owner: Owner) -> Iterator[Shelf]:
        """The owner's shelf, up to date. One that turns out too big to keep serves only this read."""
        with self._lock:
            shelf = self._shelves.get(owner.key)
            if shelf is None or shelf.owner.embedder != owner.embedder:
                shelf = self._shelves[owner.key] = Shelf(self._entries, self._nearest, owner, self._room)
            self._shelves.move_to_end(owner.key)
        try:
            with shelf.lock:
                shelf.refresh(owner)
            yield shelf
        except BaseException:
            # It may have been left half updated.
            self.drop(owner.key)
            raise
        with shelf.lock:
            sizes = shelf.nbytes, shelf.text_bytes
        self._account(shelf, *sizes)

    def drop(self, owner_key: int) -> None:
        with self._lock:
            self._remove(owner_key)

    def _account(self, shelf: Shelf, size: int, text: int) -> None:
        key, room = shelf.owner.key, self._room * (1 - _TEXT_SHARE)
        with self._lock:
            if self._shelves.get(key) is not shelf:
                return
            self._held += size - self._sizes.get(key, 0)
            self._sizes[key] = size
            self._texts.pop(key, None)
            self._texts[key] = text
            if size > room:
                self._remove(key)
            while self._held > room:
                self._remove(next(iter(self._shelves)))
            while sum(self._texts.values()) > self._room * _TEXT_SHARE:
                self._drop_text(next(iter(self._texts)))

    def _drop_text(self, owner_key: int) -> None:
        shelf = self._shelves[owner_key]
        del self._texts[owner_key]
        # One that is in use is counted again when that read ends.
        if shelf.lock.acquire(blocking=False):
            shelf.drop_text()
            shelf.lock.release()

    def _remove(self, owner_key: int) -> None:
        self._shelves.pop(owner_key, None)
        self._texts.pop(owner_key, None)
        self._held -= self._sizes.pop(owner_key, 0)
