from functools import partial

import pytest

from factkeep.testing import HashEmbeddings


@pytest.fixture
def make_memory(make_memory):
    return partial(make_memory, embeddings=HashEmbeddings())
