import pytest

from factkeep.testing import HashEmbeddings


@pytest.fixture
def make_memory(make_memory):
    """Memories on a stand-in embedder, which do their queued work only when flushed."""
    return lambda **options: make_memory(**{"embeddings": HashEmbeddings(), "workers": 0, **options})
