"""Ways in which memory could be lost, misplaced or left behind at default settings."""

import gc
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from langchain.agents import create_agent

from factkeep import ConfigurationError, Entity, Link, Memory, NotFoundError, Proposal, Quote, build_graph
from factkeep.interchange import import_from
from factkeep.memory import worker
from factkeep.settings import Settings
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.extractors import Blocked, Proposing, every_statement
from tests.graph.runs import at, last_prompt

ANA = {"user_id": "ana"}
KEY = "k" * 43


@pytest.fixture
def make_memory(make_memory):
    return lambda **options: make_memory(**{"embeddings": HashEmbeddings(), **options})


def test_safety_facts_stay_in_a_full_prompt_and_whoever_fills_it_is_told(memory, caplog):
    memory.remember("Is allergic to peanuts", **ANA)
    memory.remember("Takes warfarin 5 mg", **ANA)
    for n in range(150):
        memory.remember(f"Wants rule {n} followed in every weekly report", pinned=True, **ANA)
    assert "do not fit" in caplog.text

    context = memory.context("Which rule is for the weekly report?", **ANA)
    assert "peanuts" in context.text and "warfarin" in context.text
    assert 100 < context.omitted < 150
    assert any("do not fit" in finding.message for finding in memory.vault.doctor(**ANA).findings)


def test_safety_facts_may_take_more_than_the_share_of_pinned_facts(memory):
    for n in range(30):
        memory.remember(f"Is severely allergic to compound {n}", **ANA)
    context = memory.context("Hi", **ANA)
    assert (len(context.hits), context.omitted) == (30, 0)


@pytest.mark.parametrize(
    "change",
    [{"text": "The client is allergic to prawns"}, {"text": "Bo is allergic to shellfish"}, {"pinned": False}],
)
def test_an_edit_never_widens_a_scope(memory, change):
    fact = memory.remember("The client is allergic to shellfish", project_id="acme", **ANA)
    assert memory.update(fact.id, **{"text": fact.text, **change}, **ANA).project_id == "acme"
    assert memory.facts(project_id="other", **ANA) == []


def test_an_unpinned_allergy_stays_unpinned_when_it_is_reworded(memory):
    fact = memory.remember("Is allergic to bad design", **ANA)
    memory.update(fact.id, fact.text, pinned=False, **ANA)
    assert not memory.update(fact.id, "Is allergic to bad typography", **ANA).pinned


def test_a_fact_that_says_the_same_keeps_its_date(memory):
    fact = memory.remember("Lives in Leeds", at="2026-02-10", **ANA)
    assert memory.update(fact.id, fact.text, **ANA) == fact
    assert len(memory.history(fact.id, **ANA)) == 1

    changed = [
        memory.update(fact.id, fact.text, pinned=True, **ANA),
        memory.update(fact.id, fact.text, metadata={"source": "form"}, **ANA),
        memory.remember(fact.text, metadata={"checked": True}, **ANA),
    ]
    assert {one.valid_from for one in changed} == {fact.valid_from}
    assert memory.facts(as_of="2026-03-01", **ANA) == memory.facts(**ANA) == changed[-1:]
    assert changed[-1].pinned


def trip(make_memory, text):
    def propose(batch):
        ends, quote = datetime.now(UTC) + timedelta(days=3), Quote(batch.messages[0].key)
        named = {"entities": (Entity("Rome", "place"),), "links": (Link("user", "is in", "Rome"),)}
        return [Proposal("add", text, (quote,), expires=ends, **named)]

    memory = make_memory(extractor=Proposing(propose))
    memory.add(text, **ANA)
    memory.flush()
    return memory, memory.facts(**ANA)[0]


@pytest.mark.parametrize("text", ["I'm in Rome this week.", "Estoy en Rome esta semana."])
def test_an_edit_of_a_name_keeps_the_end_date_and_the_links(make_memory, text):
    memory, fact = trip(make_memory, text)
    edited = memory.update(fact.id, text.replace("Rome", "Milan"), **ANA)
    assert edited.valid_to == fact.valid_to
    assert (edited.entities, edited.links) == ((Entity("Milan", "place"),), (Link("user", "is in", "Milan"),))


@pytest.mark.parametrize("text", ["I'm in Rome for good.", "I live in Milan.", "I keep bees."])
def test_an_edit_that_makes_it_lasting_drops_the_end_date(make_memory, text):
    memory, fact = trip(make_memory, "I'm in Rome this week.")
    edited = memory.update(fact.id, text, **ANA)
    assert edited.valid_to is None
    assert all(link.object in text for link in edited.links)


@pytest.fixture
def service(tmp_path, monkeypatch):
    (tmp_path / "repo/.git").mkdir(parents=True)
    (folder := tmp_path / "repo/services/bot").mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize(("line", "name"), [("FACTKEEP_DATA_DIR=data", "data"), ("", ".factkeep")])
def test_a_services_own_dotenv_counts(service, line, name):
    (service / ".env").write_text(f"FACTKEEP_ENCRYPTION_KEY={KEY}\n{line}")
    settings = Settings.load()
    assert (settings.data_dir, settings.encryption_key.get_secret_value()) == (service / name, KEY)


def test_a_dotenv_that_sets_no_storage_adds_to_the_projects_and_moves_no_data(service):
    (service.parents[1] / ".env").write_text("FACTKEEP_MODEL=a:b\nFACTKEEP_POLICY=every_turn")
    (service / ".env").write_text("FACTKEEP_MODEL=c:d")
    settings = Settings.load()
    assert (settings.model, settings.policy) == ("c:d", "every_turn")
    assert settings.data_dir == service.parents[1] / ".factkeep"


def test_data_in_the_repositorys_folder_is_not_orphaned_in_silence(service):
    with Memory(embeddings=HashEmbeddings()) as memory:
        memory.remember("Keeps bees", **ANA)
    (service / ".env").write_text("FACTKEEP_DATA_DIR=data")
    with pytest.raises(ConfigurationError, match=r"there is one in .*repo/\.factkeep"):
        Memory()
    memory.settings.data_dir.rename(service / "data")
    with Memory(embeddings=HashEmbeddings()) as moved:
        assert len(moved.facts(**ANA)) == 1


@pytest.mark.parametrize("name", ["FACTKEEP_ENCRYPTON_KEY", "FACTKEP_ENCRYPTION_KEY", "factkeep_encrypt_key"])
@pytest.mark.parametrize("in_file", [True, False])
def test_a_misspelt_variable_is_refused_with_the_nearest_name(monkeypatch, name, in_file):
    Path(".env").write_text(f"{name}={KEY}") if in_file else monkeypatch.setenv(name, KEY)
    with pytest.raises(ConfigurationError, match="Did you mean FACTKEEP_ENCRYPTION_KEY") as refusal:
        Memory()
    assert KEY not in str(refusal.value)


def test_the_variables_that_kubernetes_sets_for_a_service_are_no_mistake(monkeypatch):
    for name in ("SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT", "PORT_80_TCP_ADDR", "DB_SERVICE_HOST"):
        monkeypatch.setenv(f"FACTKEEP_{name}", "10.0.0.1")
    assert Settings.load().store is None


def test_closing_waits_for_a_model_call_that_has_begun(make_memory, monkeypatch):
    monkeypatch.setattr(worker, "_CLOSING_SECONDS", 1)
    reply = '{"facts": [{"text": "Keeps ferrets", "quotes": ["I keep ferrets"]}]}'
    with make_memory(model=ScriptedChatModel(lambda _: time.sleep(2) or reply)) as memory:
        memory.add("I keep ferrets.", **ANA)
    status = make_memory(workers=0).status()
    assert (status.facts, status.calls, status.queued) == (1, 1, 0)


def test_a_call_that_closing_gives_up_on_shows_as_a_failure(make_memory, monkeypatch):
    monkeypatch.setattr(worker, "_CLOSING_SECONDS", 1)
    monkeypatch.setattr(worker, "_LAST_CALL_SECONDS", 0.1)
    release = threading.Event()
    with make_memory(extractor=Proposing(lambda _: release.wait(60) and [])) as memory:
        memory.add("I keep ferrets.", **ANA)
    status = make_memory(workers=0).status()
    release.set()
    assert (status.queued, status.failed, "closed before" in status.last_error) == (1, 1, True)


def test_a_message_older_than_it_is_kept_is_extracted_first(make_memory):
    memory = make_memory(message_days=30, workers=0)
    memory.add("I keep ferrets.", at="2020-01-01", **ANA)
    memory.worker._retention.apply(forced=True)
    assert memory.status().messages == 1
    memory.flush()
    assert (memory.status().facts, memory.status().messages) == (1, 0)


def holders_of(word):
    """The strings in this process's containers that have the word, which is given backwards so as not to be one."""
    gc.collect()
    found, seen, pending = [], set(), gc.get_objects()
    while pending:
        for part in gc.get_referents(pending.pop()):
            if type(part) is str and word in part[::-1]:
                found.append(part)
            elif type(part) in (tuple, dict) and not gc.is_tracked(part) and id(part) not in seen:
                seen.add(id(part))
                pending.append(part)
    return found


def test_erase_leaves_no_text_in_the_processs_caches(make_memory):
    memory, word = make_memory(embeddings=None), "raaltrevzd"
    memory.add(f"My sister {word[::-1]} lives in Graz.", **ANA)
    memory.blocks.write("human", f"Sister: {word[::-1]}", **ANA)
    memory.flush()
    assert memory.threads.prompt(f"Where does {word[::-1]} live?", **ANA).tokens
    assert memory.entities.list(**ANA)
    assert holders_of(word)
    memory.erase(**ANA)
    assert holders_of(word) == []


@pytest.mark.parametrize("named", [{"user_id": "ana"}, {}, {"user_id": "bo"}])
def test_erase_deletes_or_names_a_thread_that_only_add_has_seen(memory, named):
    config = {"configurable": {"thread_id": "t", **named}}
    create_agent(ScriptedChatModel(), checkpointer=memory.checkpointer).invoke({"messages": "I keep bees."}, config)
    memory.add("I keep bees.", thread_id="t", **ANA)
    receipt = memory.erase(**ANA)
    assert (receipt.threads, receipt.thread_ids) == (int(named == ANA), () if named else ("t",))

    if named.get("user_id") == "bo":
        with pytest.raises(NotFoundError):
            memory.delete_thread("t", **ANA)
    else:
        memory.delete_thread("t", **ANA)
    assert bool(memory.checkpointer.get_tuple(config)) == (named.get("user_id") == "bo")


@pytest.fixture
def shared(memory):
    memory.spaces.create("team", **ANA)
    fact = memory.remember("Keeps ferrets", **ANA)
    return fact, memory.spaces.share(fact.id, "team", **ANA)


def test_forgetting_a_shared_fact_names_its_copy(memory, shared):
    fact, copy = shared
    [line] = memory.forget(fact.id, **ANA).remains
    assert "'team'" in line and copy.id in line


def test_the_model_hears_of_the_copy_when_it_is_forgotten_in_the_chat(memory, shared):
    model = ScriptedChatModel()
    build_graph(model, memory=memory).invoke({"messages": "Forget everything about ferrets"}, at("t"))
    assert "the copies stay" in last_prompt(model)


def test_a_dump_from_mem0s_node_library_keeps_its_users_and_dates(memory):
    rows = [
        {"id": user, "memory": text, "userId": user, "agentId": "cook", "createdAt": "2025-03-01T10:00:00.000Z"}
        for user, text in (("ana", "Keeps bees"), ("bo", "Keeps wasps"))
    ]
    Path("dump.json").write_text(json.dumps({"results": rows}))
    import_from(memory, "dump.json", **ANA)
    [fact] = memory.facts(**ANA)
    assert (fact.text, fact.agent_id, fact.valid_from) == ("Keeps bees", "cook", datetime(2025, 3, 1, 10, tzinfo=UTC))


def test_a_note_is_edited_where_there_is_no_chown(memory, tmp_path, monkeypatch):
    monkeypatch.delattr(os, "chown")
    memory.vault.init(tmp_path / "vault", **ANA)
    path = memory.vault.write("Areas/Garden", "Beans", **ANA).path
    memory.vault.edit(path, "Beans", "Peas", **ANA)
    assert (tmp_path / "vault" / path).read_text() == "Peas\n"


def test_a_memory_that_is_dropped_finishes_its_work_and_frees_its_threads_and_files(tmp_path, make_memory):
    def in_use():
        return threading.active_count(), len(list(Path("/proc/self/fd").iterdir()))

    def closing():
        return any(thread.name.startswith("factkeep-") for thread in set(threading.enumerate()) - others)

    def request(n):
        build_graph(ScriptedChatModel(), memory=Memory(tmp_path / "data", embeddings=HashEmbeddings())).invoke(
            {"messages": f"I keep {n} ferrets."}, at(f"t{n}")
        )

    (threads, files), others = in_use(), set(threading.enumerate())
    for n in range(8):
        request(n)
    deadline = time.monotonic() + 60
    while (now := in_use())[0] > threads + 1 or now[1] > files + 2 or closing():
        assert time.monotonic() < deadline, (now, threads, files)
        gc.collect()
        time.sleep(0.1)
    assert make_memory(workers=0).status().facts == 8


def test_closing_finishes_work_that_another_closing_memory_has_locked_and_not_seen(make_memory):
    blocked = Blocked(every_statement)
    first, second = (make_memory(extractor=Proposing(blocked)) for _ in range(2))
    first.add("I keep ferrets.", **ANA)
    with ThreadPoolExecutor() as pool:
        first_closed = pool.submit(first.close)
        assert blocked.entered.wait(30)
        second.add("I keep bees.", **ANA)
        second_closed = pool.submit(second.close)
        wait([second_closed], timeout=0.5)
        blocked.released.set()
        first_closed.result(), second_closed.result()
    assert make_memory(workers=0).status().facts == 2


def test_a_checkpointer_outlives_the_memory_that_gave_it(tmp_path):
    agent = create_agent(ScriptedChatModel(), checkpointer=Memory(tmp_path / "data").checkpointer)
    gc.collect()
    time.sleep(0.2)
    assert len(agent.invoke({"messages": "Hi"}, at("t"))["messages"]) == 2
