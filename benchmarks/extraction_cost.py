"""Calls and prompt tokens for the same Memora conversations, in factkeep and in mem0ai.

No model is paid for. A stand-in answers both with the messages that Memora marks as worth keeping, so that each
side's prompts carry stored facts as they would in use. Tokens are LangChain's estimate, for both.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately

from benchmarks.datasets import Session
from benchmarks.systems import import_mem0
from factkeep import Memory
from factkeep.extraction.llm import TOOL
from factkeep.testing import HashEmbeddings, ScriptedChatModel

# The batched policy starts on a thread when this many of its messages are waiting, or when it goes quiet.
_ENOUGH = 16


class Spend(NamedTuple):
    calls: int
    tokens: int


class _StandIn:
    def __init__(self, key: str) -> None:
        self._key = key
        self._waiting: list[str] = []
        self.model = ScriptedChatModel(self._reply)

    def hear(self, session: Session, turn: Sequence[dict[str, str]]) -> None:
        self._waiting += [message["content"] for message in turn if message["id"] in session.worth_keeping]

    def spend(self, tools: Sequence[object] = ()) -> Spend:
        prompts = self.model.prompts
        return Spend(len(prompts), sum(count_tokens_approximately(prompt, tools=list(tools)) for prompt in prompts))

    def _reply(self, _: list[BaseMessage]) -> str:
        told, self._waiting = self._waiting, []
        return json.dumps({self._key: [{"text": text, "quote": text} for text in told]})


def turns(session: Session) -> Iterator[list[dict[str, str]]]:
    """Each user message with the reply to it. An opening greeting goes with the first."""
    starts = [index for index, message in enumerate(session.messages) if message["role"] == "user"][1:]
    for start, end in zip([0, *starts], [*starts, None], strict=True):
        yield session.messages[start:end]


def factkeep_spend(sessions: Sequence[Session], folder: Path) -> Spend:
    """Turn by turn, in the batches that the default policy makes of a conversation with no long pause."""
    stand_in = _StandIn("facts")
    with Memory(folder, model=stand_in.model, extractor="llm", embeddings=HashEmbeddings(), workers=0) as memory:
        for session in sessions:
            for turn in turns(session):
                stand_in.hear(session, turn)
                memory.add(turn, user_id="user", thread_id=session.id, at=session.at)
                if memory.status().queued >= _ENOUGH:
                    memory.flush()
            memory.flush()
    return stand_in.spend([TOOL])


def mem0_spend(sessions: Sequence[Session], folder: Path) -> Spend:
    """mem0ai as it comes, with `add` after each turn."""
    stand_in, embeddings = _StandIn("memory"), HashEmbeddings()
    store = {"path": str(folder / "qdrant"), "embedding_model_dims": len(embeddings.embed_query("width"))}
    memory = import_mem0(folder).Memory.from_config(
        {
            "llm": {"provider": "langchain", "config": {"model": stand_in.model}},
            "embedder": {"provider": "langchain", "config": {"model": embeddings}},
            "vector_store": {"provider": "qdrant", "config": store},
            "history_db_path": ":memory:",
        }
    )
    for session in sessions:
        for turn in turns(session):
            stand_in.hear(session, turn)
            memory.add([{"role": m["role"], "content": m["content"]} for m in turn], user_id="user")
    memory.vector_store.client.close()
    return stand_in.spend()
