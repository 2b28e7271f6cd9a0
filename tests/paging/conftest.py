import pytest

from factkeep.testing import HashEmbeddings, ScriptedChatModel


@pytest.fixture
def summariser():
    return ScriptedChatModel("They talked about boats.")


@pytest.fixture
def memory(make_memory, summariser):
    return make_memory(embeddings=HashEmbeddings(), model=summariser, extractor="verbatim", policy="on_request")
