"""Opens the parts behind a `Memory`, wires them together, and closes them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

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

    def catch_up(self, name: str, owner: Owner) -> bool:
        """Takes in any edits to the owner's vault, and says whether the owner must be read again."""
        if behind := not self.vaults.is_in_step(name, owner):
            self.vaults.sync(name)
        return behind

    def _consolidate(self, stopping: Callable[[], bool]) -> None:
        from factkeep.memory.consolidating import consolidate_idle

        consolidate_idle(self, stopping)

    def close(self) -> None:
        # A process that only read owes the queue nothing.
        self.worker.close(finish=self.ledger.written)
        self.vaults.close()
        self.indexer.close()
        if self._checkpointer:
            self._checkpointer.close()
        self.ledger.close()
