"""Keeps the shelves of the owners who were searched lately, within a bound on their bytes."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from factkeep.domain.items import Owner
from factkeep.recall.meanings import Nearest
from factkeep.recall.shelf import Shelf
from factkeep.stores.ledger.entries import Entries


class Cache:
    """Safe to share between threads. Reads of one owner take turns, and never wait for another owner's."""

    def __init__(self, entries: Entries, nearest: Nearest, room: int) -> None:
        self._entries = entries
        self._nearest = nearest
        self._room = room
        self._lock = threading.Lock()
        self._shelves: OrderedDict[int, Shelf] = OrderedDict()
        self._sizes: dict[int, int] = {}
        self.nbytes = 0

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
            size = shelf.nbytes
        self._account(shelf, size)

    def drop(self, owner_key: int) -> None:
        with self._lock:
            self._remove(owner_key)

    def _account(self, shelf: Shelf, size: int) -> None:
        key = shelf.owner.key
        with self._lock:
            if self._shelves.get(key) is not shelf:
                return
            self.nbytes += size - self._sizes.get(key, 0)
            self._sizes[key] = size
            if size > self._room:
                self._remove(key)
            while self.nbytes > self._room:
                self._remove(next(iter(self._shelves)))

    def _remove(self, owner_key: int) -> None:
        self._shelves.pop(owner_key, None)
        self.nbytes -= self._sizes.pop(owner_key, 0)
