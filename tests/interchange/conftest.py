import pytest

from factkeep.testing import HashEmbeddings


@pytest.fixture
def make_memory(make_memory):
    return lambda **options: make_memory(**{"embeddings": HashEmbeddings(), "workers": 0, **options})
