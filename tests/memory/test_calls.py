import inspect
from datetime import UTC, date, datetime

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from factkeep import ConfigurationError, ConflictError, InvalidInputError, Memory, NotFoundError


def texts(records):
    return [record.text for record in records]


@pytest.mark.parametrize(
    "messages",
    [
        "I keep bees",
        ["I keep bees"],
        ("user", "I keep bees"),
        {"role": "User", "content": "I keep bees"},
        HumanMessage("I keep bees"),
        iter([SystemMessage("You are Pip"), HumanMessage([{"type": "text", "text": "I keep bees"}]), AIMessage("")]),
    ],
)
def test_add_takes_messages_in_every_usual_shape(memory, messages):
    (id,) = memory.add(messages, user_id="ana", thread_id="t", at="2025-03-01T09:00:00Z", metadata={"app": "hive"})
    hit = memory.get(id, user_id="ana")
    assert (hit.text, hit.kind, hit.thread_id, hit.metadata) == ("I keep bees", "message", "t", {"app": "hive"})
    assert hit.at == datetime(2025, 3, 1, 9, tzinfo=UTC)


def test_a_message_id_is_unique_within_a_users_thread(memory):
    def add(text, user_id="ana", thread_id="t"):
        return memory.add([{"role": "user", "id": "m1", "content": text}], user_id=user_id, thread_id=thread_id)

    first = add("Good morning")
    assert add("Good morning") == add("Good evening") == first
    assert memory.get(first[0], user_id="ana").text == "Good evening"
    assert len({*first, *add("Good evening", thread_id="other"), *add("Good evening", user_id="bo")}) == 3
    assert memory.status(user_id="ana").messages == 2


def test_a_message_is_searchable_on_return_and_a_fact_after_flush(make_memory):
    memory = make_memory(workers=0)
    memory.add([{"role": "user", "id": "m1", "content": "I keep ferrets."}], user_id="ana")
    assert [(hit.kind, hit.source_ids) for hit in memory.search("ferrets", user_id="ana")] == [("message", ("m1",))]
    memory.flush()
    assert [(hit.kind, hit.source_ids) for hit in memory.search("ferrets", user_id="ana")] == [("fact", ("m1",))]


def test_facts_has_no_hidden_cap_and_pages_in_order(memory):
    stated = texts(memory.remember(f"Fact {number}", user_id="ana") for number in range(257))
    assert texts(memory.facts(user_id="ana")) == stated
    assert texts(memory.facts(user_id="ana", limit=10, offset=250)) == stated[250:]


def test_stating_a_fact_again_returns_it_and_keeps_new_metadata(memory):
    first = memory.remember("Keeps bees.", metadata={"hives": 2}, user_id="ana")
    again = memory.remember("keeps bees", metadata={"since": date(2020, 5, 1)}, user_id="ana")
    assert (again.id, again.metadata) == (first.id, {"hives": 2, "since": "2020-05-01"})
    assert memory.facts(user_id="ana") == [again]


def test_update_keeps_the_id_and_the_metadata_unless_given_more(memory):
    fact = memory.remember("Lives in Leeds", metadata={"topic": "home"}, user_id="ana")
    moved = memory.update(fact.id, "Lives in York", user_id="ana")
    assert (moved.id, moved.metadata) == (fact.id, {"topic": "home"})
    assert memory.update(fact.id, "Lives in Hull", metadata={}, user_id="ana").metadata == {}
    assert texts(memory.history(fact.id, user_id="ana")) == ["Lives in Leeds", "Lives in York", "Lives in Hull"]
    with pytest.raises(ConflictError):
        memory.update(fact.id, "Lives in Bath", revision=moved.revision, user_id="ana")


def test_a_batch_is_all_or_nothing(make_memory, storage):
    memory = make_memory(**storage)
    fact = memory.remember("Lives in Leeds", user_id="ana")
    with pytest.raises(NotFoundError):
        memory.batch_update([{"id": fact.id, "text": "Lives in York"}, {"id": "nope", "text": "x"}], user_id="ana")
    assert texts(memory.history(fact.id, user_id="ana")) == ["Lives in Leeds"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.add("x", user_id=""), "user_id"),
        (lambda m: m.add("x", user_id=None), "user_id"),
        (lambda m: m.add("x", user_id="a\x00b"), "NUL"),
        (lambda m: m.add(["fine", 7], user_id="ana"), "message 2"),
        (lambda m: m.add([{"role": "Caroline", "content": "x"}], user_id="ana"), "name"),
        (lambda m: m.add("x" * 1_000_001, user_id="ana"), "limit"),
        (lambda m: m.add("x", user_id="ana", at="01/02/2024"), "ISO 8601"),
        (lambda m: m.add("x", user_id="ana", metadata={"a": object()}), "JSON"),
        (lambda m: m.add("x", user_id="ana", metadata={"a": float("nan")}), "nan"),
        (lambda m: m.add("x", user_id="ana", metadata=eval("{'a':" * 20 + "1" + "}" * 20)), "nested"),
        (lambda m: m.remember("  ", user_id="ana"), "needs some text"),
        (lambda m: m.remember("x", kind="rule", user_id="ana"), "procedure"),
        (lambda m: m.search("x", limit=-1, user_id="ana"), "limit"),
        (lambda m: m.batch_update([{"id": "1", "txet": "x"}], user_id="ana"), "`text`"),
    ],
)
def test_bad_input_names_its_cause_and_stores_nothing(memory, call, cause):
    with pytest.raises(InvalidInputError, match=cause):
        call(memory)
    assert (memory.status().messages, memory.status().facts) == (0, 0)


async def test_each_call_has_an_async_twin_with_its_signature(make_memory):
    calls = [name for name, member in vars(Memory).items() if inspect.isfunction(member) and name[0] != "_"]
    calls.remove("as_retriever")
    for name in calls:
        if not inspect.iscoroutinefunction(getattr(Memory, name)):
            assert inspect.signature(getattr(Memory, f"a{name}")) == inspect.signature(getattr(Memory, name))
    async with make_memory() as memory:
        fact = await memory.aremember("Keeps bees", user_id="ana")
        assert [hit.id for hit in await memory.asearch("bees", user_id="ana")] == [fact.id]
    with pytest.raises(ConfigurationError, match="closed"):
        await memory.afacts(user_id="ana")


def test_status_counts_one_user_or_all(memory):
    for user_id in ("ana", "bo"):
        memory.update(memory.remember("Keeps bees", user_id=user_id).id, "Keeps wasps", user_id=user_id)
    assert (memory.status(user_id="ana").facts, memory.status().facts, memory.status(user_id="cy").facts) == (1, 2, 0)
