"""What LangChain's callbacks, and so LangSmith, are shown; and what the logs are not."""

import logging
from contextlib import suppress

import pytest
from langchain_core.documents import BaseDocumentCompressor
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.context import collect_runs
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from factkeep import ExtractionError, FactkeepError, build_graph, memory_tools
from factkeep.testing import HashEmbeddings, ScriptedChatModel, tool_call

ANA = {"user_id": "ana"}
SECRET = "Zephyrine"
SAID = f"My cousin {SECRET} lives in Graz."
EXTRACTED = f'[{{"text": "Cousin {SECRET} lives in Graz", "quote": "{SAID}"}}]'


def child(run, name):
    [found] = [one for one in run.child_runs if one.name == name]
    return found


def test_recall_is_a_step_of_the_graphs_run_with_ids_and_no_text(make_memory):
    memory, handler = make_memory(embeddings=HashEmbeddings()), RunCollectorCallbackHandler()
    fact = memory.remember(SAID, **ANA)

    graph = build_graph(ScriptedChatModel(), memory=memory)
    graph.invoke({"messages": "Where does my cousin live?"}, {"callbacks": [handler], "configurable": ANA})

    [run] = handler.traced_runs
    recall = child(child(run, "retrieve"), "factkeep.recall")
    assert [hit["id"] for hit in recall.outputs["hits"]] == [fact.id]
    assert recall.outputs["tokens"] > 0
    assert SECRET not in str([recall.inputs, recall.outputs])


def test_extraction_is_a_run_that_holds_its_model_call(make_memory):
    memory = make_memory(embeddings=HashEmbeddings(), model=ScriptedChatModel(EXTRACTED), policy="on_request")
    memory.add({"role": "user", "id": "m1", "content": SAID}, thread_id="t", **ANA)
    handler = RunCollectorCallbackHandler()

    RunnableLambda(lambda _: memory.flush()).invoke(None, {"callbacks": [handler]})

    extraction = child(handler.traced_runs[0], "factkeep.extraction")
    assert extraction.inputs == {"extractor": "llm", "thread_id": "t", "source_ids": ["m1"]}
    assert extraction.outputs == {"proposals": 1, "malformed": 0, "calls": 1}
    assert child(extraction, "factkeep.extract").run_type == "llm"


def test_a_failed_extraction_is_a_failed_run(make_memory):
    memory = make_memory(embeddings=HashEmbeddings(), model=ScriptedChatModel(TimeoutError()), policy="on_request")
    memory.add(SAID, **ANA)

    with collect_runs() as handler, pytest.raises(ExtractionError):
        memory.flush()

    assert "TimeoutError" in handler.traced_runs[0].error


class Failing(HashEmbeddings):
    """Quotes its input in its errors, as providers do."""

    def embed_documents(self, texts):
        if SECRET in str(texts):
            raise ValueError(f"Cannot embed {texts}")
        return super().embed_documents(texts)

    def embed_query(self, text):
        return self.embed_documents([text])[0]


class FailingReranker(BaseDocumentCompressor):
    def compress_documents(self, documents, query, callbacks=None):
        raise ValueError(f"Cannot rank {documents}")


def failing(prompt):
    raise ValueError(f"Cannot read {prompt}")


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({}, ""),
        ({"extractor": "mem0", "model": ScriptedChatModel(f'{{"memory": ["{SAID}", "{SAID}"]}}')}, ""),
        ({"extractor": "mem0", "model": ScriptedChatModel(failing)}, "A job (extract"),
        ({"model": ScriptedChatModel(failing)}, "Summarising failed"),
        ({"model": ScriptedChatModel(f"I would rather not discuss {SECRET}.")}, "A job (extract"),
        ({"embeddings": Failing()}, "The embedder failed"),
        ({"reranker": FailingReranker()}, "The reranker failed"),
    ],
    ids=["all is well", "mem0", "mem0's model fails", "the model fails", "the model rambles", "embedder", "reranker"],
)
def test_no_log_holds_memory_text_even_at_debug(make_memory, caplog, capfd, options, warning):
    caplog.set_level(logging.DEBUG)
    memory = make_memory(**{"embeddings": HashEmbeddings(), "model": ScriptedChatModel(EXTRACTED), **options})
    agent = ScriptedChatModel([tool_call("archival_memory_insert", content=SAID), f"Greet {SECRET}."])
    graph = build_graph(agent, memory_tools(memory), memory=memory, context_window=2500)

    for said in (SAID, *[f"{SAID} " * 40] * 3, f"Where does {SECRET} live?"):
        graph.invoke({"messages": said}, {"configurable": {"thread_id": "t", **ANA}})
    fact = memory.remember(f"{SECRET} keeps bees", **ANA)
    assert memory.search(SECRET, **ANA)
    for step in (memory.flush, memory.consolidate, lambda: memory.forget(fact.id, **ANA), memory.close):
        with suppress(FactkeepError):
            step()

    assert warning in caplog.text
    assert SECRET.lower() not in (caplog.text + "".join(capfd.readouterr())).lower()
