"""Who can reach what. The calls are made from the OpenAPI document, so a route that is added later is covered too."""

from itertools import count
from urllib.parse import quote

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.privacy.test_scopes import AWKWARD
from tests.server.conftest import SERVICE_KEY

SECRET = "Zephyrine"
# Ids that would become "ana" if the header were decoded twice, trimmed or normalised.
NAMES = [*AWKWARD, "%61na", "ana%20", "a+na", "a na", "ａna", "ana\n"]


@pytest.fixture(scope="module")
def rounds():
    return count()


@pytest.fixture
def operations(operator):
    document = operator.get(operator.base_url.join("/openapi.json")).json()
    return list(Operation.all_in(document))


class Operation:
    def __init__(self, document, path, method):
        self.path, self.method, self._document = path.removeprefix("/api/"), method, document
        self._spec = document["paths"][path][method]
        self.name, self.is_operators = self._spec["operationId"], "operator" in self._spec["tags"]

    @classmethod
    def all_in(cls, document):
        every = [cls(document, path, method) for path, methods in document["paths"].items() for method in methods]
        # These two would leave the caller with no key, or unable to write, for the calls after them.
        return sorted(every, key=lambda operation: (operation.name == "erase", operation.name == "set_consent"))

    def call(self, api, values, *also):
        """Sends what is required, and the optional parameters in `also`, from `values` by name."""
        parameters = self._spec.get("parameters", [])
        wanted = [p for p in parameters if p["in"] != "header" and (p["required"] or p["name"] in also)]
        given = {p["name"]: self._value(p["schema"], p["name"], values) for p in wanted}
        path = self.path.format_map({name: quote(str(value), safe="") for name, value in given.items()})
        options = {"params": {p["name"]: given[p["name"]] for p in wanted if p["in"] == "query"}}
        content = self._spec.get("requestBody", {}).get("content", {})
        if json := content.get("application/json"):
            options["json"] = self._value(json["schema"], "", values)
        elif content:
            options["content"] = b"Some text."
        return api.request(self.method, path, **options)

    def _value(self, schema, name, values):
        if reference := schema.get("$ref"):
            schema = self._document["components"]["schemas"][reference.rpartition("/")[2]]
        if choices := schema.get("anyOf"):
            return self._value(choices[0], name, values)
        match schema.get("type"):
            case "object":
                fields = schema.get("required", [])
                return {field: self._value(schema["properties"][field], field, values) for field in fields}
            case "array":
                return [self._value(schema["items"], name, values)]
            case "string":
                return values.get(name, schema.get("enum", ["2025-03-01"])[0])
        return schema.get("minimum", 1)


def test_no_route_lets_a_users_key_or_a_request_for_one_user_reach_another(ana, operator, client, operations, rounds):
    memory = ana.memory

    # Each example makes hundreds of requests, so shrinking a failure would take minutes.
    @settings(max_examples=3, phases=[Phase.generate])
    @given(st.lists(st.sampled_from(NAMES), min_size=2, max_size=2, unique=True))
    def check(names):
        prefix = f"scopes {next(rounds)} "
        owner, other = (prefix + name for name in names)
        theirs = client(SERVICE_KEY, owner)
        fact = theirs.post("facts", json={"text": f"Cousin {SECRET} lives in Graz"}).json()
        assert memory.fact(fact["id"], user_id=owner)
        memory.add(f"{SECRET} has ferrets", thread_id=prefix, user_id=owner)
        memory.consent.make_private(f"{prefix}private", user_id=owner)
        memory.notes.write("Areas/bees.md", f"{SECRET}'s hives", user_id=owner)
        memory.spaces.create(prefix, user_id=owner)
        memory.remember(f"{SECRET} joins on Monday", space=prefix, user_id=owner)
        key = memory.operator.keys.create(user_id=owner)

        def state():
            space = [theirs.get(route, params={"space": prefix}).text for route in ("audit", "spaces/members", "notes")]
            return theirs.get("export").text.splitlines()[1:], space, client(key.key).get("me").json()

        before = state()
        values = {"id": fact["id"], "space": prefix, "path": "Areas/bees.md", "name": "Graz", "query": "Graz ferrets"}
        values |= {"user_id": owner, "member": owner, "thread_id": prefix}
        users_key = memory.operator.keys.create(user_id=other).key
        for operation in operations:
            assert operation.call(client(users_key, owner), values).status_code == 403, operation.name
        for api in (client(users_key), client(SERVICE_KEY, other)):
            assert api.get("me").json()["user_id"] == other
            assert api.delete(f"threads/{prefix}private").status_code == 404
            for operation in operations:
                for also in ((), ("space", "id")) if operation.name != "erase" else ((),):
                    response = operation.call(api, values, *also)
                    assert response.status_code < 500 and response.status_code != 401, operation.name
                    assert SECRET not in response.text, operation.name
                    assert not operation.is_operators or response.status_code == 403, operation.name
            assert api.get(api.base_url.join("/metrics")).status_code in (401, 403)
        assert state() == before

    check()


def test_a_service_key_that_names_nobody_is_refused_everywhere_but_on_the_operators_routes(operator, operations):
    let_in = {one.name for one in operations if not one.is_operators and one.call(operator, {}).status_code != 400}
    assert let_in == {"me"}
    assert operator.get("me").json() == {"user_id": None, "consent": None, "spaces": {}, "operator": True}
    assert {one.path.partition("/")[0] for one in operations if one.is_operators} == {"operator"}
