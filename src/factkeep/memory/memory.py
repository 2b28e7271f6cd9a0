"""The front door: each call checks its arguments, names its scope and delegates."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self, get_args

from factkeep.consolidation.report import ARCHIVE_AFTER_DAYS, MAX_TOKENS, Consolidation
from factkeep.domain.errors import ConfigurationError, InvalidInputError
from factkeep.domain.inputs import (
    Metadata,
    When,
    checked_count,
    checked_id,
    clean_metadata,
    clean_text,
    moment,
    statement,
    thread_name,
)
from factkeep.domain.items import FactKind, Version, standing
from factkeep.domain.proposals import Extractor
from factkeep.domain.results import Context, Fact, Hit, Receipt, Revision, Status
from factkeep.domain.scope import Scope
from factkeep.domain.tables import Table
from factkeep.extraction import open_extractor
from factkeep.gate import Gate
from factkeep.gate.drafts import NEW
from factkeep.gate.statements import Change
from factkeep.memory.agency import Agency
from factkeep.memory.archive import Archive
from factkeep.memory.audit import Audit
from factkeep.memory.blocks import Blocks
from factkeep.memory.consent import Consents
from factkeep.memory.entities import Entities
from factkeep.memory.erasure import delete_thread, erase
from factkeep.memory.forgetting import forget
from factkeep.memory.history import revisions
from factkeep.memory.intake import Messages, drafts_of
from factkeep.memory.notes import Notes
from factkeep.memory.parts import Opener, Parts
from factkeep.memory.review import Review
from factkeep.memory.spaces import Spaces
from factkeep.memory.threads import Threads
from factkeep.memory.turns import CONTEXT_TOKENS, Turns
from factkeep.memory.twins import twin
from factkeep.memory.vault import Vault
from factkeep.models.embedder import Embedder
from factkeep.settings import Settings, StoreName
from factkeep.stores.ledger import Ledger, accounts
from factkeep.vault.searching import search_with_notes

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel
    from langchain_core.retrievers import BaseRetriever
    from langgraph.checkpoint.base import BaseCheckpointSaver

    from factkeep.stores.checkpointers import Checkpointer
    from factkeep.stores.indexer import Indexer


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
        self._parts = Opener(partial(Parts, self.settings, self.embedder, extractor, self.model, reranker))
        self.turns = Turns(self._parts)
        self.review = Review(self._parts)
        self.entities = Entities(self._parts)
        self.consent = Consents(self._parts)
        self.spaces = Spaces(self._parts)
        self.audit = Audit(self._parts)
        self.notes = Notes(self._parts)
        self.blocks = Blocks(self._parts)
        self.archive = Archive(self._parts)
        self.agency = Agency(self._parts)
        self.threads = Threads(self._parts, self.turns, self.settings.context_window)
        self.vault = Vault(self._parts)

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
            thread_id=None if thread_id is None else thread_name(thread_id),
            at=moment(at, "at") or datetime.now().astimezone(),
            metadata=clean_metadata(metadata),
        )
        return self._parts().gate.save(scope, drafts, dated=at is not None) if drafts else []

    def flush(self, *, user_id: str | None = None) -> None:
        """Runs what is queued, for all users or for one. Raises if any of it fails, and keeps that for a retry."""
        self._parts().worker.flush(None if user_id is None else checked_id(user_id, "user_id"))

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
            text=statement(text),
            at=moment(at, "at") or now,
            recorded_at=now,
            kind=kind,
            category=None if category is None else checked_id(category, "category"),
            pinned=bool(pinned),
            place=scope.place,
            metadata=clean_metadata(metadata),
        )
        fact = self._parts().gate.remember(scope, draft, dated=at is not None)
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
        parts = self._parts()
        hits = search_with_notes(
            parts.vaults,
            parts.recall,
            parts.gate.scope(user_id, agent_id, project_id, space=space),
            clean_text(query, "query"),
            limit=checked_count(limit, "limit"),
            min_score=min_score,
            where=where,
            as_of=moment(as_of, "as_of", end_of_day=True),
            now=moment(now, "now"),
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
        return self._parts().recall.context(
            Scope(user_id, agent_id, project_id),
            clean_text(query, "query"),
            max_tokens=checked_count(max_tokens, "max_tokens"),
            now=moment(now, "now"),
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
        when, known = moment(as_of, "as_of", end_of_day=True), moment(known_at, "known_at", end_of_day=True)
        limit, offset = (
            None if limit is None else checked_count(limit, "limit"),
            checked_count(offset, "offset"),
        )
        with self._parts().gate.reading(scope) as reader:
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
        with self._parts().gate.reading(scope) as reader:
            history = reader.history_in(scope.place, checked_id(fact_id, "fact_id"))
        return Fact.of(standing(history, reader.owner.now), reader.owner)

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
        with self._parts().gate.reading(scope) as reader:
            found = reader.behind(scope.place, checked_id(id, "id"))
        versions = [item for item in found if isinstance(item, Version)]
        return Hit.of(standing(versions, reader.owner.now) if versions else found[0], reader.owner)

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
        scope, checked = Scope(user_id, agent_id, project_id, space), list(map(Change.read, changes))
        facts = self._parts().gate.update(scope, checked)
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
        with self._parts().gate.reading(scope) as reader:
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
        return forget(self._parts(), Scope(user_id, agent_id, project_id, space), checked_id(id, "id"))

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
            self.turns.track(saver)
        return erase(self._parts(), self.turns, Scope(user_id, agent_id, project_id))

    def delete_thread(self, thread_id: str, *, user_id: str) -> None:
        """Deletes a thread's checkpoints, and so its transcript. Long-term memory keeps what it has."""
        delete_thread(self._parts(), self.turns, Scope(user_id), thread_name(thread_id))

    def consolidate(
        self,
        *,
        user_id: str | None = None,
        dry_run: bool = False,
        max_tokens: int = MAX_TOKENS,
        archive_after_days: int = ARCHIVE_AFTER_DAYS,
    ) -> Consolidation:
        """Rereads, merges, summarises and archives the facts of one user or of all, and compacts the index."""
        from factkeep.memory.consolidating import consolidate

        return consolidate(
            self._parts(),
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
        self._parts.close()

    aadd = twin(add)
    aflush = twin(flush)
    aremember = twin(remember)
    asearch = twin(search)
    acontext = twin(context)
    afacts = twin(facts)
    afact = twin(fact)
    aget = twin(get)
    aupdate = twin(update)
    abatch_update = twin(batch_update)
    ahistory = twin(history)
    aforget = twin(forget)
    aerase = twin(erase)
    adelete_thread = twin(delete_thread)
    aconsolidate = twin(consolidate)
    astatus = twin(status)
    aclose = twin(close)

    @property
    def checkpointer(self) -> Checkpointer:
        """Short-term memory in the same place as this long-term memory, for any LangGraph graph."""
        return self._parts().checkpointer

    @property
    def store(self) -> str:
        """The vector store in use: "chroma", "lancedb" or "postgres"."""
        return self._parts().indexer.store

    @property
    def gate(self) -> Gate:
        return self._parts().gate

    @property
    def ledger(self) -> Ledger:
        return self._parts().ledger

    @property
    def indexer(self) -> Indexer:
        return self._parts().indexer

    def __enter__(self) -> Self:
        self._parts()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._parts)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _warn_if_overfull(self, scope: Scope) -> None:
        """Building a context logs a warning if the pinned facts do not fit."""
        if scope.space is None:
            self._parts().recall.context(scope, "", max_tokens=CONTEXT_TOKENS, now=None)
