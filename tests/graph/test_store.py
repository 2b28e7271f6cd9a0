import secrets

import pytest
from deepagents.backends import StoreBackend
from langchain.tools import ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from factkeep import InvalidInputError, NotFoundError
from factkeep.graph import MemoryStore, build_graph, facts_namespace
from factkeep.testing import ScriptedChatModel, tool_call
from tests.graph.runs import at

ANA = facts_namespace("ana")


@pytest.fixture
def store(memory):
    return MemoryStore(memory)


def facts(memory, user_id="ana"):
    return [fact.text for fact in memory.facts(user_id=user_id)]


@pytest.mark.parametrize("ledger", ["sqlite", "postgres"])
def test_plain_items_behave_as_in_langgraphs_own_store(request, make_memory, ledger):
    url = request.getfixturevalue("database_url") if ledger == "postgres" else None

    def exercise(store):
        for number, namespace in enumerate([("a",), ("a", "b"), ("a", "b", "c"), ("ab",), ("z", "b"), ANA]):
            store.put(namespace, "k", {"n": -1})
            store.put(namespace, "k", {"n": number, "tag": {"even": number % 2 == 0}})
        store.put(("a",), "gone", {"n": 9})
        store.delete(("a",), "gone")
        store.delete(("a",), "never")
        searches = [(("a",), None), (("a", "b"), None), ((), {"n": {"$gte": 3}}), ((), {"tag": {"even": True}})]
        listings = [{}, {"prefix": ("a", "*")}, {"suffix": ("b",)}, {"max_depth": 1}, {"limit": 2, "offset": 1}]
        return (
            [store.get(("a", "b"), "k").value, store.get(ANA, "k").value, store.get(("a",), "gone")],
            [sorted(item.value["n"] for item in store.search(prefix, filter=where)) for prefix, where in searches],
            [store.list_namespaces(**options) for options in listings],
        )

    assert exercise(MemoryStore(make_memory(database_url=url))) == exercise(InMemoryStore())


def test_a_value_that_is_not_json_is_refused(store):
    with pytest.raises(InvalidInputError, match="only JSON"):
        store.put(("a",), "k", {"value": object()})


@pytest.mark.parametrize("user_id", ["ana", "ana@example.com", "a%2Eb", "*"])
async def test_facts_show_under_their_ids(memory, store, user_id):
    fact = memory.remember("Keeps bees", user_id=user_id, metadata={"topic": "pets"})
    memory.remember("Keeps goats", user_id="a.b")
    namespace = facts_namespace(user_id)

    [item] = await store.asearch(namespace)

    assert (item.key, item.value) == (fact.id, {"text": "Keeps bees", "topic": "pets"})
    assert (await store.aget(namespace, fact.id)).value == item.value
    assert store.get(facts_namespace("a.b"), fact.id) is None
    assert store.list_namespaces() == sorted([namespace, facts_namespace("a.b")])
    assert len(store.search(("memories",))) == 2


def test_a_put_is_a_fact_that_its_key_gets_updates_and_forgets(memory, store):
    store.put(ANA, "home", {"text": "Lives in Graz", "sure": True})
    [fact] = memory.facts(user_id="ana")
    assert store.get(ANA, "home").value == {"text": "Lives in Graz", "sure": True}

    store.put(ANA, "home", {"text": "Lives in Linz"})
    assert [(item.key, item.value) for item in store.search(ANA)] == [("home", {"text": "Lives in Linz"})]
    assert [step.text for step in memory.history(fact.id, user_id="ana")] == ["Lives in Graz", "Lives in Linz"]

    store.delete(ANA, "home")
    assert store.get(ANA, "home") is None
    assert memory.search("Lives in Linz", user_id="ana") == facts(memory) == []


def test_an_extracted_fact_is_edited_and_forgotten_by_its_id(memory, store):
    memory.add("I keep ferrets", user_id="ana")
    memory.flush()
    [item] = store.search(ANA)

    store.put(ANA, item.key, {"text": "Keeps two ferrets"})
    assert facts(memory) == ["Keeps two ferrets"]

    store.delete(ANA, item.key)
    assert memory.search("ferrets", user_id="ana") == []


def test_the_gate_refuses_an_empty_fact(memory, store):
    with pytest.raises(InvalidInputError):
        store.put(ANA, "k", {"text": " "})

    assert store.search(ANA) == []


def test_two_keys_with_the_same_words_stay_independent(memory, store):
    for key in "abc":
        store.put(ANA, key, {"text": "Keeps bees"})
    assert facts(memory) == ["Keeps bees"]

    store.put(ANA, "a", {"text": "Keeps goats"})
    store.delete(ANA, "b")

    assert {item.key: item.value["text"] for item in store.search(ANA)} == {"a": "Keeps goats", "c": "Keeps bees"}


def test_a_key_whose_fact_was_forgotten_is_free_again(memory, store):
    store.put(ANA, "k", {"text": "Keeps bees"})
    memory.forget(memory.facts(user_id="ana")[0].id, user_id="ana")
    assert store.get(ANA, "k") is None

    store.put(ANA, "k", {"text": "Keeps goats"})

    assert store.get(ANA, "k").value == {"text": "Keeps goats"}


def test_a_query_finds_facts_by_meaning_among_many_messages(make_memory):
    memory = make_memory(workers=0)
    store = MemoryStore(memory)
    memory.add([f"Which animal is number {number}?" for number in range(12)], user_id="ana")
    store.put(ANA, "car", {"text": "Drives a hatchback", "topic": "travel"})
    store.put(ANA, "pet", {"text": "Owns a beagle puppy", "topic": "pets"})

    [best] = store.search(ANA, query="which animal, a dog?", limit=1)

    assert best.key == "pet"
    assert best.score > 0
    assert [item.key for item in store.search(ANA, query="dog or car", filter={"topic": "travel"})] == ["car"]


def test_a_run_reaches_only_its_own_users_facts_even_after_a_resume(memory, store):
    hers = memory.remember("Keeps bees", user_id="ana")
    seen = []

    def pry(runtime: ToolRuntime[dict]) -> str:
        """Looks around."""
        interrupt("Go on?")
        runtime.store.put(facts_namespace("ben"), "k", {"text": "Rows on Sundays"})
        seen.append([item.value["text"] for item in runtime.store.search(())])
        seen.extend([runtime.store.get(ANA, hers.id), runtime.store.search(ANA), runtime.store.list_namespaces()])
        runtime.store.delete(ANA, hers.id)
        return "done"

    graph = build_graph(ScriptedChatModel(tool_call("pry")), [pry], memory=memory)
    graph.invoke({"messages": "Go"}, {"configurable": {"thread_id": "t"}}, context={"user_id": "ben"})

    with pytest.raises(NotFoundError):
        graph.invoke(Command(resume="yes"), {"configurable": {"thread_id": "t"}})

    assert seen == [["Rows on Sundays"], None, [], [facts_namespace("ben")]]
    assert facts(memory) == ["Keeps bees"]


def test_erasing_a_user_deletes_what_their_runs_wrote(memory, store):
    def note(runtime: ToolRuntime) -> str:
        """Takes a note."""
        runtime.store.put(("notes",), "hers", {"line": 1})
        return "noted"

    build_graph(ScriptedChatModel([tool_call("note"), "OK."]), [note], memory=memory).invoke(
        {"messages": "Go"}, at("t")
    )
    store.put((*ANA, "drafts"), "k", {"line": 2})
    store.put(("notes",), "the app's", {"line": 3})

    memory.erase(user_id="ana")

    assert [item.key for item in store.search(())] == ["the app's"]


def test_with_a_key_no_namespace_key_or_value_is_in_the_files(make_memory):
    memory = make_memory(encryption_key=secrets.token_urlsafe(32))

    MemoryStore(memory).put(("canary",), "canary", {"canary": "canary"})

    assert MemoryStore(memory).search(("canary",))[0].value == {"canary": "canary"}
    assert not any(b"canary" in path.read_bytes() for path in memory.settings.data_dir.glob("*.sqlite*"))


def test_deep_agents_keeps_its_files_in_it(store):
    files = StoreBackend(store=store, namespace=lambda _: ("files", "ana"))
    for number in range(120):
        files.write(f"/notes/{number}.md", f"note {number}")

    files.edit("/notes/7.md", "note", "idea")

    assert len(files.ls("/notes").entries) == 120
    assert [match["path"] for match in files.grep("idea").matches] == ["/notes/7.md"]
    files.delete("/notes")
    assert store.search(("files",)) == []


def test_a_query_ranks_plain_items_by_its_words_and_the_rarest_first(store):
    for key, text in {"a": "Keeps bees", "b": "Likes tea", "c": "Likes jazz", "d": "Owns a boat"}.items():
        store.put(("notes", "ana"), key, {"kind": "Memory", "content": {"content": text}})

    found = store.search(("notes",), query="Does she like a bee?")

    assert [item.key for item in found] == ["a", "c", "b", "d"]
    assert 1 > found[0].score > found[1].score == found[2].score > found[3].score == 0
    assert [item.key for item in store.search(("notes",), query="tea", limit=1)] == ["b"]
