from factkeep import build_graph
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.graph.runs import at, last_prompt


def stored(make_memory, *turns):
    """All that long-term memory holds after the turns, and the model's last prompt."""
    memory, model = make_memory(embeddings=HashEmbeddings(), workers=0), ScriptedChatModel()
    graph = build_graph(model, memory=memory)
    for turn in turns:
        graph.invoke({"messages": turn}, at("t"))
        memory.flush()
    return " ".join(hit.text for hit in memory.search("bees asthma York", user_id="ana", limit=20)), last_prompt(model)


def test_forget_everything_about_me_does(make_memory):
    left, prompt = stored(make_memory, "I keep bees.", "Forget everything about me.")
    assert (left, "facts 1, messages 2" in prompt) == ("", True)


def test_dont_remember_that_means_the_message_that_came_with_it(make_memory):
    left, _ = stored(make_memory, "I keep bees.", ["I have asthma.", "Don't remember that."])
    assert "bees" in left
    assert "asthma" not in left


def test_what_is_said_beside_a_request_is_kept(make_memory):
    left, _ = stored(make_memory, "I keep bees.", "Forget what I said about bees. I live in York.")
    assert "York" in left
    assert "bees" not in left
