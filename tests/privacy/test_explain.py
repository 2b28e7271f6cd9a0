"""A reply is explained by all that memory gave the model for it, in the words of that time."""

import pytest
from langchain_core.messages import AIMessage
from langgraph.types import Command

from factkeep import NotFoundError, build_graph, memory_tools, vault_tools
from factkeep.domain.spans import pieces
from factkeep.interchange import export_to, import_from
from factkeep.notes.writes import Filing, save_filings
from factkeep.testing import ScriptedChatModel, tool_call
from tests.graph.runs import ask_first, at, last_prompt
from tests.scan import files_holding

ANA = {"user_id": "ana"}
HIVES = "# Hives\nThe north hive swarmed in May.\n\n# Honey\nSell the honey at the Braga fair.\n"


@pytest.fixture
def memory(make_memory):
    return make_memory(workers=0)


def turn(memory, said, *calls, reply="Done.", thread="t", build=build_graph, **ids):
    """Runs a turn. Checks that each word of its explanation was in the prompt, and returns the reply's id."""
    model = ScriptedChatModel([*calls, reply])
    graph = build(model, tools=[*memory_tools(memory), *vault_tools(memory)], memory=memory)
    state = graph.invoke({"messages": said}, at(thread, **ids))
    explanation = memory.audit.explain(state["messages"][-1].id, thread_id=thread, **ANA)
    assert (explanation.question, explanation.text, explanation.complete) == (said, reply, True)
    prompts = "\n".join(message.text for prompt in model.prompts for message in prompt).replace("\\n", "\n")
    assert [piece for one in explanation.given for piece in pieces(one.text) if piece not in prompts] == []
    return explanation.id


def given(memory, id, via=None):
    return [one for one in memory.audit.explain(id, **ANA).given if via in (None, one.via)]


def states(memory, id, via=None):
    return [(one.text, one.state) for one in given(memory, id, via)]


def test_a_reply_shows_the_profile_what_was_recalled_blocks_notes_shared_facts_and_searches(memory, with_memory):
    memory.remember("Is a vegetarian", **ANA)
    memory.remember("Is allergic to walnuts", **ANA)
    memory.blocks.write("persona", "Answer briefly.", **ANA)
    memory.notes.write("Areas/bees.md", HIVES, **ANA)
    memory.notes.write("Projects/Shed.md", "Build a shed for the tools.", **ANA)
    memory.spaces.create("club", **ANA)
    memory.remember("The Braga fair is on Saturday", space="club", **ANA)
    memory.blocks.write("rules", "Wear a veil.", space="club", **ANA)
    memory.archive.insert("The ferry leaves at nine.", **ANA)
    searches = tool_call("archival_memory_search", query="ferry"), tool_call("read_note", path="bees.md")
    searches += tool_call("list_projects"), tool_call("read_project", name="Shed")
    id = turn(memory, "When do I sell honey at the Braga fair?", *searches, build=with_memory, memory_space="club")

    found = given(memory, id)
    assert {one.state for one in found} == {"current"}
    assert {(one.via, one.kind, one.space, one.path, one.text) for one in found} >= {
        ("profile", "fact", None, None, "Is a vegetarian"),
        ("recalled", "fact", None, None, "Is allergic to walnuts"),
        ("recalled", "fact", "club", None, "The Braga fair is on Saturday"),
        ("recalled", "note", None, "Areas/bees.md", "bees > Honey\nSell the honey at the Braga fair."),
        ("blocks", "block", None, "system/persona.md", "Answer briefly."),
        ("blocks", "block", "club", "system/rules.md", "Wear a veil."),
        ("vault", "note", None, "Projects/Shed.md", "Build a shed for the tools."),
        ("archival_memory_search", "passage", None, None, "The ferry leaves at nine."),
        ("read_note", "note", None, "Areas/bees.md", HIVES),
        ("list_projects", "note", None, "Projects/Shed.md", "Build a shed for the tools."),
        ("read_project", "note", None, "Projects/Shed.md", "Build a shed for the tools."),
    }
    assert [one.text for one in found if one.pinned] == ["Is allergic to walnuts"]
    assert all(memory.get(one.id, space=one.space, **ANA).text == one.text for one in found if one.id)


def test_after_a_correction_the_reply_and_the_fact_are_as_they_were(make_memory, database_url):
    memory = make_memory(workers=0, encryption_key="A" * 43, store="postgres", database_url=database_url)
    home, job = memory.remember("Lives in Leeds", **ANA), memory.remember("Works as a nurse", **ANA)
    memory.notes.write("Areas/bees.md", HIVES, **ANA)
    id = turn(memory, "Where in Leeds can I sell honey, as at the fair?", reply="You live in Leeds, so try Kirkgate.")
    before = states(memory, id)
    memory.update(home.id, "Lives in York", **ANA)
    memory.update(job.id, "Works as a nurse", pinned=True, **ANA)
    memory.notes.write("Areas/bees.md", "No more bees.", revision=None, **ANA)

    assert memory.audit.explain(id, **ANA).text == "You live in Leeds, so try Kirkgate."
    assert memory.audit.replies(**ANA)[0].text == "You live in Leeds, so try Kirkgate."
    assert [text for text, _ in states(memory, id)] == [text for text, _ in before]
    facts = {one.id: (one.state, one.now, one.pinned) for one in given(memory, id) if one.kind == "fact"}
    assert facts == {home.id: ("changed", "Lives in York", False), job.id: ("current", "", False)}


def test_notes_and_blocks_are_as_they_were_and_lead_to_where_they_are_now(memory):
    memory.blocks.write("human", "Goes by Ana.", **ANA)
    memory.notes.write("Areas/bees.md", HIVES, **ANA)
    memory.notes.write("Areas/boat.md", "The dinghy leaks.", **ANA)
    id = turn(memory, "Hello", tool_call("search_resource", query="honey fair"))
    before = [one.text for one in given(memory, id)]
    assert "bees > Honey\nSell the honey at the Braga fair." in before

    memory.blocks.write("human", "Goes by Anita.", **ANA)
    memory.notes.write("Areas/bees.md", "# Honey\nGive it all away.", revision=None, **ANA)
    memory.notes.move("Areas/bees.md", "Archives/bees.md", **ANA)
    memory.notes.write("Areas/bees.md", "Another note altogether.", **ANA)
    memory.notes.delete("Areas/boat.md", **ANA)
    assert [one.text for one in given(memory, id)] == before
    assert {(one.path, one.state) for one in given(memory, id)} == {
        ("system/human.md", "changed"),
        ("Archives/bees.md", "changed"),
        ("Areas/boat.md", "ended"),
    }
    memory.notes.purge("Archives/bees.md", **ANA)
    assert "honey" not in str(given(memory, id)).lower() and "hive" not in str(given(memory, id))


def test_only_the_part_of_a_long_text_that_was_given_is_shown(memory):
    filler = " ".join(f"Line {number} is about nothing much." for number in range(400))
    memory.add(f"{filler} The spare key is under the gnome. {filler}", thread_id="old", **ANA)
    memory.notes.write("Resources/log.md", f"{filler}\n{filler}\nThe end.", **ANA)
    memory.blocks.write("human", f"{filler * 4}\nLast line.", limit=90_000, **ANA)
    calls = tool_call("recall_storage_search", query="gnome"), tool_call("read_note", path="log.md", start=100)
    id = turn(memory, "Where is the spare key?", *calls)
    for via in ("recalled", "recall_storage_search"):
        [text] = [one.text for one in given(memory, id, via) if one.kind == "message"]
        assert "under the gnome" in text and text.startswith("[…]") and text.endswith("[…]")
    [page] = given(memory, id, "read_note")
    assert page.text.startswith("[…]") and "The end." not in page.text
    assert given(memory, id, "blocks")[0].text.endswith("[…]")


def test_what_is_forgotten_is_missing_and_nothing_else(memory):
    fact = memory.remember("Plays the oboe", **ANA)
    memory.add("I play the oboe. My lesson is on Friday.", thread_id="old", **ANA)
    memory.blocks.append("human", "Plays the oboe.\nGoes by Ana.", writer="agent", **ANA)
    memory.notes.write("Areas/bees.md", HIVES, **ANA)
    calls = tool_call("search_resource", query="hive honey"), tool_call("read_note", path="bees.md")
    id = turn(memory, "When is my lesson?", *calls, reply="On Friday.")
    hives = next(one for one in given(memory, id, "search_resource") if "swarmed" in one.text)

    memory.forget(fact.id, **ANA)
    memory.forget(hives.id, **ANA)
    memory.notes.write("Areas/bees.md", "Nothing.", revision=None, **ANA)
    assert [(one.text, one.state) for one in given(memory, id) if one.kind == "fact"] == [("", "gone")]
    assert ("[…] My lesson is on Friday.", "current") in states(memory, id, "recalled")
    assert states(memory, id, "blocks") == [("Goes by Ana.", "current")]
    assert sorted(states(memory, id, "search_resource")) == [
        ("", "gone"),
        ("bees > Honey\nSell the honey at the Braga fair.", "changed"),
    ]
    assert "Braga" in given(memory, id, "read_note")[0].text
    assert not {"oboe", "swarmed"} & set(str(memory.audit.explain(id, **ANA)).replace(".", " ").split())
    assert not {"oboe", "swarmed"} & set(str(memory.audit.trail(**ANA)).replace(".", " ").split())


def test_undoing_a_forget_brings_the_explanation_back(memory):
    memory.remember("Plays the oboe", **ANA)
    id = turn(memory, "What do I play?", reply="The oboe.")
    before = memory.audit.explain(id, **ANA)
    build_graph(ScriptedChatModel(), memory=memory).invoke({"messages": "Forget everything about me."}, at("other"))
    with pytest.raises(NotFoundError):
        memory.audit.explain(id, **ANA)
    memory.undo_forget(**ANA)
    assert memory.audit.explain(id, **ANA) == before


def test_forgetting_what_a_search_found_reaches_the_reply_that_repeats_it(make_memory):
    memory = make_memory(workers=0, profile=False)
    fact = memory.remember("Keeps a diary under the floorboards", **ANA)
    id = turn(memory, "Go on", tool_call("recall_storage_search", query="diary"), reply="Well. Try the floorboards.")
    memory.forget(fact.id, **ANA)
    memory.delete_thread("t", **ANA)
    assert memory.audit.explain(id, **ANA).text == "Well. […]"
    assert files_holding(memory, "floorboards") == []


def test_a_space_that_the_user_has_left_or_that_was_made_again_shows_no_words(memory):
    memory.spaces.create("club", user_id="bo")
    memory.spaces.grant("club", "ana", user_id="bo")
    memory.remember("The fair is on Saturday", user_id="bo", space="club")
    id = turn(memory, "When is the fair?")
    assert states(memory, id) == [("The fair is on Saturday", "current")]
    memory.spaces.revoke("club", "ana", user_id="bo")
    assert [(one.state, one.text, one.id, one.author) for one in given(memory, id)] == [("no_access", "", None, None)]

    memory.erase(user_id="bo")
    memory.spaces.create("club", **ANA)
    for number in range(3):
        memory.remember(f"Rule {number}", space="club", **ANA)
    assert states(memory, id) == [("", "gone")]


def test_each_reply_of_a_turn_has_what_was_given_by_then_and_a_later_turn_what_it_could_still_see(memory):
    memory.archive.insert("The ferry leaves at nine.", **ANA)
    search = AIMessage("Let me look.", tool_calls=tool_call("archival_memory_search", query="ferry").tool_calls)
    turn(memory, "Hello", search)
    turn(memory, "Thanks")
    later, answer, aside = (given(memory, event.subject) for event in memory.audit.replies(**ANA))
    assert (aside, [one.earlier for one in answer], [one.earlier for one in later]) == ([], [False], [True])


def test_a_search_from_before_an_interrupt_is_kept_by_the_process_that_resumes(memory):
    def graph(*replies):
        model = ScriptedChatModel(list(replies))
        return model, build_graph(model, [ask_first, *memory_tools(memory)], memory=memory)

    memory.archive.insert("The ferry leaves at nine.", **ANA)
    graph(tool_call("archival_memory_search", query="ferry"), tool_call("ask_first"))[1].invoke(
        {"messages": "Hi"}, at("t")
    )
    model, resumed = graph("At nine.")
    resumed.invoke(Command(resume=True), at("t"))
    assert "factkeep_given" not in last_prompt(model)
    assert states(memory, memory.audit.replies(**ANA)[0].subject) == [("The ferry leaves at nine.", "current")]


def test_a_reply_is_saved_when_the_agent_edits_a_note_that_was_recalled_for_it(memory):
    memory.notes.write("Areas/bees.md", HIVES, **ANA)
    edit = tool_call("edit_note", path="bees.md", old="Braga fair", new="Porto market")
    id = turn(memory, "Sell the honey at the Porto market, not the Braga fair", edit)
    assert ("bees > Honey\nSell the honey at the Braga fair.", "changed") in states(memory, id, "recalled")


def test_a_reply_is_not_saved_when_a_note_that_was_recalled_for_it_is_purged_meanwhile(memory):
    memory.notes.write("Areas/bees.md", HIVES, **ANA)
    model = ScriptedChatModel(lambda _: memory.notes.purge("Areas/bees.md", **ANA) or "In Braga.")
    build_graph(model, memory=memory).invoke({"messages": "Where do I sell the honey?"}, at("t"))
    assert memory.audit.replies(**ANA) == []


def test_an_edited_message_is_not_passed_off_as_what_was_given(memory):
    memory.add({"role": "user", "id": "m", "content": "The gate code word is heron"}, thread_id="old", **ANA)
    id = turn(memory, "What is the gate code word?")
    memory.add({"role": "user", "id": "m", "content": "The gate sticks"}, thread_id="old", **ANA)
    assert [(one.text, one.state, one.now) for one in given(memory, id)] == [("", "changed", "The gate sticks")]


def test_an_imported_reply_keeps_what_was_recalled_and_refers_to_nothing_else(memory):
    fact = memory.remember("Is allergic to walnuts", **ANA)
    memory.blocks.write("human", "Goes by Ana.", **ANA)
    turn(memory, "Any cake?")
    memory.update(fact.id, "Is allergic to figs", **ANA)
    export_to(memory, "ana.jsonl", **ANA)
    for number in range(5):
        memory.remember(f"Bo's own fact {number}", user_id="bo")
    import_from(memory, "ana.jsonl", user_id="bo")
    explanation = memory.audit.explain(memory.audit.replies(user_id="bo")[0].subject, user_id="bo")
    assert (explanation.question, explanation.complete) == ("Any cake?", False)
    assert [(one.text, one.now) for one in explanation.given] == [("Is allergic to walnuts", "Is allergic to figs")]


def test_only_a_reply_of_the_users_own_is_explained(memory):
    fact = memory.remember("Keeps bees", **ANA)
    id = turn(memory, "Hello")
    question_id = memory.audit.explain(id, **ANA).question_id
    for wrong, user_id in ((id, "bo"), (fact.id, "ana"), (question_id, "ana"), ("nonsense", "ana")):
        with pytest.raises(NotFoundError, match="reply"):
            memory.audit.explain(wrong, user_id=user_id, thread_id="t")


def test_a_passage_of_a_note_loses_only_the_line_that_was_filed_from_a_forgotten_fact(memory):
    fact = memory.remember("Owes Ines for the smoker", **ANA)
    memory.notes.write("Areas/bees.md", f"{HIVES}- Owes Ines for the smoker\n", **ANA)
    with memory.ledger.write("ana") as tx:
        save_filings(tx, [Filing("Areas/bees.md", "Owes Ines for the smoker", [tx.owner.key_of(fact.id)])])
    id = turn(memory, "Hello", tool_call("search_resource", query="honey fair"))
    memory.forget(fact.id, **ANA)
    assert given(memory, id, "search_resource")[0].text == "bees > Honey\nSell the honey at the Braga fair."
    assert "Ines" not in str(given(memory, id))


def test_a_forgotten_fact_leaves_a_block_that_has_been_deleted(memory):
    fact = memory.remember("Plays the oboe", **ANA)
    memory.blocks.write("music", "Plays the oboe.\nLikes Bach.", **ANA)
    id = turn(memory, "Hello")
    memory.notes.delete("system/music.md", **ANA)
    memory.forget(fact.id, **ANA)
    assert states(memory, id, "blocks") == [("Likes Bach.", "ended")]
    assert files_holding(memory, "oboe") == []
