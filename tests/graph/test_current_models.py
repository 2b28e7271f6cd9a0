"""What today's models and gateways ask of a prompt, through the real clients against the strict loopback provider."""

import json
import re
import time
from threading import Event

import anthropic
import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain.agents import create_agent
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import AIMessage, HumanMessage

from factkeep import InvalidInputError, MemoryMiddleware, build_graph, memory_tools
from factkeep.graph import turn
from factkeep.models.chat import is_overflow, stated_limit
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.graph.runs import at, last_prompt, said, texts
from tests.providers import APIS, Call, Failure, Provider, messages_of

CHATTER = "We talked about the harbour and the boats that come in at dusk. " * 6


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def memory(make_memory):
    memory = make_memory(embeddings=HashEmbeddings())
    memory.remember("Has a nut allergy", user_id="ana")
    return memory


def stock(item: str) -> str:
    """How many are left."""
    return "3"


def thinking_in(request):
    return json.dumps(request["messages"]).count('"type": "thinking"')


def test_the_provider_refuses_thinking_that_is_sent_back_under_another_prompt(provider):
    model = provider.model("anthropic")
    reply = model.invoke("Hi")
    model.invoke(["Hi", reply, "Bye"])
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        model.invoke(["Hello", reply, "Bye"])
    provider.violations.clear()


@pytest.mark.parametrize("options", [{}, {"output_version": "v1"}, {"streaming": True}])
def test_claude_keeps_its_thinking_within_a_turn_and_the_next_turn_works(provider, memory, with_memory, options):
    provider.script(Call("stock", {"item": "figs"}), "Figs.", "Dates.")
    graph = with_memory(provider.model("anthropic", **options), memory, [stock])
    graph.invoke({"messages": "A snack?"}, at("t"))
    state = graph.invoke({"messages": "Another?"}, at("t"))
    assert list(map(thinking_in, provider.requests)) == [0, 1, 0]
    assert str(state["messages"]).count("Let me think.") == 3


def test_thinking_stays_for_as_long_as_its_prompt_does(provider, memory, with_memory):
    graph = with_memory(provider.model("anthropic"), memory)
    for _ in range(3):
        graph.invoke({"messages": "Thanks!"}, at("t", "bo"))
    assert list(map(thinking_in, provider.requests)) == [0, 1, 2]


def test_a_block_that_claude_edits_in_mid_turn_shows_at_once(provider, memory, with_memory):
    edit = Call("core_memory_append", {"label": "human", "content": "Keeps bees"})
    provider.script(edit, Call("stock", {"item": "honey"}), "Noted.")
    graph = with_memory(provider.model("anthropic"), memory, [stock, *memory_tools(memory)])
    graph.invoke({"messages": "I keep bees"}, at("t"))
    assert ["Keeps bees" in str(request["system"]) for request in provider.requests] == [False, True, True]
    assert list(map(thinking_in, provider.requests)) == [0, 0, 1]


def test_a_thread_that_a_bare_agent_began_goes_on(provider, memory, with_memory):
    model = provider.model("anthropic")
    create_agent(model, checkpointer=memory.checkpointer).invoke({"messages": "Hi"}, at("t"))
    graph = with_memory(model, memory, system_prompt="You are Pip.")
    assert texts(graph.invoke({"messages": "A snack?"}, at("t")))[-1] == "OK."


@pytest.mark.parametrize("api", APIS)
def test_a_long_reply_is_cut_short_and_keeps_its_reasoning_valid(provider, memory, api):
    provider.script(CHATTER * 12, "OK.")
    graph = build_graph(provider.model(api), [stock], memory=memory, context_window=2000)
    for _ in range(2):
        graph.invoke({"messages": "Go on"}, at("t"))
    assert "Cut after" in json.dumps(messages_of(provider.requests[-1]))


@pytest.mark.parametrize("listed_first", [True, False])
def test_a_one_hour_cache_works_wherever_its_middleware_is_listed(provider, memory, listed_first):
    middleware = [AnthropicPromptCachingMiddleware(ttl="1h"), MemoryMiddleware(memory)][:: 1 if listed_first else -1]
    agent = create_agent(provider.model("anthropic"), middleware=middleware, checkpointer=memory.checkpointer)
    for _ in range(4):
        assert texts(agent.invoke({"messages": "A snack?"}, at("t")))[-1] == "OK."
    # A middleware listed later cannot be seen, so the provider has to say so, once.
    assert len(provider.violations) == (not listed_first)
    provider.violations.clear()


def test_a_deep_agent_has_both_memories_and_saves_a_bare_string_once(provider, memory, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Sign every reply with Pip.")
    agent = create_deep_agent(
        provider.model("anthropic"),
        memory=["/AGENTS.md"],
        backend=FilesystemBackend(root_dir=tmp_path, virtual_mode=True),
        middleware=[MemoryMiddleware(memory)],
        checkpointer=memory.checkpointer,
    )
    asked = ["I live in Leeds.", "A snack?", "Another?"]
    for text in asked:
        state = agent.invoke({"messages": text}, at("t"))
    assert all(words in json.dumps(provider.requests[-1]) for words in ("Sign every reply", "nut allergy"))
    assert [text for _, text in said(memory, "t")] == texts(state) == [part for one in asked for part in (one, "OK.")]


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        ("This model's maximum context length is 8192 tokens. However, you requested 4096 output tokens", 8192),
        ("Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 300000 tokens", 272000),
        ("Your input exceeds the context window of this model.", None),
        ("request (9000 tokens) exceeds the available context size (4096 tokens), try increasing it", 4096),
        ("The number of tokens to keep is greater than the context length (n_keep: 5000 >= n_ctx: 4096)", 4096),
        ("`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000 `inputs` tokens", 8192),
        ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32768),
        ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", 1048576),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200000),
        ("ValidationException: Input is too long for requested model.", None),
        ("Please reduce the length of the messages or completion.", None),
        ("litellm.ContextWindowExceededError: Max Input Tokens=16385, Got=20000", 16385),
    ],
)
def test_each_servers_words_for_a_prompt_that_is_too_long_are_known(message, limit):
    assert (is_overflow(ValueError(message)), stated_limit(ValueError(message))) == (True, limit)


@pytest.mark.parametrize("message", ["Incorrect API key provided", "Invalid schema", "max_tokens is too large: 99999"])
def test_other_errors_are_not_taken_for_it(message):
    assert not is_overflow(ValueError(message))


def test_a_gateways_limit_is_learned_from_one_refusal(provider, memory, with_memory):
    refusals = []

    def gateway(request):
        if len(json.dumps(request)) // 4 <= 8192:
            return "OK."
        refusals.append(request)
        return Failure(400, "This model's maximum context length is 8192 tokens. However, you requested more.")

    provider.script(gateway)
    graph = with_memory(provider.model("openai-chat", model="in-house"), memory)
    for thread in ("t", "u"):
        for number in range(20):
            assert texts(graph.invoke({"messages": f"Turn {number}. {CHATTER * 8}"}, at(thread)))[-1] == "OK."
    assert len(refusals) == 1


def test_a_huge_window_pages_long_before_it_is_full_but_reads_a_document_whole(memory, with_memory):
    model = ScriptedChatModel(profile={"max_input_tokens": 1_000_000})
    graph = with_memory(model, memory)
    history = [message for _ in range(100) for message in (HumanMessage(CHATTER * 10), AIMessage("OK."))]
    graph.invoke({"messages": [*history, HumanMessage("Next?")]}, at("t"))
    assert len(last_prompt(model)) < 64_000 * 4 < sum(len(message.text) for message in history)

    graph.invoke({"messages": CHATTER * 1000}, at("u"))
    assert CHATTER * 1000 in last_prompt(model)


@pytest.mark.parametrize(
    "reply",
    [
        "<think>secret plan</think>Boats",
        "\n<thinking>\nsecret plan\n</thinking>\n\nBoats",
        "secret plan\n</think>\nBoats",
    ],
)
def test_reasoning_in_a_models_text_is_neither_saved_nor_summarised(memory, reply):
    model = ScriptedChatModel(reply)
    graph = build_graph(model, memory=memory, context_window=2000)
    for _ in range(14):
        graph.invoke({"messages": CHATTER}, at("t"))
    assert {text for origin, text in said(memory, "t") if origin == "assistant"} == {"Boats"}
    assert re.search(r'<summary>\n.*\n"Boats"', last_prompt(model))
    assert all("secret plan" not in prompt[1].text for prompt in model.prompts if "running summary" in prompt[0].text)


def test_a_reply_about_think_tags_is_kept_whole(memory):
    reply = "Strip `<think>` and `</think>` from the text."
    [id] = memory.add(("assistant", reply), user_id="ana")
    assert memory.get(id, user_id="ana").text == reply


def test_a_slow_summary_holds_one_reply_briefly_and_is_used_when_it_comes(make_memory, monkeypatch):
    monkeypatch.setattr(turn, "_SUMMARY_SECONDS", 0.1)
    release = Event()
    summariser = ScriptedChatModel(lambda _: release.wait(60) and "Boats")
    memory = make_memory(embeddings=HashEmbeddings(), model=summariser, extractor="verbatim")
    model = ScriptedChatModel()
    graph = build_graph(model, memory=memory, context_window=2000)
    while not summariser.prompts:
        graph.invoke({"messages": CHATTER}, at("t"))
    assert "The user said:" in last_prompt(model)

    release.set()
    time.sleep(0.5)
    graph.invoke({"messages": "And?"}, at("t"))
    assert '"Boats"' in last_prompt(model)


@pytest.mark.parametrize("bad", [HumanMessage("x " * 510_000), HumanMessage("Hi", id="i" * 600)], ids=["long", "id"])
def test_a_message_that_cannot_be_stored_is_refused_and_its_thread_goes_on(memory, with_memory, bad):
    graph = with_memory(ScriptedChatModel(), memory)
    graph.invoke({"messages": "Hi there"}, at("t"))
    with pytest.raises(InvalidInputError, match="characters"):
        graph.invoke({"messages": [bad]}, at("t"))
    assert texts(graph.invoke({"messages": "Hello"}, at("t"))) == ["Hi there", "OK.", "Hello", "OK."]


def test_a_thread_that_already_holds_such_a_message_goes_on(memory, with_memory):
    create_agent(ScriptedChatModel(), checkpointer=memory.checkpointer).invoke({"messages": "x " * 510_000}, at("t"))
    assert texts(with_memory(ScriptedChatModel(), memory).invoke({"messages": "Hello"}, at("t")))[-1] == "OK."
    assert ("user", "Hello") in said(memory, "t")
