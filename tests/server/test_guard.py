import pytest

from factkeep import ConfigurationError
from factkeep.server import create_app
from factkeep.server.app import MAX_BODY_BYTES


def test_every_route_needs_a_key(ana):
    paths = ana.api.get(f"{ana.url}/openapi.json").json()["paths"]
    calls = [(method, path) for path, methods in paths.items() for method in methods]
    assert len(calls) > 25
    del ana.api.headers["Authorization"]
    for method, path in [*calls, ("post", "/mcp")]:
        assert ana.api.request(method, ana.url + path).status_code == 401
    for wrong in (f"Bearer {ana.key}x", f"Basic {ana.key}", "Bearer", "Bearer é".encode()):
        response = ana.api.get("me", headers={"Authorization": wrong})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert ana.api.get("me", headers={"Authorization": f"bearer {ana.key}"}).json()["user_id"] == ana.id


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.test"}, 400),
        ({"Host": "localhost.other.test"}, 400),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "LocalHost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "memory.test", "Origin": "https://memory.test"}, 200),
    ],
)
def test_host_and_origin_are_checked_even_with_a_key(ana, headers, status):
    for path in ("/", "/api/me"):
        assert ana.api.get(ana.url + path, headers=headers).status_code == status


def test_a_body_past_the_limit_is_refused_with_or_without_its_length(ana):
    body = b'{"text": "' + b"a" * MAX_BODY_BYTES + b'"}'
    for content in (body, iter([body])):
        assert ana.api.post("facts", content=content, headers={"Content-Type": "application/json"}).status_code == 413


def test_nothing_is_cached_and_the_page_runs_only_its_own_scripts(ana):
    for path in ("/", "/api/facts", "/api/nothing"):
        headers = ana.api.get(ana.url + path).headers
        assert headers["Cache-Control"] == "no-store"
        assert "default-src 'none'; script-src 'self';" in headers["Content-Security-Policy"]


def test_mcp_acts_for_the_user_of_the_key(ana, new_user):
    call = {"name": "remember_fact", "arguments": {"text": "I keep bees"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    answer = ana.api.post(f"{ana.url}/mcp", json=message, headers={"Accept": "application/json, text/event-stream"})
    assert not answer.json()["result"]["isError"]
    assert (ana.facts(), new_user().facts()) == (["I keep bees"], [])


@pytest.mark.parametrize("keys", [{}, {"short": "ana"}, {"ana": "a-key-in-the-place-of-the-user"}])
def test_the_server_refuses_missing_or_malformed_keys(memory, keys):
    with pytest.raises(ConfigurationError, match="20 or more"):
        create_app(memory, keys)
