from datetime import UTC, datetime, timedelta

from langchain_core.messages import HumanMessage

from factkeep import build_graph
from factkeep.stores.ledger import ledger
from factkeep.testing import ScriptedChatModel
from tests.extractors import adding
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


def changes(memory, **page):
    return [(e.action, e.text, e.previous) for e in reversed(memory.audit.trail(user_id="ana", **page))]


def test_an_approval_keeps_its_words_when_the_fact_is_edited_later(ana):
    memory = ana.memory
    memory.consent.set("ask_always", user_id="ana")
    ana.says("I keep bees", adding("Keeps bees"))
    fact = memory.review.approve(ana.pending[0].id, user_id="ana")
    memory.update(fact.id, "Keeps wasps", user_id="ana")
    memory.update(fact.id, "Keeps wasps", pinned=True, user_id="ana")
    assert changes(memory)[1:] == [
        ("add", "Keeps bees", ""),
        ("approve", "Keeps bees", ""),
        ("update", "Keeps wasps", "Keeps bees"),
        ("update", "Keeps wasps", ""),
    ]
    assert memory.audit.trail(user_id="ana")[0].why == "Pinned."
    memory.forget(fact.id, user_id="ana")
    assert changes(memory)[1:] == [("approve", "", ""), ("forget", "", "")]


def test_each_change_to_a_note_is_in_the_trail_until_the_note_is_purged(ana):
    notes, user = ana.memory.notes, {"user_id": "ana"}
    notes.write("Areas/bees.md", "Two hives\nOne smoker", **user)
    notes.write("Areas/bees.md", "Three hives\nOne smoker", revision=None, writer="agent", **user)
    notes.move("Areas/bees.md", "Archives/bees.md", **user)
    notes.delete("Archives/bees.md", **user)
    assert changes(ana.memory) == [
        ("add note", "Two hives\nOne smoker", ""),
        ("edit note", "Three hives", "Two hives"),
        ("move note", "", "Areas/bees.md"),
        ("delete note", "", ""),
    ]
    assert [event.actor for event in ana.memory.audit.trail(**user)] == ["ana", "ana", "assistant", "ana"]
    notes.purge("Archives/bees.md", **user)
    assert changes(ana.memory) == [("purge", "", "")]


def test_the_lists_page_to_the_end_and_repeat_nothing_while_they_grow(ana):
    memory, user = ana.memory, {"user_id": "ana"}
    memory.add([(role, f"{role} {n}") for n in range(40) for role in ("user", "assistant")], thread_id="t", **user)
    memory.notes.write("a.md", "Text", **user)
    memory.notes.move("a.md", "b.md", **user)
    for listed, size in ((memory.audit.replies, 7), (memory.audit.trail, 1)):
        whole, seen = listed(**user), []
        assert listed(limit=3, offset=35, **user) == whole[35:38]
        while page := listed(limit=size, before=seen[-1].position if seen else None, **user):
            seen += page
            if len(seen) == size:
                memory.add([("user", f"More {size}?"), ("assistant", "No.")], thread_id="t", **user)
        assert seen == whole
    assert (whole[-1].question, whole[-1].text) == ("user 0", "assistant 0")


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
