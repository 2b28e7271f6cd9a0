import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings
from langchain.agents import create_agent

from factkeep import Memory, MemoryMiddleware, build_graph
from tests.postgres import Postgres

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

STORES = ["chroma", "lancedb", "postgres"]


@pytest.fixture(autouse=True)
def own_project(tmp_path, monkeypatch):
    """Keeps a developer's .env, data and tracing out of the tests. FACTKEEP_CACHE_MB=0 runs them uncached."""
    for name in list(os.environ):
        if name.startswith(("FACTKEEP_", "LANGSMITH_", "LANGCHAIN_")) and name != "FACTKEEP_CACHE_MB":
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database_url(postgres):
    return postgres.new_database()


@pytest.fixture
def make_memory(tmp_path):
    """Opens memories on one data folder, and closes them after the test."""
    with ExitStack() as opened:

        def make(**options):
            memory = Memory(**{"data_dir": tmp_path / "data", **options})
            opened.callback(memory.close)
            return memory

        yield make


@pytest.fixture
def memory(make_memory):
    return make_memory()


@pytest.fixture(params=STORES)
def storage(request):
    """The arguments that put a Memory on each store in turn."""
    if request.param == "postgres":
        return {"store": "postgres", "database_url": request.getfixturevalue("database_url")}
    return {"store": request.param}


@pytest.fixture(params=["build_graph", "middleware"])
def with_memory(request):
    """Builds an agent with memory, in each of the two ways."""

    def build(model, memory, tools=(), middleware=(), **options):
        if request.param == "build_graph":
            return build_graph(model, tools, memory=memory, middleware=middleware, **options)
        options.setdefault("checkpointer", memory.checkpointer)
        return create_agent(model, tools, middleware=[*middleware, MemoryMiddleware(memory)], **options)

    return build
