"""One real server for all these tests. Each test has users of its own on it."""

import socket
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

import httpx
import pytest
import uvicorn

from factkeep import Memory
from factkeep.server import create_app
from factkeep.testing import HashEmbeddings
from tests.extractors import Proposing, every_statement


@dataclass
class User:
    id: str
    key: str
    url: str
    memory: Memory
    api: httpx.Client

    def remember(self, text, **options):
        return self.memory.remember(text, user_id=self.id, **options)

    def say(self, text, rule=every_statement, **options):
        self.memory.extractor.rule = rule
        self.memory.add(text, user_id=self.id, **options)
        self.memory.flush(user_id=self.id)

    def facts(self):
        return [fact.text for fact in self.memory.facts(user_id=self.id)]


@contextmanager
def serving(folder):
    keys = {f"the-key-of-user-{number:04}": f"user {number}" for number in range(200)}
    with (
        Memory(folder, embeddings=HashEmbeddings(), extractor=Proposing(), workers=0) as memory,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        server = uvicorn.Server(uvicorn.Config(create_app(memory, keys, hosts=["memory.test"]), log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", memory, iter(keys.items())
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Starts within the first test, where a developer's own settings are out of reach."""
    with ExitStack() as stack:
        yield cache(lambda: stack.enter_context(serving(tmp_path_factory.mktemp("served"))))


@pytest.fixture
def new_user(server):
    url, memory, keys = server()
    with ExitStack() as clients:

        def new():
            key, id = next(keys)
            headers = {"Authorization": f"Bearer {key}"}
            api = httpx.Client(base_url=f"{url}/api", headers=headers, timeout=60, trust_env=False)
            return User(id, key, url, memory, clients.enter_context(api))

        yield new


@pytest.fixture
def ana(new_user):
    return new_user()
