import pytest
from langchain_core.tools import create_retriever_tool

from factkeep import InvalidInputError
from factkeep.testing import HashEmbeddings

ANA = {"user_id": "ana"}


@pytest.fixture
def memory(make_memory):
    memory = make_memory(embeddings=HashEmbeddings())
    memory.remember("Keeps bees on the roof", metadata={"topic": "hobby", "author": "forged"}, **ANA)
    memory.remember("The bees project ships in May", project_id="hive", **ANA)
    memory.remember("Is afraid of bees", user_id="bo")
    return memory


def texts(documents):
    return [document.page_content for document in documents]


async def test_it_gives_what_search_gives(memory):
    retriever, hits = memory.as_retriever(**ANA), memory.search("bees roof", **ANA)
    documents = retriever.invoke("bees roof")

    assert [(d.id, d.page_content, d.metadata["score"]) for d in documents] == [(h.id, h.text, h.score) for h in hits]
    assert {"topic": "hobby", "author": "user", "kind": "fact"}.items() <= documents[0].metadata.items()
    assert await retriever.ainvoke("bees roof") == documents


@pytest.mark.parametrize("options", [{"limit": 1}, {"where": {"topic": "hobby"}}, {"project_id": "other"}])
def test_it_takes_the_options_of_search(memory, options):
    assert texts(memory.as_retriever(**ANA, **options).invoke("bees roof")) == ["Keeps bees on the roof"]


def test_a_run_cannot_name_another_user(memory):
    found = memory.as_retriever(user_id="bo").invoke("bees", {"configurable": ANA}, **ANA)
    assert texts(found) == ["Is afraid of bees"]


def test_it_works_in_a_chain_and_as_a_tool(memory):
    retriever = memory.as_retriever(user_id="bo")
    assert (retriever | texts).batch(["bees", "afraid"]) == [["Is afraid of bees"]] * 2
    assert create_retriever_tool(retriever, "recall", "Recalls.").invoke({"query": "bees"}) == "Is afraid of bees"


def test_a_missing_user_is_refused_at_once(memory):
    with pytest.raises(InvalidInputError, match="user_id"):
        memory.as_retriever(user_id="")
