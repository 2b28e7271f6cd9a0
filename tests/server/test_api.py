import json
import subprocess
import sys

import orjson
import pytest

from factkeep import StorageError
from factkeep.domain.results import plain_data
from tests.extractors import every_statement


def texts(response):
    assert response.status_code == 200, response.text
    return [item["text"] for item in response.json()]


def test_messages_go_in_and_come_back_as_facts_hits_and_context(ana):
    ana.memory.extractor.rule = every_statement
    messages = [{"role": "user", "content": "I keep bees in Leeds.", "id": "m1"}]
    [id] = ana.api.post("messages", json={"messages": messages, "thread_id": "t"}).json()
    assert ana.api.get("status").json()["queued"] == 1
    assert ana.api.post("flush").status_code == 204

    [hit] = ana.api.post("search", json={"query": "bees", "limit": 1}).json()
    assert (hit["kind"], hit["source_ids"], "keywords" in hit["reasons"]) == ("fact", ["m1"], True)
    assert ana.api.get(f"facts/{hit['id']}/history").json()[0]["evidence"][0]["quote"] == "I keep bees in Leeds."
    assert "bees" in ana.api.post("context", json={"query": "Do I keep bees in Leeds?"}).json()["text"]
    assert ana.api.get(f"memories/{id}").json()["kind"] == "message"
    assert "I keep bees in Leeds." in ana.api.get("export", params={"format": "markdown"}).text
    assert ana.api.delete(f"memories/{hit['id']}").json()["facts"] == 1
    assert "bees" not in ana.api.get("export").text


def test_a_fact_has_the_json_of_the_command_line(ana):
    sent = ana.api.post("facts", json={"text": "Ines works at Tessel", "metadata": {"n": [1]}}).json()
    own = orjson.dumps(plain_data(ana.memory.fact(sent["id"], user_id=ana.id)), option=orjson.OPT_UTC_Z)
    assert sent == json.loads(own)
    assert "Tessel" in [entity["name"] for entity in sent["entities"]]


def test_facts_are_updated_paged_and_read_as_of_a_day(ana):
    home = ana.remember("Lives in Leeds", at="2020-01-01")
    ana.remember("Keeps bees")
    change = {"text": "Lives in Porto", "at": "2024-01-01", "revision": home.revision}
    assert ana.api.patch(f"facts/{home.id}", json=change).json()["id"] == home.id
    assert ana.api.patch(f"facts/{home.id}", json=change).status_code == 409
    assert ana.api.patch("facts", json=[{"id": home.id, "text": "Lost"}, {"id": "x", "text": "y"}]).status_code == 404

    assert texts(ana.api.get("facts?as_of=2022-01-01")) == ["Lives in Leeds"]
    assert texts(ana.api.get("facts?newest_first=true&limit=1&offset=1")) == ["Lives in Porto"]


def test_a_key_reaches_nothing_of_another_users(ana, new_user):
    bo = new_user()
    id = ana.remember("Cousin Zephyrine lives in Graz").id
    ana.memory.notes.write("Projects/Graz.md", "Zephyrine", user_id=ana.id)
    ana.memory.spaces.create("ana's", user_id=ana.id)
    bo.remember("Keeps bees")

    for route in (f"facts/{id}", f"facts/{id}/history", f"memories/{id}", "notes/Projects/Graz.md", "entities/Graz"):
        assert (ana.api.get(route).status_code, bo.api.get(route).status_code) == (200, 404)
    assert bo.api.patch(f"facts/{id}", json={"text": "Mine"}).status_code == 404
    assert bo.api.delete(f"memories/{id}").status_code == 404
    assert bo.api.post("facts?space=ana's", json={"text": "Mine"}).status_code in (403, 404)
    for route in ("facts", "entities", "graph", "notes", "audit", "export"):
        assert "Graz" not in bo.api.get(route).raise_for_status().text
    assert texts(bo.api.post("search", json={"query": "Zephyrine", "min_score": 0.5})) == []
    assert bo.api.post("erase").json()["facts"] == 1
    assert (ana.facts(), bo.facts()) == (["Cousin Zephyrine lives in Graz"], [])


def test_a_misplaced_scope_or_a_user_id_is_refused_and_not_ignored(ana):
    ana.remember("Keeps bees")
    ana.api.post("facts?project_id=a", json={"text": "The backend is Falcon"})
    for refused in (
        ana.api.post("erase?project=a"),
        ana.api.post("erase", json={"project_id": "a"}),
        ana.api.post("erase?project_id="),
        ana.api.post("facts", json={"text": "Hi", "user_id": "bo"}),
        ana.api.get("status?user_id=bo"),
    ):
        assert refused.status_code == 422
    assert texts(ana.api.get("facts?project_id=b")) == ["Keeps bees"]
    assert ana.api.post("erase?project_id=a").json()["facts"] == 1


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"\xff",
        b"[" * 100_000,
        b'{"text": " "}',
        b'{"text": NaN}',
        b'{"text": "a", "\\ud800": 1}',
        b'{"text": "a", "at": "soon"}',
        b'{"text": "a", "metadata": {"n": NaN}}',
    ],
    ids=lambda body: ascii(body[:40]),
)
def test_bad_input_gets_a_reason_and_stores_nothing(ana, body):
    response = ana.api.post("facts", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code in (400, 422)
    assert isinstance(response.json()["detail"], str)
    assert ana.facts() == []


def test_failures_have_their_own_status(ana, monkeypatch):
    def unreachable(*_, **__):
        raise StorageError("The database is unreachable.")

    ana.memory.extractor.rule = lambda _: 1 / 0
    ana.api.post("messages", json={"messages": "I keep bees."})
    assert ana.api.post("flush").status_code == 502
    assert ana.api.get("status").json()["failed"] == 1
    ana.api.put("consent", json={"policy": "off"})
    assert ana.api.post("facts", json={"text": "Keeps bees"}).status_code == 403
    monkeypatch.setattr(ana.memory.ledger, "read", unreachable)
    response = ana.api.get("facts")
    assert (response.status_code, response.json()) == (503, {"detail": "The database is unreachable."})


def test_schemathesis_finds_no_server_error_and_no_answer_off_the_schema(ana, tmp_path):
    ana.memory.extractor.rule = every_statement
    fact = ana.remember("Ines works at Tessel")
    schema = ana.api.get(f"{ana.url}/openapi.json").json()
    # With a random space or id, nearly every request would get a 404 before it reached the code under test.
    for operation in (operation for path in schema["paths"].values() for operation in path.values()):
        operation["parameters"] = [p for p in operation.get("parameters", []) if p["name"] != "space"]
        for parameter in operation["parameters"]:
            if parameter["name"] == "id" and "facts" in operation["tags"]:
                parameter["schema"]["enum"] = [fact.id]
    (tmp_path / "openapi.json").write_text(json.dumps(schema))

    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        "openapi.json",
        f"--url={ana.url}",
        f"--checks={checks}",
    ]
    options = ["--phases=fuzzing", "--max-examples=4", "--seed=1", "--suppress-health-check=all"]
    run = subprocess.run(
        [*command, *options, f"--header=Authorization: Bearer {ana.key}"], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "generated" in run.stdout


def test_several_memories_come_at_once_and_never_another_users(new_user):
    ana, bo = new_user(), new_user()
    ids = [ana.remember("Keeps bees").id, bo.remember("Keeps wasps").id, "nope", ana.remember("Rows").id]
    assert [hit["text"] for hit in ana.api.get("memories", params={"id": ids}).json()] == ["Keeps bees", "Rows"]
    assert ana.api.get("memories").json() == []
