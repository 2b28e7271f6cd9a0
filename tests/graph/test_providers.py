"""The real OpenAI and Anthropic clients as the agent's model, against a server that enforces their rules."""

import json

import anthropic
import openai
import pytest
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from pydantic import BaseModel

from factkeep.graph import build_graph
from tests.graph.runs import at, texts
from tests.providers import APIS, RATE_LIMIT, TIME_OUT, Call, CutOff, Data, Provider, Refusal

ASK = {"messages": "Which snack suits my nut allergy?"}


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def memory(memory):
    memory.remember("Has a nut allergy, cashews above all", user_id="ana")
    return memory


def unmarked(messages):
    """Anthropic's cache marker moves on with each turn, and is no part of what is cached."""
    return [m if isinstance(m["content"], str) else m | {"content": m["content"][0]["text"]} for m in messages]


def stock(item: str) -> str:
    """How many are left."""
    return "3"


async def test_turns_with_tools_and_recall_are_valid_and_stream(provider, api, memory):
    provider.script([Call("stock", {"item": "figs"}), Call("stock", {"item": "dates"})], "Try figs.", "Or dates.")
    graph = build_graph(provider.model(api), [stock], memory=memory, system_prompt="You are Pip.")

    first = [message.text for message, _ in graph.stream(ASK, at("t"), stream_mode="messages")]
    second = [message.text async for message, _ in graph.astream(ASK, at("t"), stream_mode="messages")]

    assert list(filter(None, first + second)) == ["3", "3", "Try", " figs.", "Or", " dates."]
    assert [json.dumps(request).count("cashews") for request in provider.requests] == [1, 1, 1]


def test_recalled_text_comes_after_all_that_the_next_request_repeats(provider, api, memory):
    graph = build_graph(provider.model(api), memory=memory, system_prompt="You are Pip.")

    for _ in range(3):
        graph.invoke(ASK, at("t"))

    *_, earlier, later = provider.requests
    *stable, recalled = earlier["messages"]
    assert "cashews" in recalled["content"]
    assert recalled["content"].endswith(ASK["messages"])
    assert (later.get("system"), unmarked(later["messages"][: len(stable)])) == (
        earlier.get("system"),
        unmarked(stable),
    )


def test_anthropics_cache_marker_lands_just_before_the_recalled_text(provider, memory):
    caching = [AnthropicPromptCachingMiddleware()]
    graph = build_graph(provider.model("anthropic"), [stock], memory=memory, middleware=caching, system_prompt="Pip")

    for _ in range(3):
        state = graph.invoke(ASK, at("t"))

    marked = ["cache_control" in json.dumps(message) for message in provider.requests[-1]["messages"]]
    assert marked == [False, False, False, True, False]
    assert "cache_control" not in str(state)


def test_a_message_with_an_image_gets_its_memories_and_only_its_text_is_saved(provider, api, memory):
    image = {"type": "image", "base64": "aGVsbG8=", "mime_type": "image/png"}
    content = [{"type": "text", "text": ASK["messages"]}, image]

    build_graph(provider.model(api), memory=memory).invoke({"messages": [("user", content)]}, at("t"))

    assert "cashews" in provider.requests[0]["messages"][-1]["content"][0]["text"]
    assert "aGVsbG8" not in str(memory.search("snack", user_id="ana"))


class Snack(BaseModel):
    name: str


@pytest.mark.parametrize("strategy", [ProviderStrategy, ToolStrategy])
def test_structured_output_works_turn_after_turn(provider, api, memory, strategy):
    provider.script(Data({"name": "figs"}))
    # The latest Claude models always think, and so cannot be made to call a tool.
    older = {"model": "claude-haiku-4-5"} if (api, strategy) == ("anthropic", ToolStrategy) else {}
    graph = build_graph(provider.model(api, **older), memory=memory, response_format=strategy(Snack))

    assert [graph.invoke(ASK, at("t"))["structured_response"] for _ in range(2)] == [Snack(name="figs")] * 2


def test_a_rate_limit_that_the_client_retries_saves_the_turn_once(provider, api, memory):
    provider.script(RATE_LIMIT, "Figs.")

    state = build_graph(provider.model(api, max_retries=1), memory=memory).invoke(ASK, at("t"))

    assert texts(state) == [ASK["messages"], "Figs."]
    assert memory.status().messages == 2


@pytest.mark.parametrize(("fault", "error"), [(RATE_LIMIT, "RateLimitError"), (TIME_OUT, "APITimeoutError")])
def test_a_failed_call_reaches_the_caller_and_the_thread_goes_on(provider, api, memory, fault, error):
    provider.script(fault)
    impatient = provider.model(api, timeout=0.2 if fault is TIME_OUT else 30)

    with pytest.raises(getattr(anthropic if api == "anthropic" else openai, error)):
        build_graph(impatient, memory=memory).invoke(ASK, at("t"))
    assert memory.status().messages == 1

    with Provider() as recovered:
        state = build_graph(recovered.model(api), memory=memory).invoke({"messages": "Hello?"}, at("t"))
    assert texts(state) == [ASK["messages"], "Hello?", "OK."]
    assert memory.status().messages == 3


@pytest.mark.parametrize("answer", [Refusal(), Refusal(""), CutOff("Try figs or dates"), CutOff(Call("stock"))])
def test_the_thread_goes_on_after_a_refusal_or_cut_off_output(provider, api, memory, answer):
    provider.script(answer, "Figs.")
    graph = build_graph(provider.model(api), [stock], memory=memory)

    graph.invoke(ASK, at("t"))

    assert texts(graph.invoke(ASK, at("t")))[-1] == "Figs."


@pytest.mark.parametrize(
    "messages",
    [
        [("user", "Hi"), {"role": "tool", "content": "3", "tool_call_id": "c1"}],
        [{"role": "ai", "content": "", "tool_calls": [{"name": "stock", "args": {}, "id": "c1"}]}, ("user", "Hi")],
    ],
)
def test_the_server_itself_refuses_an_unpaired_tool_message(provider, api, messages):
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)):
        provider.model(api).invoke(messages)

    provider.violations.clear()
