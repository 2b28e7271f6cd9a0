import pytest

from factkeep.testing import HashEmbeddings
from tests.ana import Ana
from tests.extractors import Proposing


@pytest.fixture
def ana(make_memory):
    return Ana(make_memory(extractor=Proposing(), embeddings=HashEmbeddings(), workers=0))
