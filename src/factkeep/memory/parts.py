"""Opens the parts behind a `Memory`, wires them together, and closes them."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from factkeep.domain import blocks
from factkeep.domain.errors import ConfigurationError
from factkeep.entities.cache import LastGraph
from factkeep.gate import Gate
from factkeep.memory.baton import Baton
from factkeep.memory.retention import Retention
from factkeep.memory.tasks import Embedding, Extracting
from factkeep.memory.worker import Worker
from factkeep.recall import Recall
from factkeep.stores.indexer import Indexer
from factkeep.stores.ledger import Ledger
from factkeep.stores.transfer.source import refuse_if_moved
from factkeep.vault.vaults import Vaults

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor
    from langchain_core.language_models import BaseChatModel

    from factkeep.domain.items import Owner
    from factkeep.domain.proposals import Extractor
    from factkeep.models.embedder import Embedder
    from factkeep.settings import Settings
    from factkeep.stores.checkpointers import Checkpointer


class Parts:
    def __init__(
        self,
        settings: Settings,
        embedder: Embedder,
        extractor: Extractor,
        model: str | BaseChatModel | None,
        reranker: BaseDocumentCompressor | None,
    ) -> None:
        self.settings = settings
        self.embedder = embedder
        self.extractor = extractor
        self.model = model
        # Calls over a network are better overlapped.
        self.baton = Baton(wanted=embedder.is_local and not settings.database_url and not reranker)
        self._opening = threading.Lock()
        self._checkpointer: Checkpointer | None = None
        refuse_if_moved(settings)
        self.ledger = Ledger(settings, embedder)
        self.indexer = Indexer(self.ledger, settings)
        self.last_graph = LastGraph()
        self.gate = Gate(self.ledger, embedder, extractor.name, settings)
        self.vaults = Vaults(self.ledger, self.gate)
        self.recall = Recall(
            self.ledger, embedder, self.indexer.nearest, self.catch_up, cache_mb=settings.cache_mb, reranker=reranker
        )
        # Batching saves model calls, and the verbatim extractor makes none.
        batched = settings.policy == "batched" and extractor.name != "verbatim"
        self.worker = Worker(
            self.ledger,
            self.indexer,
            Extracting(self.ledger, self.gate, self.recall, extractor, batched=batched),
            Embedding(self.ledger, embedder),
            Retention(self.ledger, settings, lambda thread_id: self.checkpointer.delete_thread(thread_id)),
            threads=0 if settings.policy == "on_request" else settings.workers,
            when_idle=self._consolidate if settings.consolidate_on_idle else None,
        )

    @property
    def checkpointer(self) -> Checkpointer:
        from factkeep.stores.checkpointers import open_checkpointer

        with self._opening:
            if self._checkpointer is None:
                self._checkpointer = open_checkpointer(self.settings, self.ledger.codec)
            return self._checkpointer

    def drop_cached(self, owner_key: int) -> None:
        """Clears what this process keeps of an owner's. Caches that are not kept by owner are cleared whole."""
        self.recall.drop(owner_key)
        self.embedder.drop_cached()
        self.vaults.drop_cached()
        self.last_graph.drop()
        blocks.drop_cached()

    def catch_up(self, name: str, owner: Owner) -> bool:
        """Takes in any edits to the owner's vault, and says whether the owner must be read again."""
        if behind := not self.vaults.is_in_step(name, owner):
            self.vaults.sync(name)
        return behind

    def _consolidate(self, stopping: Callable[[], bool]) -> None:
        from factkeep.memory.consolidating import consolidate_idle

        consolidate_idle(self, stopping)

    def close(self, *, checkpointer: bool = True) -> None:
        # A process that only read owes the queue nothing.
        self.worker.close(finish=self.ledger.written)
        self.vaults.close()
        self.indexer.close()
        if self._checkpointer and checkpointer:
            self._checkpointer.close()
        self.ledger.close()


class Opener:
    """Gives the parts, which it opens on first use, and closes them once nothing can reach it any more."""

    def __init__(self, open_parts: Callable[[], Parts]) -> None:
        self._open_parts = open_parts
        self._lock = threading.Lock()
        self._parts: Parts | None = None
        self._closed = False
        self._process = 0

    def __call__(self) -> Parts:
        if self._parts and self._process != os.getpid():
            raise ConfigurationError(
                "This Memory was opened before the process forked, and its connections and threads are the parent's. "
                "Make the Memory and the graph in each worker: with gunicorn, leave out --preload."
            )
        with self._lock:
            if self._closed:
                raise ConfigurationError("This Memory is closed. Make a new one.")
            if self._parts is None:
                self._parts, self._process = self._open_parts(), os.getpid()
                self._finalizer = weakref.finalize(self, _close_abandoned, self._parts, self._process)
            return self._parts

    def close(self) -> None:
        with self._lock:
            parts, self._parts, self._closed = self._parts, None, True
        if parts and self._finalizer.detach() and self._process == os.getpid():
            parts.close()


def _close_abandoned(parts: Parts, process: int) -> None:
    if process != os.getpid():
        return
    if not threading.main_thread().is_alive():  # The program is exiting.
        parts.close()
        return
    # The garbage collector may call this on any thread, under any lock. A graph may still be using the checkpointer,
    # which closes itself when it is collected.
    threading.Thread(target=parts.close, kwargs={"checkpointer": False}, name="factkeep-close", daemon=False).start()
