import pytest

from factkeep.testing import HashEmbeddings
from tests.notes.vault.user_folder import UserFolder


@pytest.fixture
def memory(make_memory):
    return make_memory(embeddings=HashEmbeddings(), policy="on_request")


@pytest.fixture
def desk(tmp_path):
    """A folder that does not exist yet."""
    return UserFolder(tmp_path / "notes")


@pytest.fixture
def vault(memory, desk):
    """Ana's vault, in a folder that factkeep created."""
    memory.vault.init(desk.root, user_id="ana")
    return memory.vault
