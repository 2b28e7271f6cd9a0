"""A ledger and its indexer with no worker behind them, so that a test decides when the index is synced."""

import zlib
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from factkeep.domain.items import Message
from factkeep.models.embedder import Embedder, Vectors, whole
from factkeep.settings import Settings
from factkeep.stores.ledger import Ledger
from factkeep.stores.ledger.index_state import Generation, IndexState
from factkeep.stores.vectors.indexer import Indexer
from factkeep.stores.vectors.protocol import Partition, VectorIndex
from factkeep.testing import HashEmbeddings

WIDTH = 64


def packed(text: str) -> bytes:
    """One to three random rows that depend on the text alone."""
    random = np.random.default_rng(zlib.crc32(text.encode()))
    return random.integers(-127, 128, (random.integers(1, 4), WIDTH), dtype=np.int8).tobytes()


def vector(text: str) -> Vectors:
    return whole(packed(text), WIDTH)


def notes(count: int, start: int = 0) -> list[str]:
    return [f"note {number}" for number in range(start, start + count)]


class Harness:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ledger = Ledger(settings, Embedder(HashEmbeddings(WIDTH)))
        self.indexer = Indexer(self.ledger, settings)
        self.state = IndexState(self.ledger.db)

    @property
    def generation(self) -> Generation:
        return self.state.generation()

    @property
    def folder(self) -> Path:
        return self.settings.data_dir / "index" / str(self.generation.name)

    @property
    def index(self) -> VectorIndex:
        """The store itself, bypassing the indexer, which would fill any gaps from the ledger."""
        index = self.indexer._generations.open(self.generation)
        assert index
        return index

    def add(self, user: str, texts: Iterable[str]) -> None:
        embedded = {text: packed(text) for text in texts}
        with self.ledger.write(user, embedded) as write:
            write.insert([Message(write.new_key(), text, datetime.now(UTC), "user", text) for text in embedded])

    def edit(self, user: str, key: int, text: str) -> None:
        with self.ledger.write(user, {text: packed(text)}) as write:
            old = write.items([key])[key]
            write.replace(old, replace(old, text=text))

    def remove(self, user: str, keys: Iterable[int]) -> None:
        with self.ledger.write(user) as write:
            write.remove(write.items(list(keys)).values())

    def sync(self) -> None:
        self.indexer.sync(wait=True)

    def nearest(self, user: str, text: str, limit: int = 5) -> list[int]:
        return self.indexer.nearest(self.ledger.owner(user), vector(text), limit)

    def exact(self, user: str, text: str, limit: int = 5) -> list[int]:
        """The right answer, worked out from the texts."""
        with self.ledger.read(user) as read:
            items = read.items(range(1, read.owner.size + 1))
        query = vector(text)
        return sorted(items, key=lambda key: -float(vector(items[key].text) @ query))[:limit]

    def stored(self, user: str) -> set[int]:
        """The keys that the store holds for a small user."""
        owner = self.ledger.owner(user)
        found = self.index.nearest(Partition(owner.key, owner.size), vector(""), owner.size)
        return {match.key for match in found}

    def close(self) -> None:
        self.indexer.close()
        self.ledger.close()
