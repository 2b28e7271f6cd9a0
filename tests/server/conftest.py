"""One real server for all these tests. Each test has users of its own on it."""

import socket
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote

import httpx
import pytest
import uvicorn

from factkeep import Memory
from factkeep.server import create_app
from factkeep.testing import HashEmbeddings
from tests.extractors import Proposing, every_statement

SERVICE_KEY = "the-service-key-of-these-tests"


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
def serving(folder, **options):
    keys = {f"the-key-of-user-{number:04}": f"user {number}" for number in range(200)}
    with (
        Memory(folder, **{"embeddings": HashEmbeddings(), "extractor": Proposing(), "workers": 0, **options}) as memory,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        app = create_app(memory, keys, service_key=SERVICE_KEY, hosts=["memory.test"])
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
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
def client(server):
    """Makes a client of the API with this key, which names a user if one is given."""
    with ExitStack() as clients:

        def new(key=SERVICE_KEY, user_id=None):
            headers = {"Authorization": f"Bearer {key}", **({"Factkeep-User": quote(user_id)} if user_id else {})}
            # The server speaks plain HTTP, and loading the certificates would take most of a test's time.
            options = {"timeout": 60, "trust_env": False, "verify": False}
            return clients.enter_context(httpx.Client(base_url=f"{server()[0]}/api", headers=headers, **options))

        yield new


@pytest.fixture
def operator(client):
    return client()


@pytest.fixture
def new_user(server, client):
    url, memory, keys = server()
    memory.extractor.rule = every_statement

    def new():
        key, id = next(keys)
        return User(id, key, url, memory, client(key))

    return new


@pytest.fixture
def ana(new_user):
    return new_user()
