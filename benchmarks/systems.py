"""factkeep and its peers behind the same few calls, each as its own documentation sets it up."""

import json
import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import UTC, datetime
from hashlib import md5
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Protocol
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.base import PutOp
from langgraph.store.postgres import PostgresStore

from benchmarks.datasets import Question, Session
from factkeep import Memory, build_graph
from factkeep.models.minilm import MiniLM
from factkeep.testing import ScriptedChatModel

HITS = 10
REPLY = "Thanks for telling me."
_WIDTH = 384

Turn = Callable[[str, str, str], object]
"""Takes a user, a thread and a message through an agent whose model answers at once."""


class InstantModel(ScriptedChatModel):
    """Keeps no prompts, which would count as the stack's memory."""

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        self.prompts.clear()
        return super()._generate(*args, **kwargs)


class LocalEmbeddings(Embeddings):
    """factkeep's default model, for the peers. With `remember`, a text that it has seen costs nothing."""

    def __init__(self, *, remember: bool = False) -> None:
        self._model = MiniLM()
        self._seen: dict[str, list[float]] = {}
        self._remember = remember

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        if text in self._seen:
            return self._seen[text]
        raw = self._model.embed_query(text)
        vector = (raw / (raw @ raw) ** 0.5).tolist()
        if self._remember:
            self._seen[text] = vector
        return vector


class Site(NamedTuple):
    """Where one system keeps its data."""

    store: str
    folder: Path
    database_url: str | None


class System(Protocol):
    def save(self, user_id: str, session: Session, messages: Sequence[dict[str, str]]) -> None: ...

    def settle(self) -> None:
        """Returns when all that was saved is in the store's index."""

    def search(self, user_id: str, question: Question) -> list[str]:
        """The ids of the messages that the best hits cite, best first."""


Opener = Callable[[Site, Embeddings | None], AbstractContextManager[System]]


class Factkeep:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory

    def save(self, user_id: str, session: Session, messages: Sequence[dict[str, str]]) -> None:
        self.memory.add(messages, user_id=user_id, thread_id=session.id, at=session.at)

    def settle(self) -> None:
        self.memory.flush()

    def search(self, user_id: str, question: Question) -> list[str]:
        hits = self.memory.search(question.text, user_id=user_id, limit=HITS, now=question.now)
        return [id for hit in hits for id in hit.source_ids]

    def turn(self) -> Turn:
        graph = build_graph(InstantModel(REPLY), memory=self.memory)
        return lambda user, thread, text: graph.invoke(
            {"messages": text}, {"configurable": {"thread_id": thread, "user_id": user}}
        )


@contextmanager
def open_factkeep(site: Site, embeddings: Embeddings | str | None = None, **options: Any) -> Iterator[Factkeep]:
    options = {"extractor": "verbatim", **options}
    with Memory(site.folder, site.store, site.database_url, embeddings=embeddings, **options) as memory:
        yield Factkeep(memory)


class Mem0:
    """Stores each message as it is (`infer=False`), its fastest way. Only a turn goes through its extraction."""

    def __init__(self, memory: Any) -> None:
        self.memory = memory

    def save(self, user_id: str, session: Session, messages: Sequence[dict[str, str]]) -> None:
        # One call takes one set of metadata, and embeds and inserts its messages one by one in any case.
        for message in messages:
            said = {"role": message["role"], "content": _attributed(message)}
            self.memory.add([said], user_id=user_id, metadata={"source": message["id"]}, infer=False)

    def insert(self, user_id: str, messages: Sequence[dict[str, str]], vectors: list[list[float]]) -> None:
        """Writes the rows that `save` would, in one call to its store, to fill a large user quickly."""
        now = datetime.now(UTC).isoformat()
        payloads = [
            {"user_id": user_id, "source": m["id"], "role": m["role"], "created_at": now, "updated_at": now}
            | {"data": m["content"], "text_lemmatized": m["content"], "hash": md5(m["content"].encode()).hexdigest()}
            for m in messages
        ]
        self.memory.vector_store.insert(vectors=vectors, payloads=payloads, ids=[str(uuid4()) for _ in messages])

    def settle(self) -> None:
        pass

    def search(self, user_id: str, question: Question) -> list[str]:
        return [hit["metadata"]["source"] for hit in self._hits(user_id, question.text)]

    def turn(self, agent: Turn) -> Turn:
        def turn(user: str, thread: str, text: str) -> None:
            recalled = "\n".join(hit["memory"] for hit in self._hits(user, text))
            agent(user, thread, f"{recalled}\n\n{text}")
            exchange = [{"role": "user", "content": text}, {"role": "assistant", "content": REPLY}]
            self.memory.add(exchange, user_id=user, metadata={"source": thread})

        return turn

    def _hits(self, user_id: str, text: str) -> list[dict[str, Any]]:
        return self.memory.search(text, filters={"user_id": user_id}, top_k=HITS)["results"]


def import_mem0(folder: Path) -> ModuleType:
    """With its telemetry off and its files in `folder`. It reads both settings as it is imported."""
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(folder))
    import mem0

    return mem0


@contextmanager
def open_mem0(site: Site, embeddings: Embeddings | None = None, model: BaseChatModel | None = None) -> Iterator[Mem0]:
    mem0 = import_mem0(site.folder)
    pgvector = {"connection_string": site.database_url, "embedding_model_dims": _WIDTH}
    config = {
        "vector_store": {"provider": "pgvector", "config": pgvector}
        if site.store == "postgres"
        else {"provider": "chroma", "config": {"path": str(site.folder / "chroma")}},
        "embedder": {"provider": "langchain", "config": {"model": embeddings or LocalEmbeddings()}},
        "llm": {"provider": "langchain", "config": {"model": model or InstantModel(_one_fact)}},
        "history_db_path": str(site.folder / "history.db"),
    }
    with closing(mem0.Memory.from_config(config)) as memory:
        yield Mem0(memory)


def mem0_has_spacy() -> bool:
    """Without its `nlp` extra, mem0ai neither lemmatises nor links entities."""
    return bool(find_spec("spacy") and find_spec("en_core_web_sm"))


def _one_fact(prompt: list[BaseMessage]) -> str:
    """mem0ai's model, taking no time: the user's latest message is the fact."""
    said = re.findall(r"^user: (.*)", prompt[-1].text, re.M)
    return json.dumps({"memory": [{"text": text} for text in said[-1:]]})


class LangGraphStore:
    def __init__(self, store: PostgresStore) -> None:
        self._store = store

    def save(self, user_id: str, session: Session, messages: Sequence[dict[str, str]]) -> None:
        self._store.batch([PutOp((user_id,), message["id"], {"text": _attributed(message)}) for message in messages])

    def settle(self) -> None:
        pass

    def search(self, user_id: str, question: Question) -> list[str]:
        return [item.key for item in self._store.search((user_id,), query=question.text, limit=HITS)]


@contextmanager
def open_langgraph_store(site: Site, embeddings: Embeddings | None = None) -> Iterator[LangGraphStore]:
    index = {"dims": _WIDTH, "embed": embeddings or LocalEmbeddings(), "fields": ["text"]}
    with PostgresStore.from_conn_string(site.database_url, index=index) as store:
        store.setup()
        yield LangGraphStore(store)


def _attributed(message: dict[str, str]) -> str:
    """The peers search only text, so the speaker's name goes into it."""
    return f"{message['name']}: {message['content']}" if "name" in message else message["content"]


@contextmanager
def open_agent(checkpoints: Path | None) -> Iterator[Turn]:
    """A plain `create_agent`, with `SqliteSaver` if it is given a file."""
    with closing(sqlite3.connect(checkpoints or ":memory:", check_same_thread=False)) as connection:
        agent = create_agent(InstantModel(REPLY), checkpointer=SqliteSaver(connection) if checkpoints else None)
        yield lambda _, thread, text: agent.invoke({"messages": text}, {"configurable": {"thread_id": thread}})
