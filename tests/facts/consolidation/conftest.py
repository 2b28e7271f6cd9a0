import pytest

from factkeep.testing import HashEmbeddings


@pytest.fixture
def open_memory(make_memory):
    return lambda **options: make_memory(**{"embeddings": HashEmbeddings(), "workers": 0, **options})


@pytest.fixture(autouse=True)
def small_index(monkeypatch):
    """The store that opens soonest."""
    monkeypatch.setenv("FACTKEEP_STORE", "lancedb")
