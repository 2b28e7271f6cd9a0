"""The front door: each call checks its arguments, names its scope and delegates."""

from __future__ import annotations

import asyncio
import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self, get_args

from factkeep.domain.async_methods import async_method
from factkeep.domain.consolidation import ARCHIVE_AFTER_DAYS, MAX_TOKENS, Consolidation
from factkeep.domain.errors import ConfigurationError, InvalidInputError
from factkeep.domain.inputs import (
    Metadata,
    When,
    checked_count,
    checked_id,
    checked_thread_id,
    clean_metadata,
    clean_text,
    fact_text,
    to_datetime,
)
from factkeep.domain.items import NEW, FactKind, Version, current_version
from factkeep.domain.proposals import Extractor
from factkeep.domain.results import Context, Fact, Hit, Receipt, Revision, Status, Table
from factkeep.domain.scope import Scope
from factkeep.extraction import open_extractor
from factkeep.extraction.job import ExtractionJob
from factkeep.facts.consolidation.steps import Consolidator
from factkeep.facts.entities import Entities
from factkeep.facts.facts import FactEdit, FactWriter, revisions
from factkeep.facts.intake import Messages, drafts_of
from factkeep.facts.messages import MessageWriter
from factkeep.memory.threads import Threads
from factkeep.memory.worker import Worker
from factkeep.models.embedder import Embedder
from factkeep.models.json_model import JsonModel
from factkeep.notes.archive import Archive
from factkeep.notes.blocks import Blocks
from factkeep.notes.notes import Notes
from factkeep.notes.vault.doctor import Doctor
from factkeep.notes.vault.sleeptime import Sleeptime
from factkeep.notes.vault.sync import VaultSync
from factkeep.notes.vault.vault import Vault, search_with_notes
from factkeep.privacy.audit import Audit
from factkeep.privacy.consent import Consents
from factkeep.privacy.erase import Eraser
from factkeep.privacy.forget import Forgetter, remove
from factkeep.privacy.review import Review
from factkeep.privacy.spaces import Spaces
from factkeep.recall import Recall
from factkeep.recall.context import CONTEXT_TOKENS
from factkeep.settings import Settings, StoreName
from factkeep.stores.ledger import Ledger, accounts
from factkeep.stores.storage import Storage
from factkeep.stores.threads import ThreadRegistry

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel
    from langchain_core.retrievers import BaseRetriever
    from langgraph.checkpoint.base import BaseCheckpointSaver

    from factkeep.stores.checkpointers import Checkpointer
    from factkeep.stores.vectors.indexer import Indexer


class Memory:
    """Long-term memory for many users. Safe to share between threads, and its data between processes.

    An argument left as None comes from its `FACTKEEP_*` variable or `.env`; `settings` takes any other field of
    `Settings`. Storage opens on first use. Each call has an async twin with an `a` in front.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        store: StoreName | None = None,
        database_url: str | None = None,
        model: str | BaseChatModel | None = None,
        embeddings: str | Embeddings | None = None,
        extractor: str | Extractor | None = None,
        encryption_key: str | bytes | None = None,
        *,
        reranker: BaseDocumentCompressor | None = None,
        **settings: Any,
    ) -> None:
        self.settings = Settings.load(
            data_dir=data_dir,
            store=store,
            database_url=database_url,
            extractor=extractor if isinstance(extractor, str) else None,
            encryption_key=encryption_key,
            **settings,
        )
        self.model = model or self.settings.memory_model or self.settings.model
        if extractor is None or isinstance(extractor, str):
            name = self.settings.extractor or ("llm" if self.model else "verbatim")
            extractor = open_extractor(name, self.model, self.settings)
        elif not isinstance(extractor, Extractor):
            raise ConfigurationError("Your own extractor needs a `name` and an `extract(batch)` method.")
        self.extractor = extractor
        self.embedder = Embedder(embeddings or self.settings.embeddings, self.settings.embedding_timeout)

        # The features, which the graph, the tools and the other surfaces also use. Making them does no I/O.
        json_model = JsonModel(self.model) if self.model else None
        self.storage = storage = Storage(self.settings, self.embedder)
        self.thread_registry = ThreadRegistry(storage)
        self._vaults = vaults = VaultSync(storage)
        self.recall = Recall(storage, vaults.catch_up, reranker)
        self.extraction = ExtractionJob(storage, self.recall, extractor)
        self.message_writer = MessageWriter(storage, self.extraction.kind, forget=remove)
        self.fact_writer = FactWriter(storage)
        self.forgetter = Forgetter(storage, vaults)
        self.consolidator = Consolidator(storage, extractor, json_model, self.recall.related)
        self.worker = Worker(storage, self.extraction, self.consolidator)
        self._eraser = Eraser(storage, self.thread_registry, vaults, self.forgetter)

        # The public namespaces.
        self.review = Review(storage)
        self.entities = Entities(storage)
        self.consent = Consents(storage, self.forgetter)
        self.spaces = Spaces(storage, self.fact_writer)
        self.audit = Audit(storage)
        self.notes = Notes(storage, vaults)
        self.blocks = Blocks(storage, self.notes)
        self.archive = Archive(storage, self.message_writer, self.recall)
        self.threads = Threads(self.thread_registry, self.blocks, vaults, self.recall)
        sleeptime = Sleeptime(vaults, json_model, self.consolidator, self.worker.flush)
        doctor = Doctor(vaults, self.notes, self.recall, self.worker.flush)
        self.vault = Vault(vaults, self.notes, self.recall, sleeptime, doctor)

        storage.on_open = self.worker.start
        self._finalizer = weakref.finalize(self, _close_abandoned, storage, self.worker, vaults)

    def add(
        self,
        messages: Messages,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        thread_id: str | None = None,
        at: When | None = None,
        metadata: Metadata | None = None,
    ) -> list[str]:
        """Saves messages and returns our ids for them. They are durable and searchable; extraction follows.

        A message's own `id` is unique within its thread: adding it again changes nothing, and new text under it
        is an edit. System messages and messages with no text are left out.
        """
        scope = Scope(user_id, agent_id, project_id)
        drafts = drafts_of(
            messages,
            place=scope.place,
            thread_id=None if thread_id is None else checked_thread_id(thread_id),
            at=to_datetime(at, "at") or datetime.now().astimezone(),
            metadata=clean_metadata(metadata),
        )
        return self.message_writer.save(scope, drafts, dated=at is not None) if drafts else []

    def flush(self, *, user_id: str | None = None) -> None:
        """Runs what is queued, for all users or for one. Raises if any of it fails, and keeps that for a retry."""
        self.worker.flush(None if user_id is None else checked_id(user_id, "user_id"))

    def remember(
        self,
        text: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        metadata: Metadata | None = None,
        at: When | None = None,
        kind: FactKind = "semantic",
        category: str | None = None,
        pinned: bool = False,
    ) -> Fact:
        """States a fact outright, with no model call. Stating it again returns the same fact."""
        scope = Scope(user_id, agent_id, project_id, space)
        if kind not in get_args(FactKind):
            raise InvalidInputError(f"kind must be one of {', '.join(get_args(FactKind))}, not {kind!r:.40}.")
        now = datetime.now().astimezone()
        draft = Version(
            key=NEW,
            fact=NEW,
            text=fact_text(text),
            at=to_datetime(at, "at") or now,
            recorded_at=now,
            kind=kind,
            category=None if category is None else checked_id(category, "category"),
            pinned=bool(pinned),
            place=scope.place,
            metadata=clean_metadata(metadata),
        )
        fact = self.fact_writer.remember(scope, draft, dated=at is not None)
        if pinned or kind == "procedure":
            self._warn_if_overfull(scope)
        return fact

    def search(
        self,
        query: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        limit: int = 5,
        min_score: float | None = None,
        where: Mapping[str, Any] | None = None,
        as_of: When | None = None,
        now: When | None = None,
        archived: bool = False,
    ) -> list[Hit]:
        """Facts and messages, best first. `where` filters on metadata, and `now` anchors "last week"."""
        if not isinstance(min_score, int | float | None):
            raise InvalidInputError(f"min_score must be a number from 0 to 1, not {min_score!r:.40}.")
        hits = search_with_notes(
            self._vaults,
            self.recall,
            Scope(user_id, agent_id, project_id, space),
            clean_text(query, "query"),
            limit=checked_count(limit, "limit"),
            min_score=min_score,
            where=where,
            as_of=to_datetime(as_of, "as_of", end_of_day=True),
            now=to_datetime(now, "now"),
            archived=archived,
        )
        return Table(hits)

    def as_retriever(
        self,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        limit: int = 5,
        min_score: float | None = None,
        where: Mapping[str, Any] | None = None,
        as_of: When | None = None,
    ) -> BaseRetriever:
        """`search` with these arguments, as a LangChain retriever."""
        from factkeep.memory.retriever import MemoryRetriever

        scope = Scope(user_id, agent_id, project_id, space)
        search = partial(self.search, user_id=scope.user_id, agent_id=agent_id, project_id=project_id, space=space)
        return MemoryRetriever(search=partial(search, limit=limit, min_score=min_score, where=where, as_of=as_of))

    def context(
        self,
        query: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        max_tokens: int = CONTEXT_TOKENS,
        now: When | None = None,
    ) -> Context:
        """What the retrieve node gives the model when `query` opens a thread."""
        return self.recall.context(
            Scope(user_id, agent_id, project_id),
            clean_text(query, "query"),
            max_tokens=checked_count(max_tokens, "max_tokens"),
            now=to_datetime(now, "now"),
        )

    def facts(
        self,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        as_of: When | None = None,
        known_at: When | None = None,
        author: str | None = None,
        limit: int | None = None,
        offset: int = 0,
        newest_first: bool = False,
    ) -> list[Fact]:
        """What is true now, or was on `as_of`, oldest first; with `known_at`, as it was believed then."""
        scope = Scope(user_id, agent_id, project_id, space)
        when, known = to_datetime(as_of, "as_of", end_of_day=True), to_datetime(known_at, "known_at", end_of_day=True)
        limit, offset = (
            None if limit is None else checked_count(limit, "limit"),
            checked_count(offset, "offset"),
        )
        with self.storage.reading(scope) as reader:
            if known or author:
                # Neither can be matched in SQL, so the page is cut here.
                found = reader.facts_as_known(scope.place, when or known or reader.owner.now, known or reader.owner.now)
                versions = [
                    v for v in found[:: -1 if newest_first else 1] if not author or author in (v.author, v.creator)
                ][offset:][:limit]
            else:
                versions = reader.facts(scope.place, when or reader.owner.now, limit, offset, newest_first=newest_first)
        return Table(Fact.of(version, reader.owner) for version in versions)

    def fact(
        self,
        fact_id: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
    ) -> Fact:
        """One fact as it stands now or, if it has ended, as it last stood."""
        scope = Scope(user_id, agent_id, project_id, space)
        with self.storage.reading(scope) as reader:
            history = reader.history_in(scope.place, checked_id(fact_id, "fact_id"))
        return Fact.of(current_version(history, reader.owner.now), reader.owner)

    def get(
        self,
        id: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
    ) -> Hit:
        """The fact or message behind a hit's id, with its full text."""
        scope = Scope(user_id, agent_id, project_id, space)
        with self.storage.reading(scope) as reader:
            found = reader.behind(scope.place, checked_id(id, "id"))
        versions = [item for item in found if isinstance(item, Version)]
        return Hit.of(current_version(versions, reader.owner.now) if versions else found[0], reader.owner)

    def update(
        self,
        fact_id: str,
        text: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        metadata: Metadata | None = None,
        at: When | None = None,
        pinned: bool | None = None,
        revision: int | None = None,
    ) -> Fact:
        """Keeps the id and adds a version that is true from `at`. `metadata`, if given, replaces the old.

        With the `revision` that the caller last saw, a change made since then raises `ConflictError`.
        """
        change = {"id": fact_id, "text": text, "metadata": metadata, "at": at, "pinned": pinned, "revision": revision}
        return self.batch_update([change], user_id=user_id, agent_id=agent_id, project_id=project_id, space=space)[0]

    def batch_update(
        self,
        changes: Iterable[Mapping[str, Any]],
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
    ) -> list[Fact]:
        """`update` for each dict of `id`, `text`, and any of its options. All happen, or none."""
        if not isinstance(changes, Iterable):
            raise InvalidInputError(f"changes must be a list of dicts, not {type(changes).__name__}.")
        scope, checked = Scope(user_id, agent_id, project_id, space), list(map(FactEdit.read, changes))
        facts = self.fact_writer.update(scope, checked)
        if any(change.pinned for change in checked):
            self._warn_if_overfull(scope)
        return facts

    def history(
        self,
        fact_id: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
    ) -> list[Revision]:
        """Every version of a fact in the order they were true, with when, who, why and the evidence."""
        scope = Scope(user_id, agent_id, project_id, space)
        with self.storage.reading(scope) as reader:
            return Table(revisions(reader, reader.history_in(scope.place, checked_id(fact_id, "fact_id")), scope.place))

    def forget(
        self,
        id: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
    ) -> Receipt:
        """Removes a fact or a message for good, with its source words, their echoes and all derived from it."""
        return self.forgetter.forget(Scope(user_id, agent_id, project_id, space), checked_id(id, "id"))

    def erase(
        self,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        checkpointers: Iterable[BaseCheckpointSaver[Any]] = (),
    ) -> Receipt:
        """Removes everything of a user's, threads included; with an agent or project, all stored under that.

        `checkpointers` are the app's own, if no turn has used them in this process.
        """
        for saver in checkpointers:
            self.thread_registry.track(saver)
        return self._eraser.erase(Scope(user_id, agent_id, project_id))

    def delete_thread(self, thread_id: str, *, user_id: str) -> None:
        """Deletes a thread's checkpoints, and so its transcript. Long-term memory keeps what it has."""
        self._eraser.delete_thread(Scope(user_id), checked_thread_id(thread_id))

    def consolidate(
        self,
        *,
        user_id: str | None = None,
        dry_run: bool = False,
        max_tokens: int = MAX_TOKENS,
        archive_after_days: int = ARCHIVE_AFTER_DAYS,
    ) -> Consolidation:
        """Rereads, merges, summarises and archives the facts of one user or of all, and compacts the index."""
        return self.consolidator.run(
            user_id=user_id,
            dry_run=dry_run,
            max_tokens=max_tokens,
            archive_after_days=archive_after_days,
        )

    def status(self, *, user_id: str | None = None) -> Status:
        """Counts of what is stored, queued and failed, and tokens spent, for one user or for all."""
        return accounts.status(self.ledger, None if user_id is None else checked_id(user_id, "user_id"))

    def close(self) -> None:
        """Finishes what queued work it can in a bounded time; the rest waits for the next process."""
        if self._finalizer.detach():
            _close(self.storage, self.worker, self._vaults)

    aadd = async_method(add)
    aflush = async_method(flush)
    aremember = async_method(remember)
    asearch = async_method(search)
    acontext = async_method(context)
    afacts = async_method(facts)
    afact = async_method(fact)
    aget = async_method(get)
    aupdate = async_method(update)
    abatch_update = async_method(batch_update)
    ahistory = async_method(history)
    aforget = async_method(forget)
    aerase = async_method(erase)
    adelete_thread = async_method(delete_thread)
    aconsolidate = async_method(consolidate)
    astatus = async_method(status)
    aclose = async_method(close)

    @property
    def checkpointer(self) -> Checkpointer:
        """Short-term memory in the same place as this long-term memory, for any LangGraph graph."""
        return self.storage.checkpointer

    @property
    def store(self) -> str:
        """The vector store in use: "chroma", "lancedb" or "postgres"."""
        return self.storage.indexer.store

    @property
    def ledger(self) -> Ledger:
        return self.storage.ledger

    @property
    def indexer(self) -> Indexer:
        return self.storage.indexer

    def __enter__(self) -> Self:
        self.storage.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self.storage.open)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _warn_if_overfull(self, scope: Scope) -> None:
        """Building a context logs a warning if the pinned facts do not fit."""
        if scope.space is None:
            self.recall.context(scope, "", max_tokens=CONTEXT_TOKENS, now=None)


def _close(storage: Storage, worker: Worker, vaults: VaultSync, *, checkpointer: bool = True) -> None:
    if storage.is_open:
        # A process that only read owes the queue nothing.
        worker.close(finish=storage.ledger.written)
        vaults.close()
    storage.close(checkpointer=checkpointer)


def _close_abandoned(storage: Storage, worker: Worker, vaults: VaultSync) -> None:
    """Closes a `Memory` that nothing refers to any more, or that is still open when the program ends."""
    if not (storage.is_open and threading.main_thread().is_alive()):
        _close(storage, worker, vaults)
        return
    # The garbage collector may call this on any thread, under any lock. A graph may still be using the checkpointer,
    # which closes itself when it is collected.
    closing = partial(_close, storage, worker, vaults, checkpointer=False)
    threading.Thread(target=closing, name="factkeep-close", daemon=False).start()
