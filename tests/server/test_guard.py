import pytest
from fastapi.testclient import TestClient

from factkeep import ConfigurationError
from factkeep.server import create_app
from factkeep.server.guard import MAX_BODY_BYTES
from tests.server.conftest import SERVICE_KEY


def test_every_route_needs_a_key(ana):
    paths = ana.api.get(f"{ana.url}/openapi.json").json()["paths"]
    calls = [(method, path) for path, methods in paths.items() for method in methods]
    assert len(calls) > 25
    del ana.api.headers["Authorization"]
    for method, path in [*calls, ("post", "/mcp"), ("get", "/metrics")]:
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


def remember_over_mcp(api, text):
    call = {"name": "remember_fact", "arguments": {"text": text}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    return api.post(api.base_url.join("/mcp"), json=message, headers={"Accept": "application/json, text/event-stream"})


def test_mcp_acts_for_the_user_of_the_key_or_the_one_that_a_service_key_names(ana, new_user, client):
    bo = new_user()
    assert not remember_over_mcp(ana.api, "I keep bees").json()["result"]["isError"]
    assert not remember_over_mcp(client(SERVICE_KEY, bo.id), "I keep hens").json()["result"]["isError"]
    nobody = remember_over_mcp(client(SERVICE_KEY), "I keep wasps")
    assert (nobody.status_code, "Factkeep-User" in nobody.json()["detail"]) == (400, True)
    assert remember_over_mcp(client(ana.key, bo.id), "I keep wasps").status_code == 403
    assert (ana.facts(), bo.facts()) == (["I keep bees"], ["I keep hens"])


@pytest.mark.parametrize(
    ("header", "user_id"),
    [
        (b"ana@example.com", "ana@example.com"),
        (b"ana+1%40example.com", "ana+1@example.com"),
        (b"Jos%C3%A9%20", "José "),
        ("王芳".encode(), "王芳"),
        (b"100%25", "100%"),
    ],
)
def test_a_service_key_names_its_user_in_percent_encoded_or_plain_utf_8(operator, header, user_id):
    me = operator.get("me", headers={"Factkeep-User": header}).json()
    assert (me["user_id"], me["operator"]) == (user_id, True)


@pytest.mark.parametrize("values", [[b""], [b"%20"], [b"Jos\xe9"], [b"%FF"], [b"100%"], [b"%00team"], [b"ana", b"bo"]])
def test_a_user_that_is_named_unclearly_is_refused(operator, values):
    response = operator.get("facts", headers=[(b"Factkeep-User", value) for value in values])
    assert (response.status_code, "Factkeep-User" in response.json()["detail"]) == (400, True)


def test_a_stored_key_works_at_once_until_it_is_revoked_or_its_user_is_erased(operator, client):
    laptop, phone = (operator.post("operator/keys", json={"user_id": "Zoë", "name": n}).json() for n in ("a", "b"))

    def working():
        return [client(made["key"]).get("me").json().get("user_id") for made in (laptop, phone)]

    assert working() == ["Zoë", "Zoë"]
    assert client(f"fk_{laptop['id']}_{'0' * 48}").get("me").status_code == 401
    listed = operator.get("operator/keys", params={"user_id": "Zoë"}).json()
    assert listed == [{field: made[field] for field in made if field != "key"} for made in (laptop, phone)]
    assert [operator.delete(f"operator/keys/{laptop['id']}").status_code for _ in range(2)] == [204, 404]
    assert working() == [None, "Zoë"]
    assert client(SERVICE_KEY, "Zoë").post("erase").status_code == 200
    assert working() == [None, None]


def test_the_settings_give_the_keys_and_two_service_keys_allow_a_rotation(make_memory):
    old, new, anas = (letter * 20 for letter in "ona")
    memory = make_memory(service_key=f"{old} {new}", api_keys={anas: "ana"})

    def answers(**options):
        api = TestClient(create_app(memory, **options), "http://localhost")
        return [api.get("/api/me", headers={"Authorization": f"Bearer {key}"}).json() for key in (old, new, anas, "")]

    assert [me.get("operator") for me in answers()] == [True, True, False, None]
    assert [me.get("operator") for me in answers(keys={}, service_key="")] == [None] * 4
    for wrong in ("short", anas):
        with pytest.raises(ConfigurationError, match="A service key is 20 or more"):
            create_app(memory, service_key=wrong)


@pytest.mark.parametrize("keys", [{"short": "ana"}, {"ana": "a-key-in-the-place-of-the-user"}])
def test_the_server_refuses_malformed_keys(memory, keys):
    with pytest.raises(ConfigurationError, match="20 or more"):
        create_app(memory, keys)
