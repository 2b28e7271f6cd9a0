import pytest

from factkeep.testing import HashEmbeddings
from tests.postgres import PgBouncer


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    # Taking the server's sessions in turn makes sure that a client seldom gets the same one twice.
    with PgBouncer(postgres, server_round_robin="1", server_login_retry="0.1", server_idle_timeout="5") as pooler:
        yield pooler


@pytest.fixture(params=["direct", "pgbouncer"])
def url(request, database_url):
    return request.getfixturevalue("pgbouncer").url_of(database_url) if request.param == "pgbouncer" else database_url


@pytest.fixture
def on_postgres(make_memory):
    return lambda url, **options: make_memory(
        database_url=url, store="postgres", embeddings=HashEmbeddings(), **options
    )
