import numpy as np
import pytest
from langchain.agents import create_agent
from pydantic import BaseModel

from factkeep.testing import HashEmbeddings, ScriptedChatModel, tool_call


def test_replies_come_in_order_and_the_last_repeats():
    model = ScriptedChatModel(["one", TimeoutError("slow"), lambda messages: messages[-1].text.upper()])

    assert model.invoke("a").text == "one"
    with pytest.raises(TimeoutError):
        model.invoke("b")
    assert [model.invoke(text).text for text in "cd"] == ["C", "D"]
    assert [prompt[0].text for prompt in model.prompts] == ["a", "b", "c", "d"]


def test_an_empty_script_is_refused():
    with pytest.raises(ValueError, match="at least one reply"):
        ScriptedChatModel([])


async def test_a_reply_streams_word_by_word():
    chunks = [chunk.text async for chunk in ScriptedChatModel("Hello there,\nAna ").astream("hi")]

    assert chunks == ["Hello", " there,", "\nAna", " ", ""]


@pytest.mark.parametrize("stream_mode", [["values"], ["values", "messages"]])
def test_an_agent_runs_the_scripted_tool_calls(stream_mode):
    def double(number: int) -> int:
        """Doubles a number."""
        return number * 2

    call = tool_call("double", number=21)
    agent = create_agent(ScriptedChatModel([call, call, "Done."]), [double])

    *_, (_, state) = agent.stream({"messages": "go"}, stream_mode=stream_mode)

    assert [message.text for message in state["messages"]] == ["go", "", "42", "", "42", "Done."]


def test_structured_output_is_a_call_to_the_schema():
    class City(BaseModel):
        name: str

    model = ScriptedChatModel(tool_call("City", name="Graz"))

    assert model.with_structured_output(City).invoke("where?") == City(name="Graz")


def test_texts_are_as_close_as_the_words_they_share():
    bees, hives, taxes, marks = np.array(
        HashEmbeddings().embed_documents(["I keep bees", "Bees, I KEEP!", "tax return", "?!"])
    )

    assert bees @ hives == pytest.approx(1)
    assert abs(bees @ taxes) < 0.3
    assert marks @ marks == pytest.approx(1)


def test_another_seed_is_another_model():
    first, second = (np.array(HashEmbeddings(seed=seed).embed_query("I keep bees")) for seed in (0, 1))

    assert abs(first @ second) < 0.3
