from contextlib import ExitStack, closing

import pytest

from factkeep.settings import Settings
from tests.chroma_server import ChromaProcess
from tests.stores.vectors.harness import Harness


@pytest.fixture(scope="session")
def chroma_server(tmp_path_factory):
    with ChromaProcess(tmp_path_factory.mktemp("chroma")) as server:
        yield server


@pytest.fixture(params=["chroma", "chroma server", "lancedb", "postgres"])
def backend(request):
    """The settings that choose one kind of store."""
    match request.param:
        case "chroma server":
            return {"store": "chroma", "chroma_url": request.getfixturevalue("chroma_server").url}
        case "postgres":
            return {"store": "postgres", "database_url": request.getfixturevalue("postgres").new_database()}
        case store:
            return {"store": store}


@pytest.fixture
def make_harness(tmp_path):
    """Opens the test's data again with each call, as another process would."""
    with ExitStack() as stack:
        yield lambda **given: stack.enter_context(
            closing(Harness(Settings.load(**{"data_dir": tmp_path / "data", **given})))
        )


@pytest.fixture
def harness(backend, make_harness):
    return make_harness(**backend)
