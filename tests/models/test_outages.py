"""Hosted embedders, rerankers and extraction models that stall, refuse or misbehave."""

import time
from threading import Event, current_thread

import pytest
from langchain_core.documents import BaseDocumentCompressor

from factkeep import ExtractionError, build_graph
from factkeep.memory import worker
from factkeep.models import deadlines, json_model
from factkeep.recall import recall
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.graph.runs import at, last_prompt
from tests.providers import TIME_OUT, Failure, Provider

ANA = {"user_id": "ana"}


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.mark.parametrize("fault", [TIME_OUT, Failure(429, retry_after=5)], ids=["stalls", "retry-after"])
def test_turns_recall_by_keywords_until_the_embedder_is_back(make_memory, provider, fault, monkeypatch):
    memory = make_memory(embeddings=provider.embeddings(), embedding_timeout=1, workers=0)
    memory.remember("Keeps ferrets", **ANA)
    model = ScriptedChatModel()
    graph = build_graph(model, memory=memory)

    waits, wait = [], deadlines.wait
    monkeypatch.setattr(deadlines, "wait", lambda *args: waits.append(current_thread()) or wait(*args))
    provider.embedding_fault = fault
    for turn in range(5):
        graph.invoke({"messages": f"What do my {turn} ferrets eat?"}, at(f"t{turn}"))
        assert "Keeps ferrets" in last_prompt(model)
    assert waits.count(current_thread()) == 1
    assert "TimeoutError" in memory.context("Where do my ferrets sleep?", **ANA).degraded

    provider.embedding_fault = None
    memory.add("I also keep bees.", **ANA)
    deadline = time.monotonic() + 60
    while memory.context("Where do my ferrets sleep?", **ANA).degraded:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_healthy_turn_asks_a_hosted_embedder_once(make_memory, monkeypatch):
    class Counting(HashEmbeddings):
        calls = 0

        def embed_query(self, text):
            self.calls += 1
            return super().embed_query(text)

        def embed_documents(self, texts):
            self.calls += 1
            return HashEmbeddings().embed_documents(texts)

    monkeypatch.setattr(worker._Loop, "_run", lambda self: None)
    embeddings = Counting()
    memory = make_memory(embeddings=embeddings)
    memory.remember("Wilhelmina (Mina) keeps ferrets", **ANA)
    graph = build_graph(ScriptedChatModel(), memory=memory)
    for message in ("What does Mina keep?", "And what do they eat?"):
        embeddings.calls = 0
        graph.invoke({"messages": message}, at("t"))
        assert embeddings.calls == 1


class RejectingEmbeddings(HashEmbeddings):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def embed_documents(self, texts):
        if len(texts) > 8 or (self.fault == "raises" and any("cursed" in text for text in texts)):
            raise ValueError("Bad request.")
        return [[float("nan")] * self.size if "cursed" in text else self.embed_query(text) for text in texts]


@pytest.mark.parametrize("fault", ["nan", "raises"])
def test_a_limit_on_batches_is_found_and_only_a_bad_text_is_left_out(make_memory, storage, fault):
    memory = make_memory(embeddings=RejectingEmbeddings(fault), **storage)
    ids = memory.add([*(f"Shelf {n} holds jar{n}." for n in range(40)), "The cursed jar is mine."], **ANA)
    memory.flush()

    assert memory.status().unembedded == 0
    assert memory.context("What holds jar7?", **ANA).degraded is None
    owner = memory.ledger.owner("ana")
    for n in (0, 17, 39):
        nearest = memory.indexer.nearest(owner, memory.embedder.query(f"Shelf {n} holds jar{n}."), 2)
        assert owner.key_of(ids[n]) in nearest
    assert "cursed" in memory.search("cursed", **ANA)[0].text


def test_a_reranker_that_stalls_is_waited_for_once(make_memory, monkeypatch):
    monkeypatch.setattr(recall, "_RERANK_TIMEOUT_SECONDS", 0.1)
    release, calls = Event(), []

    class Stalling(BaseDocumentCompressor):
        def compress_documents(self, documents, query, callbacks=None):
            calls.append(query)
            release.wait(60)
            return documents

    memory = make_memory(embeddings=HashEmbeddings(), reranker=Stalling())
    memory.remember("Keeps ferrets", **ANA)
    assert [memory.search("ferrets", **ANA)[0].text for _ in range(3)] == ["Keeps ferrets"] * 3
    assert len(calls) == 1
    release.set()


def test_an_extraction_model_with_no_time_out_of_its_own_has_a_deadline(make_memory, monkeypatch):
    monkeypatch.setattr(json_model, "_TIMEOUT_SECONDS", 0.1)
    release = Event()
    memory = make_memory(
        embeddings=HashEmbeddings(), model=ScriptedChatModel(lambda _: release.wait(60) and ""), workers=0
    )
    memory.add("I keep ferrets.", **ANA)
    with pytest.raises(ExtractionError, match="no answer in"):
        memory.flush()
    release.set()


def test_the_facts_command_answers_while_extraction_stalls(make_memory, monkeypatch):
    monkeypatch.setattr(worker, "_REPLY_WAITS_SECONDS", 0.1)
    release = Event()
    stalling = ScriptedChatModel(lambda _: release.wait(60) and '{"facts": []}')
    memory = make_memory(embeddings=HashEmbeddings(), model=stalling, workers=0)
    memory.remember("Keeps bees", **ANA)
    memory.add("I keep ferrets.", **ANA)
    state = build_graph(ScriptedChatModel(), memory=memory, commands=True).invoke({"messages": "/facts"}, at("t"))
    assert "Keeps bees" in state["messages"][-1].text
    assert memory.status().queued == 1
    release.set()
    memory.flush()


@pytest.mark.parametrize(
    "error", [ValueError("Model does not support tool choice"), RuntimeError("ValidationException")]
)
def test_extraction_does_without_tools_when_the_client_refuses_them(make_memory, error):
    class Bedrock(ScriptedChatModel):
        def bind_tools(self, tools, **kwargs):
            raise error

    reply = '{"facts": [{"text": "Keeps ferrets", "quotes": ["I keep ferrets"]}]}'
    memory = make_memory(embeddings=HashEmbeddings(), model=Bedrock(reply, profile={"tool_calling": True}))
    memory.add("I keep ferrets.", **ANA)
    memory.flush()
    assert [fact.text for fact in memory.facts(**ANA)] == ["Keeps ferrets"]
