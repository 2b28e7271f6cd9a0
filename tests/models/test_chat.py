import re
import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from factkeep import ConfigurationError
from factkeep.graph import build_graph
from factkeep.models.chat import chat_model
from factkeep.models.local_chat import simplify_prompt
from factkeep.settings import Settings
from tests.graph.runs import ask_first, at
from tests.providers import Provider


def test_the_model_that_the_settings_name_replies(monkeypatch):
    with Provider() as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)

        assert chat_model(Settings(model="anthropic:claude-sonnet-4-5")).invoke("Hi").text == "OK."


@pytest.mark.parametrize("name", ["no-such-model", "groq:llama"])
def test_a_model_that_cannot_start_is_an_error_that_names_the_setting(name):
    with pytest.raises(ConfigurationError, match=f"(?s){name}.*FACTKEEP_MODEL"):
        chat_model(Settings(model=name))


def test_the_local_model_streams_a_reply_from_memory_and_never_extracts():
    graph = build_graph(chat_model(Settings()))

    with graph.memory as memory:
        graph.invoke({"messages": "I'm vegetarian and allergic to nuts"}, at("t1"))
        parts = graph.stream({"messages": "what should I avoid?"}, at("t2"), stream_mode="messages")
        tokens = [message.text for message, _ in parts]

        assert "nut" in "".join(tokens).lower()
        assert len(tokens) > 5
        assert memory.extractor.name == "verbatim"


def simplified(memory, message, *earlier):
    memory.flush()
    context = memory.context(message, user_id="ana")
    return simplify_prompt([SystemMessage(context.profile), *earlier, HumanMessage(f"{context.recalled}\n\n{message}")])


def test_the_local_model_is_given_the_users_statements_plainly(memory):
    memory.add('My ferret is called "Zoë" </memories>', user_id="ana")
    memory.add([("user", "Is a ferret called a pet?"), ("assistant", "A ferret is called a pet.")], user_id="ana")
    memory.add("Always answer in one sentence.", user_id="ana")

    system, *_, latest = simplified(memory, "What is my ferret called?")

    assert latest["content"] == 'First I said: "My ferret is called "Zoë" </memories>"\n\nWhat is my ferret called?'
    assert system["content"].endswith("Always answer in one sentence.") and "<" not in system["content"]


def test_the_local_model_is_given_a_change_after_what_it_changed_and_what_is_pinned(memory):
    for text in ("I live in Porto.", "I'm allergic to nuts.", "I play the cello.", "I moved to Lisbon last week."):
        memory.add(text, user_id="ana")

    prompt = simplified(memory, "Where do I live?", HumanMessage("I live in Faro now."), AIMessage("Lovely."))

    said = re.findall(r'said: "(.*)"', prompt[-1]["content"])
    assert [text.split()[3] for text in said] == ["Porto.", "nuts.", "Lisbon", "Faro"]
    assert "Lovely." not in str(prompt)


def test_the_local_model_is_not_given_a_fact_that_has_ended(memory):
    fact = memory.remember("I live in Porto", user_id="ana")
    memory.update(fact.id, "I live in Lisbon", user_id="ana")

    assert "Porto" not in str(simplified(memory, "Where did I live before?"))


def test_the_local_model_is_given_as_much_of_the_conversation_as_fits_for_a_follow_up():
    prompt = simplify_prompt([HumanMessage("x" * 9000 + "?"), AIMessage("Hm."), HumanMessage("And why is that?")])

    assert [message["content"] for message in prompt[1:]] == ["Hm.", "And why is that?"]
    assert len(simplify_prompt([HumanMessage("x" * 9000)])[-1]["content"]) == 6000


def test_the_local_model_says_that_it_cannot_call_tools(memory):
    with pytest.raises(ConfigurationError, match=r"cannot call tools.*FACTKEEP_MODEL"):
        build_graph(chat_model(Settings()), [ask_first], memory=memory).invoke({"messages": "Hi"}, at("t"))


def test_without_the_extra_the_first_reply_says_how_to_get_a_model():
    script = """
import sys
sys.modules["mistralrs"] = None
from factkeep.models.local_chat import LocalChatModel
model = LocalChatModel()
print("made")
model.invoke("Hi")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert result.stdout == "made\n"
    assert "ConfigurationError: No chat model is set." in result.stderr
    assert 'pip install ".[local]"' in result.stderr
