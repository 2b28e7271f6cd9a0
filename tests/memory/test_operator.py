from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from prometheus_client import CollectorRegistry

from factkeep import EmbeddingError, Extraction, ExtractionError, InvalidInputError, NotFoundError
from factkeep.interchange import export_to
from factkeep.testing import HashEmbeddings
from tests.extractors import every_statement
from tests.scan import files_holding

KEY = "A" * 43


class Metered:
    """Fails on the texts in `refused`, and spends a token for each character."""

    name = "metered"

    def __init__(self):
        self.refused = set()

    def extract(self, batch):
        if bad := self.refused & {message.text for message in batch.messages}:
            raise ValueError(f"Cannot read {bad.pop()}")
        spent = Extraction(calls=1, input_tokens=sum(len(message.text) for message in batch.messages), output_tokens=2)
        return replace(spent, proposals=every_statement(batch))


class Unreliable(HashEmbeddings):
    down = False

    def embed_query(self, text):
        if self.down:
            raise ConnectionError("No route")
        return super().embed_query(text)


@pytest.fixture
def embeddings():
    return Unreliable()


@pytest.fixture(params=["encrypted SQLite", "Postgres"])
def memory(request, make_memory, embeddings):
    where = {"encryption_key": KEY}
    if request.param == "Postgres":
        where = {"store": "postgres", "database_url": request.getfixturevalue("database_url")}
    return make_memory(extractor=Metered(), embeddings=embeddings, workers=0, **where)


def say(memory, user_id, *texts, fails=False):
    memory.extractor.refused |= set(texts) if fails else set()
    memory.add(list(texts), user_id=user_id)
    with suppress(ExtractionError):
        memory.flush(user_id=user_id)


def test_users_are_paged_and_found_in_any_case_with_an_exact_match_first(memory):
    say(memory, "JOSÉ", "I keep bees.")
    memory.add("I keep hens.", user_id="a-josé", at="2024-03-01T12:00Z")
    memory.consent.set("off", user_id="bo%")
    memory.spaces.create("josé's team", user_id="JOSÉ")

    def ids(*find, **page):
        return [user.user_id for user in memory.operator.users(*find, **page)]

    assert (ids(), ids(limit=1, offset=1), ids(offset=3)) == (["a-josé", "bo%", "JOSÉ"], ["bo%"], [])
    assert (ids("josé"), ids("%"), ids("nobody")) == (["JOSÉ", "a-josé"], ["bo%"], [])
    hens, off, bees = memory.operator.users()
    assert (bees.facts, bees.messages, hens.facts, hens.messages) == (1, 1, 0, 1)
    assert (hens.last_active, off.last_active, off.consent) == (datetime(2024, 3, 1, 12, tzinfo=UTC), None, "off")
    with pytest.raises(InvalidInputError, match="at most 10,000"):
        ids(limit=10_001)


def test_failed_jobs_are_listed_by_user_and_one_users_failure_stops_no_others_retry(memory):
    operator = memory.operator
    say(memory, "ana", "I keep bees.", "I row.", fails=True)
    say(memory, "bo", "I keep hens.", fails=True)
    say(memory, "cy", "I keep cats.")
    assert [(j.user_id, j.kind, j.count, j.attempts) for j in operator.failed_jobs()] == [
        ("ana", "extract", 2, 1),
        ("bo", "extract", 1, 1),
    ]
    [bos] = operator.failed_jobs(user_id="bo")
    assert (bos.error, operator.failed_jobs(offset=1)) == ("ValueError: Cannot read I keep hens.", [bos])

    assert (operator.retry(user_id="bo", wait=False).failed, operator.retry(user_id="cy").jobs) == (1, 0)
    assert operator.failed_jobs(user_id="bo")[0].next_retry < bos.next_retry
    memory.extractor.refused = {"I row."}
    retried = operator.retry()
    assert (retried.jobs, retried.failed, [j.user_id for j in operator.failed_jobs()]) == (3, 2, ["ana"])
    assert [fact.text for fact in memory.facts(user_id="bo")] == ["I keep hens."]


def test_a_catalog_that_could_not_be_stored_is_not_listed_as_a_failed_extraction(memory, monkeypatch):
    memory.add([{"role": "assistant", "content": f"Line {number}"} for number in range(130)], user_id="ana")
    monkeypatch.setattr("factkeep.recall.catalog.Catalog.to_bytes", lambda _: 1 / 0)
    memory.flush()

    assert "ZeroDivisionError" in memory.status().last_error
    assert (memory.operator.failed_jobs(), memory.operator.users()[0].failed) == ([], 0)
    assert memory.operator.retry().failed == 0


def test_costs_come_dearest_first_and_leave_with_their_user(memory):
    for user_id, text in (("ana", "I row."), ("bo", "I keep a great many hens."), ("cy", "I keep cats.")):
        say(memory, user_id, text)
    memory.remember("Has cost nothing", user_id="di")
    assert [(c.user_id, c.input_tokens) for c in memory.operator.costs()] == [("bo", 25), ("cy", 12), ("ana", 6)]
    memory.erase(user_id="bo")
    assert [c.user_id for c in memory.operator.costs(limit=1, offset=1)] == ["ana"]


@pytest.mark.parametrize("memory", ["Postgres"], indirect=True)
def test_health_and_metrics_show_each_problem_and_a_spaces_jobs_are_retried_too(memory, embeddings):
    operator, registry = memory.operator, CollectorRegistry()
    registry.register(operator.collector())
    say(memory, "zephyrine", "I keep bees.")
    memory.spaces.create("apiary", user_id="zephyrine")
    assert (operator.health().ready, operator.health().problems) == (True, {})

    memory.add("I keep hens.", user_id="zephyrine")
    with time_machine.travel(datetime.now(UTC) + timedelta(hours=1)):
        assert "factkeep worker" in operator.health().problems["jobs"]
        assert registry.get_sample_value("factkeep_job_wait_seconds", {"kind": "extract"}) >= 3600

    embeddings.down = True
    memory.remember("The hives face south", user_id="zephyrine", space="apiary")
    with pytest.raises(EmbeddingError, match="No route"):
        memory.flush()
    assert (operator.is_ready(), sorted(operator.health().problems)) == (True, ["embedder", "jobs"])
    assert ("apiary", None, "embed") in [(j.space, j.user_id, j.kind) for j in operator.failed_jobs()]
    assert registry.get_sample_value("factkeep_jobs_failed", {"kind": "embed"}) >= 1
    assert registry.get_sample_value("factkeep_users") == 1
    assert not any(word in operator.metrics() for word in ("zephyrine", "apiary", "bees", "No route"))
    embeddings.down = False
    retried = operator.retry(space="apiary")
    assert (retried.jobs, retried.failed) == (1, 0)


def test_a_key_is_stored_only_as_a_hash_and_other_processes_see_it_come_and_go(make_memory, tmp_path):
    here, there = (make_memory(embeddings=HashEmbeddings()) for _ in range(2))
    made = here.operator.keys.create(user_id="ana", name="laptop")
    secret = made.key.rpartition("_")[2]
    assert here.remember(f"Use {made.key} there", user_id="ana").text == "Use [secret] there"
    export_to(here, tmp_path / "ana.jsonl", user_id="ana")
    assert (there.operator.keys.user_of(made.key), files_holding(here, secret)) == ("ana", [])
    assert "laptop" not in (tmp_path / "ana.jsonl").read_text()
    for wrong in (made.id, f"fk_{made.id}", made.key[:-1], made.key.removeprefix("fk_"), "", "é\ud800"):
        assert there.operator.keys.user_of(wrong) is None

    here.erase(user_id="ana", project_id="garden")
    assert there.operator.keys.user_of(made.key) == "ana"
    here.operator.keys.revoke(made.key)
    assert (there.operator.keys.user_of(made.key), there.operator.keys.list(user_id="ana")) == (None, [])
    with pytest.raises(NotFoundError) as refusal:
        here.operator.keys.revoke(made.key)
    assert secret[:8] not in str(refusal.value)
    assert [event.action for event in here.audit.trail(user_id="ana")] == ["revoke key", "erase", "add", "create key"]


def test_a_look_at_someone_who_does_not_exist_does_not_create_them(make_memory):
    operator = make_memory().operator
    with pytest.raises(NotFoundError):
        operator.record_look(user_id="nobody")
    assert operator.users() == []
