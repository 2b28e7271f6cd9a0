"""A back end's and an operator's use of the API."""

import pytest
from fastapi.testclient import TestClient
from langgraph.checkpoint.base import empty_checkpoint
from prometheus_client.parser import text_string_to_metric_families

from factkeep import ExtractionError
from factkeep.server import create_app
from factkeep.testing import HashEmbeddings
from tests.extractors import every_statement
from tests.postgres import Postgres
from tests.server.conftest import SERVICE_KEY


def test_a_space_is_made_filled_and_left_and_only_the_service_key_grants(ana, new_user, client):
    bo, team = new_user(), {"space": "sales/EU"}
    assert ana.api.post("spaces", params=team).status_code == 204
    assert bo.api.post("spaces", params=team).status_code == 409
    grant = {"member": bo.id, "access": "read"}
    assert ana.api.put("spaces/members", params=team, json=grant).status_code == 403
    assert client(SERVICE_KEY, bo.id).put("spaces/members", params=team, json=grant).status_code == 404
    assert client(SERVICE_KEY, ana.id).put("spaces/members", params=team, json=grant).status_code == 204
    assert ana.api.get("spaces/members", params=team).json() == {ana.id: "admin", bo.id: "read"}

    ana.api.post(f"facts/{ana.remember('Stand-up is at 9').id}/share", params=team).raise_for_status()
    assert [hit["space"] for hit in bo.api.post("search", json={"query": "stand-up"}).json()] == ["sales/EU"]
    assert bo.api.get("spaces").json() == {"sales/EU": "read"}
    assert bo.api.delete("spaces/members", params={**team, "member": bo.id}).status_code == 204
    assert bo.api.get("spaces").json() == {}


def test_a_user_deletes_only_their_own_thread_and_the_service_also_one_with_no_owner(ana, new_user, client):
    saver = ana.memory.checkpointer
    for id in ("chats/ana", "chats/unowned"):
        saver.put({"configurable": {"thread_id": id, "checkpoint_ns": ""}}, empty_checkpoint(), {}, {})
    ana.memory.thread_registry.claim(ana.id, "chats/ana")

    def delete(api, id):
        return api.delete(f"threads/{id}").status_code, bool(saver.get({"configurable": {"thread_id": id}}))

    assert delete(client(SERVICE_KEY, new_user().id), "chats/ana") == (404, True)
    assert delete(ana.api, "chats/ana") == (204, False)
    assert delete(ana.api, "chats/unowned") == (404, True)
    assert delete(client(SERVICE_KEY, ana.id), "chats/unowned") == (204, False)


def test_an_operator_finds_a_user_retries_their_jobs_and_sees_their_cost(ana, operator):
    with pytest.raises(ExtractionError):
        ana.say("I keep bees.", rule=lambda _: 1 / 0)
    [found] = operator.get("operator/users", params={"find": ana.id.upper(), "limit": 1}).json()
    assert (found["user_id"], found["messages"], found["failed"]) == (ana.id, 1, 1)
    [failed] = operator.get("operator/failed-jobs", params={"user_id": ana.id}).json()
    assert (failed["kind"], failed["error"]) == ("extract", "ZeroDivisionError: division by zero")
    assert "jobs" in operator.get("operator/health").json()["problems"]

    ana.memory.extractor.rule = every_statement
    assert operator.post("operator/failed-jobs/retry", json={"user_id": ana.id}).json() == {"jobs": 1, "failed": 0}
    assert ana.facts() == ["I keep bees."]
    assert {cost["user_id"]: cost["calls"] for cost in operator.get("operator/costs?limit=1000").json()}[ana.id] == 1

    assert operator.post("operator/looks", json={"user_id": ana.id}).status_code == 204
    assert [(event["actor"], event["action"]) for event in ana.api.get("audit?limit=1").json()] == [
        ("an operator", "look")
    ]


def test_metrics_count_requests_by_operation_and_hold_nothing_of_a_users(ana, operator):
    ana.api.put("notes/Areas/Zephyrine.md", json={"text": "Zephyrine"}).raise_for_status()
    ana.api.request("ZEPHYRINE", "zephyrine")
    text = operator.get(f"{ana.url}/metrics").text
    samples = {
        (s.name, *s.labels.values()): s.value for family in text_string_to_metric_families(text) for s in family.samples
    }
    assert samples["factkeep_http_request_seconds_count", "write_note", "200"] >= 1
    assert samples[("factkeep_users",)] == len(ana.memory.operator.users(limit=10_000))
    assert "zephyrine" not in text.lower() and ana.id not in text


def test_probes_need_no_key_or_known_host_and_readiness_follows_the_database(make_memory):
    with Postgres() as database:
        memory = make_memory(database_url=database.new_database(), store="postgres", embeddings=HashEmbeddings())
        key = {"Authorization": f"Bearer {memory.operator.keys.create(user_id='ana').key}"}
        app = create_app(memory, open_metrics=True)
        probe, user = TestClient(app, "http://pod.test"), TestClient(app, "http://localhost", headers=key)

        def seen():
            statuses = [probe.get("/health"), probe.get("/ready"), user.get("/api/me"), probe.get("/")]
            assert not any("127.0.0.1" in response.text for response in statuses)
            return [response.status_code for response in statuses], "ledger_up 1.0" in probe.get("/metrics").text

        assert seen() == ([200, 200, 200, 400], True)
        database.stop()
        assert seen() == ([200, 503, 503, 400], False)
        assert list(memory.operator.health().problems) == ["ledger"]
        database.start()
        assert seen() == ([200, 200, 200, 400], True)
        memory.close()
