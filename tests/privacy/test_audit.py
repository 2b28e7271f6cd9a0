from datetime import UTC, datetime, timedelta

from langchain_core.messages import HumanMessage

from factkeep import build_graph
from factkeep.stores.ledger import ledger
from factkeep.testing import ScriptedChatModel
from tests.scan import files_holding

ANA = {"configurable": {"thread_id": "t", "user_id": "ana"}}


def test_the_trail_says_who_did_what_and_which_memories_a_reply_used_but_keeps_no_forgotten_text(make_memory):
    memory = make_memory(workers=0)
    fact = memory.remember("Is allergic to quince", user_id="ana")
    build_graph(ScriptedChatModel("Try pears."), memory=memory).invoke({"messages": [HumanMessage("Fruit?")]}, ANA)
    memory.update(fact.id, "Is allergic to quince and figs", user_id="ana")
    update, reply, add = memory.audit.trail(user_id="ana")
    assert [(e.action, e.actor, e.subject) for e in (add, update)] == [
        ("add", "user", fact.id),
        ("update", "user", fact.id),
    ]
    assert (reply.action, reply.thread_id, reply.used) == ("reply", "t", (fact.id,))

    assert memory.forget(fact.id, user_id="ana").thread_ids == ("t",)
    trail = memory.audit.trail(user_id="ana")
    assert [(event.action, event.actor) for event in trail] == [("forget", "ana"), ("reply", "assistant")]
    assert memory.audit.trail(user_id="ana", limit=1, offset=1) == trail[1:]
    assert files_holding(memory, "quince") == []


def test_old_messages_expire_and_their_facts_stay_until_their_own_time(make_memory, monkeypatch):
    def days_ago(days):
        monkeypatch.setattr(ledger.time, "time_ns", lambda: int((now - timedelta(days=days)).timestamp() * 1e9))

    now = datetime.now(UTC)
    with make_memory(workers=0) as memory:
        graph = build_graph(ScriptedChatModel("Indeed."), memory=memory)
        days_ago(400)
        memory.remember("Owned a kayak", user_id="ana")
        days_ago(40)
        graph.invoke({"messages": "Will the drizzle stop? I keep bees."}, ANA)
        memory.flush(user_id="ana")
        monkeypatch.undo()
        memory.add("Sunny at last", user_id="ana", thread_id="new")
    memory = make_memory(message_days=30, fact_days=365)
    memory.flush()
    assert [fact.text for fact in memory.facts(user_id="ana")] == ["I keep bees."]
    assert [hit.text for hit in memory.search("bees", user_id="ana", limit=1)] == ["I keep bees."]
    assert (memory.status().messages, files_holding(memory, "drizzle", "kayak")) == (1, [])
