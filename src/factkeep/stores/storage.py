"""One memory's storage: it opens on first use, and every read and write of an owner's data starts here."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar, get_args
from weakref import WeakSet

from factkeep.domain.errors import ConfigurationError, EmbeddingError, NotAllowedError, NotFoundError
from factkeep.domain.forks import BACKGROUND_WORK, after_fork
from factkeep.domain.items import Access, Item, Message, Version
from factkeep.domain.scope import Scope
from factkeep.language.secrets import masked, masked_data
from factkeep.models.embedder import Embedder
from factkeep.settings import Settings
from factkeep.stores.ledger import Ledger, tombstones
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.sqlite_files import refuse_if_moved
from factkeep.stores.vectors.indexer import Indexer

if TYPE_CHECKING:
    from factkeep.stores.checkpointers import Checkpointer

logger = logging.getLogger("factkeep")

ItemT = TypeVar("ItemT", Message, Version)


class Cache(Protocol):
    """Anything that keeps users' data in this process."""

    def drop(self, user_id: str, owner_key: int, /) -> None: ...


class OpenStores(NamedTuple):
    ledger: Ledger
    indexer: Indexer
    process: int


class Storage:
    """Safe to share between threads. Making one does no I/O."""

    def __init__(self, settings: Settings, embedder: Embedder) -> None:
        self.settings = settings
        self.embedder = embedder
        self.on_open: Callable[[], None] = lambda: None
        self._caches: WeakSet[Cache] = WeakSet()
        self._opening = threading.RLock()
        self._opened: OpenStores | None = None
        self._checkpointer: Checkpointer | None = None
        self._closed = False
        self._inherited: list[OpenStores] = []
        after_fork(self._reopen_on_next_use)

    @property
    def ledger(self) -> Ledger:
        return self.open().ledger

    @property
    def indexer(self) -> Indexer:
        return self.open().indexer

    @property
    def checkpointer(self) -> Checkpointer:
        from factkeep.stores.checkpointers import open_checkpointer

        ledger = self.ledger
        if self._checkpointer is not None:
            return self._checkpointer
        with BACKGROUND_WORK.working(), self._opening:
            if self._checkpointer is None:
                self._checkpointer = open_checkpointer(self.settings, ledger.codec, ledger.db)
            return self._checkpointer

    @property
    def is_open(self) -> bool:
        """Whether this process has used it. A forked child starts its own background threads on first use."""
        return self._opened is not None and self._opened.process == os.getpid()

    def close(self, *, checkpointer: bool = True) -> None:
        with self._opening:
            opened = self._opened if self.is_open else None
            self._opened, self._closed = None, True
        if opened:
            opened.indexer.close()
            if self._checkpointer and checkpointer:
                self._checkpointer.close()
            opened.ledger.close()

    @contextmanager
    def reading(self, scope: Scope, needed: Access = "read") -> Iterator[Reader]:
        """A reader of the scope's owner. In a shared space, the user must have the access `needed`."""
        with self.ledger.read(scope.owner) as reader:
            check_access(reader, scope, needed)
            yield reader

    @contextmanager
    def writing(self, scope: Scope, new: Sequence[Item] = (), *, create: bool = False) -> Iterator[Transaction]:
        """A transaction on the scope's owner. The `new` items are embedded first, so that no model runs under a lock.

        Without `create`, a user who is unknown or has been erased reads as empty and stays so.
        """
        with self.ledger.write(scope.owner, self.embed(new), create=create and scope.space is None) as tx:
            check_access(tx, scope, "write")
            if new and tx.owner.has_tombstones:
                tombstones.recognise(tx, new)
            yield tx

    @contextmanager
    def removing(self, scope: Scope, action: str, subject: str | None = None) -> Iterator[Transaction]:
        """A transaction that goes in the audit trail, and whose deletions are off the disk when the block ends."""
        with self.writing(scope) as tx:
            yield tx
            tx.log(scope.user_id, action, subject)
        self.ledger.db.scrub()

    def checked(self, scope: Scope) -> Scope:
        """The scope, once the user's access to its shared space has been checked."""
        if scope.space is None:
            return scope
        with self.reading(scope):
            return scope

    def embed(self, items: Sequence[Item]) -> Mapping[str, bytes]:
        """Packed vectors by text, or none if the embedder is unreachable. The worker embeds those items later."""
        try:
            return _vectors_of(self.embedder, items)
        except EmbeddingError as error:
            # A provider's own message may quote the text, so only its kind is logged.
            cause = type(error.__cause__ or error).__name__
            logger.warning("The embedder failed with %s. Keywords find what is saved until it is back.", cause)
            return {}

    def masked_text(self, text: str) -> str:
        """The text as it may be stored: without its secrets, unless the app has turned masking off."""
        return masked(text) if self.settings.mask_secrets else text

    def masked(self, item: ItemT) -> ItemT:
        if not self.settings.mask_secrets:
            return item
        return replace(item, text=masked(item.text), metadata=item.metadata and masked_data(item.metadata))

    def register_cache(self, cache: Cache) -> None:
        """Includes the cache in `drop_cached`. Only a weak reference to it is kept."""
        self._caches.add(cache)

    def drop_cached(self, user_id: str, owner_key: int) -> None:
        """Clears an erased user out of every cache in this process."""
        self.embedder.drop_cached()
        for cache in list(self._caches):
            cache.drop(user_id, owner_key)

    def open(self) -> OpenStores:
        if opened := self._opened:
            if opened.process != os.getpid():
                raise ConfigurationError(
                    "This Memory was opened before a fork that did not run Python's fork hooks. Make the Memory and "
                    "the graph in each worker. With uWSGI, set lazy-apps."
                )
            return opened
        with BACKGROUND_WORK.working(), self._opening:
            if self._closed:
                raise ConfigurationError("This Memory is closed. Make a new one.")
            if self._opened is None:
                refuse_if_moved(self.settings)
                ledger = self._inherited[-1].ledger if self._inherited else Ledger(self.settings, self.embedder)
                self._opened = OpenStores(ledger, Indexer(ledger, self.settings), os.getpid())
                self.on_open()
            return self._opened

    def _reopen_on_next_use(self) -> None:
        """The ledger and the checkpointer reconnect by themselves, since a graph may be holding the checkpointer."""
        self._opening = threading.RLock()
        if self._opened:
            # The parent's indexer is never used here. Collecting it could release a lock that the parent holds.
            self._inherited.append(self._opened)
            self._opened.ledger.written, self._opened = False, None


def check_access(reader: Reader, scope: Scope, needed: Access) -> None:
    """Checks the user's grant on a shared space. A space that they cannot read raises `NotFoundError`.

    Inside a transaction on the space this holds until the commit, since revoking takes the same lock.
    """
    if scope.space is None:
        return
    if (access := reader.access(scope.user_id).get(scope.space)) is None:
        raise NotFoundError("space", scope.space)
    if get_args(Access).index(access) < get_args(Access).index(needed):
        raise NotAllowedError(f"This needs {needed} access to the space {scope.space!r}. Ask its admin for a grant.")


def embed_pending(ledger: Ledger, embedder: Embedder, owner: str, keys: Collection[int]) -> None:
    """Embeds items that were saved without vectors. Raises if the embedder is unreachable."""
    with ledger.read(owner) as reader:
        waiting = list(reader.items(keys).values())
    with ledger.write(owner, _vectors_of(embedder, waiting, background=True), create=False) as tx:
        tx.attach_vectors(keys)


def _vectors_of(embedder: Embedder, items: Sequence[Item], *, background: bool = False) -> Mapping[str, bytes]:
    distinct = {text: item for item in items if (text := item.visible)}
    return dict(zip(distinct, embedder.embed(list(distinct.values()), background=background), strict=True))
