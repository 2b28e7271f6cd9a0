import pytest
from langgraph.types import Command

from factkeep.graph import ConsentMiddleware, build_graph
from factkeep.testing import HashEmbeddings, ScriptedChatModel, tool_call
from tests.graph.runs import at, last_prompt, texts

ANA = {"user_id": "ana"}


def stored(memory, query):
    memory.flush()
    return " ".join(hit.text for hit in memory.search(query, limit=20, archived=True, **ANA))


@pytest.mark.parametrize("config", [at("t", memory_private=True), {"configurable": ANA | {"memory_private": True}}])
def test_a_private_run_recalls_and_saves_nothing(memory, config):
    memory.remember("Keeps ferrets", **ANA)
    model = ScriptedChatModel()
    build_graph(model, memory=memory).invoke({"messages": "My ferrets are moving to Graz"}, config)
    assert "Keeps ferrets" in last_prompt(model)
    assert memory.status().messages == 0


def test_forgetting_in_the_chat_leaves_neither_the_request_nor_its_reply(memory, with_memory):
    model = ScriptedChatModel(["Nice.", "Zephyrine is forgotten.", "OK."])
    graph = with_memory(model, memory)
    graph.invoke({"messages": "My cousin Zephyrine lives in Graz."}, at("t"))
    memory.flush()
    graph.invoke({"messages": "Please forget what I said about Zephyrine."}, at("t"))
    assert "Removed from long-term memory, as asked: facts 1, messages 2" in last_prompt(model)
    graph.invoke({"messages": "I keep bees."}, at("t"))
    assert "Zephyrine" not in stored(memory, "Zephyrine bees")
    assert "bees" in stored(memory, "Zephyrine bees")


def test_a_reply_after_a_tool_result_is_saved_as_tainted(memory, with_memory):
    def browse() -> str:
        """Reads a page."""
        return "A page."

    graph = with_memory(ScriptedChatModel(["Hello.", tool_call("browse"), "Read it.", "Still here."]), memory, [browse])
    for text in ("Hi there", "Read the page", "And then"):
        graph.invoke({"messages": text}, at("t"))
    with memory.ledger.read("ana") as reader:
        replies = [m for m in reader.thread("t", since=0, limit=None) if m.origin == "assistant"]
    assert [reply.tainted for reply in replies] == [False, True, True]


@pytest.mark.parametrize(
    ("answer", "facts"),
    [("approve", ["I have asthma."]), ("reject", []), ({"text": "Carries an inhaler"}, ["Carries an inhaler"])],
)
async def test_the_user_is_asked_in_the_chat(memory, with_memory, answer, facts):
    memory.consent.set("ask_sensitive", **ANA)
    graph = with_memory(ScriptedChatModel(), memory, middleware=[ConsentMiddleware(memory)])
    paused = graph.invoke({"messages": "I have asthma."}, at("t"))
    [asked] = paused["__interrupt__"][0].value["memories"]
    assert (asked["text"], texts(paused)[-1], memory.facts(**ANA)) == ("I have asthma.", "OK.", [])

    assert "__interrupt__" in graph.invoke(Command(resume="perhaps"), at("t"))
    done = await graph.ainvoke(Command(resume={asked["id"]: answer}), at("t"))
    assert "__interrupt__" not in done
    assert [fact.text for fact in memory.facts(**ANA)] == facts
    assert memory.review.pending(**ANA) == []


def test_a_question_that_is_ignored_waits_in_the_queue_and_the_thread_goes_on(memory, with_memory):
    memory.consent.set("ask_sensitive", **ANA)
    graph = with_memory(ScriptedChatModel(), memory, middleware=[ConsentMiddleware(memory)])
    graph.invoke({"messages": "I have asthma."}, at("t"))
    state = graph.invoke({"messages": "What is the time?"}, at("t"))
    assert texts(state) == ["I have asthma.", "OK.", "What is the time?", "OK."]
    assert len(memory.review.pending(**ANA)) == 1


def test_a_failed_extraction_does_not_fail_the_turn(make_memory):
    memory = make_memory(embeddings=HashEmbeddings(), model=ScriptedChatModel([TimeoutError()]), policy="on_request")
    memory.consent.set("ask_always", **ANA)
    graph = build_graph(ScriptedChatModel(), memory=memory, middleware=[ConsentMiddleware(memory)])
    assert texts(graph.invoke({"messages": "I have asthma."}, at("t")))[-1] == "OK."


def test_a_command_is_answered_without_the_model_and_is_not_saved_as_a_message(memory):
    model = ScriptedChatModel()
    state = build_graph(model, memory=memory, commands=True).invoke({"messages": "/remember Keeps bees"}, at("t"))
    assert (texts(state)[-1], model.prompts, memory.status().messages) == ("Remembered: Keeps bees", [], 0)
