"""The `Memory` class. Each method checks its arguments, builds a `Scope` and hands the work to a feature."""

from __future__ import annotations

import asyncio
import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast, get_args

from pydantic import BaseModel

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
from factkeep.domain.profile import ProfileSchema, UserProfile
from factkeep.domain.proposals import Extractor
from factkeep.domain.results import Context, Fact, Hit, Receipt, Revision, Status, Table
from factkeep.domain.scope import Scope
from factkeep.extraction import open_extractor
from factkeep.extraction.job import ExtractionJob
from factkeep.facts.consolidation.steps import Consolidator
from factkeep.facts.entities import Entities
from factkeep.facts.facts import FactEdit, FactWriter, fact_from, revisions
from factkeep.facts.intake import Messages, drafts_of
from factkeep.facts.messages import MessageWriter
from factkeep.memory.operator import Operator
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
from factkeep.privacy.chat_forget import ChatForgetter
from factkeep.privacy.consent import Consents
from factkeep.privacy.erase import Eraser
from factkeep.privacy.forget import Forgetter, forget_items
from factkeep.privacy.review import Review
from factkeep.privacy.spaces import Spaces
from factkeep.recall import Recall
from factkeep.recall.browse import Browse
from factkeep.recall.catalog_job import CatalogJob
from factkeep.recall.context import CONTEXT_TOKENS
from factkeep.recall.filters import fact_filter, kind_filter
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
    """Long-term memory for any number of users.

    One instance is safe to share between threads, and several processes can share its data. Storage opens on first use.
    Each method that reads or writes has an async version with an `a` in front, such as `asearch`. An argument left as
    None is read from its `FACTKEEP_*` environment variable or from `.env`.

    Any method raises `InvalidInputError` for a malformed argument, and `StorageError` if storage is unreachable. A
    method that is given a `space` raises `NotFoundError` if the user is not a member of it, and `NotAllowedError` if
    their access is too low.

    Args:
        data_dir: The data folder. By default it is `.factkeep` at the project's root.
        store: The vector store: "chroma", "lancedb" or "postgres". By default it is the one that the data already uses,
            and "chroma" for new data.
        database_url: A Postgres URL, to keep the data there instead of in SQLite. `store="postgres"` needs it.
        model: The chat model that extracts, summarises and consolidates, as "provider:name" or a LangChain model.
        embeddings: The embedding model, as "provider:name" or LangChain `Embeddings`. By default it is a local one.
        extractor: What turns messages into facts: "llm", "verbatim", "mem0" or your own `Extractor`. By default it is
            "llm" if there is a model, and otherwise "verbatim".
        encryption_key: 32 bytes in URL-safe base64, to encrypt what is stored.
        reranker: A LangChain document compressor that reorders search results.
        profile: False keeps the profile out of prompts. With a pydantic model, extraction also fills its fields.
        **settings: Any other field of `Settings`.

    Attributes:
        review: Proposed facts and changes that wait for the user's approval.
        browse: Filtered lists of facts, messages and threads, a page at a time.
        entities: The people, places and things that facts mention.
        consent: How much each user allows to be remembered.
        spaces: Memory that a team shares.
        audit: Who changed what, and which memories went into which reply.
        notes: Text files, by exact path, with every revision kept.
        blocks: The few short texts that are in every prompt.
        archive: Documents and long passages, which stay out of the prompt until a search finds them.
        threads: A user's conversations.
        vault: The notes by name, synced with a folder of Markdown files.
        operator: Calls that span all users: listing them, their keys, failed jobs, cost, health and public spaces.

    Raises:
        ConfigurationError: A setting is unknown or wrong.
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
        profile: bool | type[BaseModel] | None = None,
        **settings: Any,
    ) -> None:
        is_model = isinstance(profile, type) and issubclass(profile, BaseModel)
        self._profile_schema = ProfileSchema(cast(type[BaseModel], profile)) if is_model else None
        self.settings = Settings.load(
            profile=True if is_model else profile,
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
            extractor = open_extractor(name, self.model, self.settings, self._profile_schema)
        elif not isinstance(extractor, Extractor):
            raise ConfigurationError("Your own extractor needs a `name` and an `extract(batch)` method.")
        if is_model and extractor.name != "llm":
            raise ConfigurationError(
                'A typed profile is filled by the "llm" extractor. Pass model=, or leave out profile=.'
            )
        self.extractor = extractor
        self.embedder = Embedder(embeddings or self.settings.embeddings, self.settings.embedding_timeout)

        # The features, which the graph, the tools and the other surfaces also use. Making them does no I/O.
        json_model = JsonModel(self.model) if self.model else None
        self.storage = storage = Storage(self.settings, self.embedder)
        self.thread_registry = ThreadRegistry(storage)
        self._vaults = vaults = VaultSync(storage)
        self.recall = Recall(storage, vaults.sync_if_stale, reranker)
        self.forgetter = Forgetter(storage, vaults)
        self.chat_forgetter = ChatForgetter(storage, self.forgetter)
        self.extraction = ExtractionJob(storage, self.recall, extractor, self.chat_forgetter.forget_extracted)
        self.message_writer = MessageWriter(storage, self.extraction.kind, forget=forget_items)
        self.fact_writer = FactWriter(storage)
        self.consolidator = Consolidator(storage, extractor, json_model, self.recall.related)
        self.worker = Worker(storage, self.extraction, CatalogJob(storage, self.recall), self.consolidator)
        self._eraser = Eraser(storage, self.thread_registry, vaults, self.forgetter)

        # The public namespaces.
        self.review = Review(storage)
        self.browse = Browse(storage, self.recall)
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
        self.operator = Operator(storage, self.worker.flush)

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
        """Saves messages. They are on disk and searchable on return, and facts are extracted in the background.

        A message's own `id` is unique within its thread. Adding it again changes nothing, and adding new text under the
        same id edits the message. System messages and messages with no text are left out.

        Args:
            messages: A string, a `(role, content)` pair, a dict with `role` and `content`, a LangChain message, or a
                list of these.
            user_id: The user whose memory this is.
            agent_id: Store under this agent, apart from other agents.
            project_id: Store under this project, apart from other projects.
            thread_id: The conversation that the messages belong to.
            at: When they were said, by default now. Words such as "yesterday" count from this time, in its zone.
            metadata: JSON to store with each message, which `search(where=...)` can filter on.

        Returns:
            factkeep's ids for the messages. It is empty if the thread is private or the user has turned memory off.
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
        """Runs the queued extraction and embedding now, and waits for it. Work that fails stays queued for a retry.

        Args:
            user_id: Run only this user's work. By default it runs every user's.

        Raises:
            ExtractionError: The extractor failed. The messages are still saved and searchable.
            EmbeddingError: The embedder failed. Everything is still saved, and is found by keywords.
        """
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
        """Stores a fact as it is given, with no model call. Storing it again returns the same fact.

        Args:
            text: The fact, such as "Is allergic to walnuts".
            user_id: The user whose memory this is.
            agent_id: Store under this agent, apart from other agents.
            project_id: Store under this project, apart from other projects.
            space: Store it in this shared space instead of the user's own memory.
            metadata: JSON to store with the fact, which `search(where=...)` can filter on.
            at: When it became true, by default now.
            kind: "semantic" for something that is true, "episode" for something that happened, or "procedure" for an
                instruction that the agent should always follow.
            category: A label, such as one of the `categories` in the settings.
            pinned: Put it in every context, whatever the query. Allergies and medication are pinned anyway. What is in
                a shared space is only ever recalled, so a pin has no effect there.

        Returns:
            The stored fact.

        Raises:
            NotAllowedError: The user has turned memory off.
        """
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
        kind: str | None = None,
        category: str | None = None,
    ) -> list[Hit]:
        """Searches facts, messages, archived passages and notes, in the user's own memory and their shared spaces.

        Args:
            query: What to look for. It is matched by meaning, by keywords and by any dates that it mentions.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Search only this shared space.
            limit: The most hits to return.
            min_score: Leave out hits that score below this, from 0 to 1. Without it, even weak hits are returned.
            where: A filter on metadata in LangGraph's store syntax, such as `{"priority": {"$gte": 10}}`.
            as_of: Search the facts that were true at this time, and the messages said by then.
            now: The time that words such as "last week" count from.
            archived: Also search what has been archived.
            kind: Only hits of one kind ("fact", "message", "passage", "note"), or only facts of one ("semantic",
                "episode", "procedure").
            category: Only facts of this category.

        Returns:
            The hits, best first.
        """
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
            category=None if category is None else checked_id(category, "category"),
            **kind_filter(kind),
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
        """Wraps `search` as a LangChain retriever. The arguments are fixed here, so a query cannot change the user.

        Args:
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Search only this shared space.
            limit: The most documents to return.
            min_score: Leave out hits that score below this, from 0 to 1.
            where: A filter on metadata, as for `search`.
            as_of: Search the facts that were true at this time, and the messages said by then.

        Returns:
            A retriever that gives one `Document` for each hit.
        """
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
        """Builds the memory text that the graph would give the model if `query` were a thread's first message.

        Args:
            query: The user's message.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            max_tokens: The token budget for the text.
            now: The time that words such as "last week" count from.

        Returns:
            The `text` for the prompt, with the `hits` that went into it and its size in `tokens`.
        """
        return self.recall.context(
            Scope(user_id, agent_id, project_id),
            clean_text(query, "query"),
            max_tokens=checked_count(max_tokens, "max_tokens"),
            now=to_datetime(now, "now"),
        )

    def profile(self, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> UserProfile:
        """Says who the user is: their pinned facts, and those that every prompt has as their profile.

        Args:
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.

        Returns:
            The `text` and the `facts` behind it. If `Memory` was given a pydantic model as its `profile`, `data` is an
            instance of that, and `sources` has the facts behind each field.
        """
        scope = Scope(user_id, agent_id, project_id)
        context = self.recall.context(scope, "", max_tokens=CONTEXT_TOKENS, now=None)
        shown = {hit.id for hit in context.hits}
        facts = self.facts(**scope.ids) if self._profile_schema else []
        with self.storage.reading(scope) as reader:
            histories = filter(None, (reader.history(reader.owner.key_of(id) or 0) for id in shown))
            versions = sorted(
                (current_version(one, reader.owner.now) for one in histories), key=lambda v: (v.at, v.key)
            )
        data, sources = self._profile_schema.filled(facts) if self._profile_schema else (None, {})
        return UserProfile(context.text, tuple(Fact.of(version, reader.owner) for version in versions), data, sources)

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
        kind: FactKind | None = None,
        category: str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> list[Fact]:
        """Lists the facts that are true now, or were true at another time.

        Args:
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Use this shared space instead of the user's own memory.
            as_of: List what was true at this time. By default it is `known_at` if that is given, and otherwise now.
            known_at: Ignore everything that was recorded after this time.
            author: List only the facts that this author created or last changed.
            limit: The most facts to return. By default there is no limit.
            offset: How many facts to skip, for paging.
            newest_first: Order them by when they became true, the latest first.
            kind: List only "semantic", "episode" or "procedure" facts.
            category: List only the facts of this category.
            where: A filter on metadata, as in `search`.

        Returns:
            The facts, by default in the order that they were created.
        """
        scope = Scope(user_id, agent_id, project_id, space)
        when, known = to_datetime(as_of, "as_of", end_of_day=True), to_datetime(known_at, "known_at", end_of_day=True)
        limit, offset = (
            None if limit is None else checked_count(limit, "limit"),
            checked_count(offset, "offset"),
        )
        wanted = fact_filter(author, kind, category, where)
        with self.storage.reading(scope) as reader:
            now, place = reader.owner.now, scope.place
            if known or wanted:
                # These cannot be matched in SQL, so the page is cut here.
                found = (
                    reader.facts_as_known(place, when or known, known) if known else reader.facts(place, when or now)
                )
                found = sorted(found, key=lambda version: version.at)[::-1] if newest_first else found
                versions = list(filter(wanted, found))[offset:][:limit]
            else:
                versions = reader.facts(place, when or now, limit, offset, newest_first=newest_first)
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
        """Reads one fact.

        Args:
            fact_id: The fact's id.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Use this shared space instead of the user's own memory.

        Returns:
            The fact's current version, or its last one if it is no longer true.

        Raises:
            NotFoundError: There is no such fact in this scope.
        """
        scope = Scope(user_id, agent_id, project_id, space)
        with self.storage.reading(scope) as reader:
            history = reader.history_in(scope.place, checked_id(fact_id, "fact_id"))
        return fact_from(history, reader.owner)

    def get(
        self,
        id: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
    ) -> Hit:
        """Reads the fact, message or passage that a search hit refers to.

        Args:
            id: The hit's id.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Use this shared space instead of the user's own memory.

        Returns:
            The item as a hit, with its full text.

        Raises:
            NotFoundError: There is no such item in this scope.
        """
        scope = Scope(user_id, agent_id, project_id, space)
        with self.storage.reading(scope) as reader:
            found = reader.items_for_id(scope.place, checked_id(id, "id"))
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
        """Changes a fact by adding a version to it, if anything differs. The fact keeps its id and its history.

        New text keeps the fact's scope, and the end date and links that it still supports. Any doubt about the fact
        that waits for review is settled.

        Args:
            fact_id: The fact's id.
            text: The new text.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Use this shared space instead of the user's own memory.
            metadata: Replaces the old metadata. None keeps it.
            at: When the change became true. By default new text is dated now, and unchanged text keeps its date.
            pinned: Pins or unpins the fact. None keeps it as it is.
            revision: The `Fact.revision` that you last read, to detect a change since. A shared space requires it.

        Returns:
            The updated fact.

        Raises:
            NotFoundError: There is no such fact in this scope.
            ConflictError: The fact has changed since `revision`.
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
        """Updates several facts in one transaction, so that either all of them change or none does.

        Args:
            changes: One dict for each fact, with `id` and `text`, and optionally `metadata`, `at`, `pinned` and
                `revision` as for `update`.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Use this shared space instead of the user's own memory.

        Returns:
            The updated facts, in the order of `changes`.

        Raises:
            NotFoundError: One of the facts is not in this scope.
            ConflictError: One of the facts has changed since its `revision`.
        """
        if not isinstance(changes, Iterable):
            raise InvalidInputError(f"changes must be a list of dicts, not {type(changes).__name__}.")
        scope, checked = Scope(user_id, agent_id, project_id, space), list(map(FactEdit.read, changes))
        facts = self.fact_writer.update(scope, checked)
        if any(change.pinned for change in checked):
            self._warn_if_overfull(scope)
        return facts

    def correct(
        self,
        fact_id: str,
        text: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        revision: int | None = None,
    ) -> Fact:
        """Replaces words that were always wrong, such as a mistaken birthday. Use `update` for what has changed.

        The new words hold from when the wrong ones did. Those stay in `history`, and are true at no time.

        Args:
            fact_id: The fact's id.
            text: The right words.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Use this shared space instead of the user's own memory.
            revision: The `Fact.revision` that you last read, to detect a change since. A shared space requires it.

        Returns:
            The corrected fact.

        Raises:
            NotFoundError: There is no such fact in this scope.
            ConflictError: The fact has changed since `revision`.
        """
        edit = FactEdit.read({"id": fact_id, "text": text, "revision": revision})
        return self.fact_writer.correct(Scope(user_id, agent_id, project_id, space), edit)

    def retire(
        self,
        fact_id: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        at: When | None = None,
        revision: int | None = None,
    ) -> Fact:
        """Marks a fact as no longer true. It still answers questions about the past, and `update` brings it back.

        Args:
            fact_id: The fact's id.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Use this shared space instead of the user's own memory.
            at: When it stopped being true, by default now.
            revision: The `Fact.revision` that you last read, to detect a change since. A shared space requires it.

        Returns:
            The fact, with its `valid_to`. One that had already ended is left as it is.

        Raises:
            NotFoundError: There is no such fact in this scope.
            ConflictError: The fact has changed since `revision`.
            InvalidInputError: `at` is before the date that the fact was given.
        """
        return self.fact_writer.retire(
            Scope(user_id, agent_id, project_id, space),
            checked_id(fact_id, "fact_id"),
            to_datetime(at, "at"),
            None if revision is None else checked_count(revision, "revision"),
        )

    def history(
        self,
        fact_id: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
    ) -> list[Revision]:
        """Lists every version of a fact.

        Args:
            fact_id: The fact's id.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Use this shared space instead of the user's own memory.

        Returns:
            The versions in the order that they were true, each with its dates, author, reason and supporting quotes.

        Raises:
            NotFoundError: There is no such fact in this scope.
        """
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
        """Permanently removes a fact or a message.

        The sentences that it came from go too, as do the sentences that repeat it and everything derived from it.
        Thread transcripts are not changed: use `delete_thread` for those.

        Args:
            id: The id of a fact or of any search hit.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Use this shared space instead of the user's own memory.

        Returns:
            Counts of what was removed, with the `thread_ids` whose transcripts may still hold it.

        Raises:
            NotFoundError: There is no such item in this scope.
        """
        return self.forgetter.forget(Scope(user_id, agent_id, project_id, space), checked_id(id, "id"))

    def undo_forget(self, *, user_id: str) -> Receipt:
        """Restores what the user's latest forget from the chat removed, if that was within `undo_hours`.

        Each call undoes one more. What `forget` and `erase` removed cannot be restored.

        Args:
            user_id: The user whose memory this is.

        Returns:
            Counts of the facts and messages that are back. Both are 0 if there was nothing to undo.
        """
        return self.chat_forgetter.undo(Scope(user_id))

    def erase(
        self,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        checkpointers: Iterable[BaseCheckpointSaver[Any]] = (),
    ) -> Receipt:
        """Permanently removes everything of a user's, including their notes, threads and grants.

        From a shared space it removes the facts and notes that they alone wrote. A consent policy other than
        "automatic" is kept, so that erasing does not turn memory back on.

        A space with no other member is removed too, unless it is public. A thread that only `add` has named is deleted
        if its checkpoints name the user, and is listed in the receipt if they name nobody. Extraction or consolidation
        that is running meanwhile cannot bring anything back.

        Args:
            user_id: The user to erase.
            agent_id: Remove only what was stored under this agent.
            project_id: Remove only what was stored under this project.
            checkpointers: The app's own checkpointers to delete threads from, if no turn in this process has used them.

        Returns:
            Counts of what was removed. Its `thread_ids` and `remains` list what is left for you to remove.
        """
        for saver in checkpointers:
            self.thread_registry.track(saver)
        return self._eraser.erase(Scope(user_id, agent_id, project_id))

    def delete_thread(self, thread_id: str, *, user_id: str) -> None:
        """Deletes a thread's checkpoints, which hold its transcript. Long-term memory keeps what it has saved.

        Args:
            thread_id: The thread to delete. An unknown id is not an error.
            user_id: The user whose thread it is.

        Raises:
            NotFoundError: The thread belongs to another user.
        """
        self._eraser.delete_thread(Scope(user_id), checked_thread_id(thread_id))

    def consolidate(
        self,
        *,
        user_id: str | None = None,
        dry_run: bool = False,
        max_tokens: int = MAX_TOKENS,
        archive_after_days: int = ARCHIVE_AFTER_DAYS,
    ) -> Consolidation:
        """Tidies the facts: re-extracts verbatim ones, merges duplicates, adds summaries and archives unused ones.

        It then compacts the vector index. Without a model it only merges identical facts, archives and compacts.

        A fact that changes while the model reads it is left alone. A second run changes nothing and calls no model. A
        fact counts as a decision, and keeps its words, if it has the category "decision" or wording such as "chose" or
        "ruled out".

        Args:
            user_id: Consolidate only this user. By default it consolidates every user.
            dry_run: Report the changes without storing them. The model is still called.
            max_tokens: The budget for model calls in the whole run. With 0, no model is called.
            archive_after_days: Archive the facts that no reply has recalled for this many days.

        Returns:
            A report of the changes. Its `finished` is False if the budget ran out, and the next run then continues.

        Raises:
            ExtractionError: The model failed. The steps that need no model have still run.
        """
        return self.consolidator.run(
            user_id=user_id,
            dry_run=dry_run,
            max_tokens=max_tokens,
            archive_after_days=archive_after_days,
        )

    def status(self, *, user_id: str | None = None) -> Status:
        """Reports on what is stored and on background work.

        Args:
            user_id: Count only this user's. By default it counts every user's.

        Returns:
            Counts of what is stored, queued and failed, with the last error and the tokens spent.
        """
        return accounts.status(self.ledger, None if user_id is None else checked_id(user_id, "user_id"))

    def close(self) -> None:
        """Gives queued work a limited time to finish, and then closes storage. Calling it again does nothing.

        Unfinished work stays queued for the next process. The end of a `with` block or of the program also closes.
        """
        if self._finalizer.detach():
            _close(self.storage, self.worker, self._vaults)

    aadd = async_method(add)
    aflush = async_method(flush)
    aremember = async_method(remember)
    asearch = async_method(search)
    acontext = async_method(context)
    aprofile = async_method(profile)
    afacts = async_method(facts)
    afact = async_method(fact)
    aget = async_method(get)
    aupdate = async_method(update)
    abatch_update = async_method(batch_update)
    acorrect = async_method(correct)
    aretire = async_method(retire)
    ahistory = async_method(history)
    aforget = async_method(forget)
    aundo_forget = async_method(undo_forget)
    aerase = async_method(erase)
    adelete_thread = async_method(delete_thread)
    aconsolidate = async_method(consolidate)
    astatus = async_method(status)
    aclose = async_method(close)

    @property
    def checkpointer(self) -> Checkpointer:
        """A LangGraph checkpointer for any graph, which keeps threads in the same place as this long-term memory."""
        return self.storage.checkpointer

    @property
    def store(self) -> str:
        """The vector store in use: "chroma", "lancedb" or "postgres"."""
        return self.storage.indexer.store

    @property
    def ledger(self) -> Ledger:
        """The SQL database that is the source of truth for everything in long-term memory."""
        return self.storage.ledger

    @property
    def indexer(self) -> Indexer:
        """Keeps the vector store in sync with the ledger."""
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
        # A process that wrote nothing does not wait for work that other processes queued.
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
