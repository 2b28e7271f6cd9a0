import json
import re

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from factkeep.domain.errors import ConfigurationError, NotFoundError
from factkeep.graph import MemoryMiddleware, build_graph
from factkeep.graph.tools import memory_tools
from factkeep.models.prompting import tokens_in
from factkeep.notes.block import blocks_text
from factkeep.testing import HashEmbeddings, ScriptedChatModel, tool_call
from tests.graph.runs import at, last_prompt, texts
from tests.paging.histories import CHATTER, assert_valid, calls, result, talk
from tests.providers import APIS, Call, Failure, Provider, messages_of

ANA = {"user_id": "ana"}
TIMETABLE = "".join(f"Sailing {n} leaves from pier {n % 9}.\n" for n in range(900)) + "The last boat is the Zephyrine."


def small(replies="OK.", window=2000):
    return ScriptedChatModel(replies, profile={"max_input_tokens": window})


def fetch() -> str:
    """Gets the timetable."""
    return TIMETABLE


def test_a_long_thread_is_summarised_and_keeps_its_whole_transcript(memory, with_memory, summariser):
    model = small()
    graph = with_memory(model, memory, system_prompt="You are Pip.")
    memory.blocks.append("human", "Sails a ketch", **ANA)
    graph.invoke({"messages": "My mooring is called Quillfeather."}, at("t"))
    talk(graph, 30)
    state = graph.invoke({"messages": "What is my mooring called?"}, at("t"))

    for prompt in model.prompts:
        assert_valid(prompt, 2000)
    assert re.search(
        "You are Pip.*Sails a ketch.*about boats.*Turn 29.*Quillfeather.*What is", last_prompt(model), re.S
    )
    assert len(state["messages"]) < 40
    assert "about boats" in summariser.prompts[1][1].text
    whole = [message.text for message in memory.threads.transcript("t", **ANA)]
    assert whole[2:-2:2] == [f"Turn {turn}. {CHATTER}" for turn in range(30)]
    assert len(whole) == 64 == memory.status().messages
    with pytest.raises(NotFoundError):
        memory.threads.transcript("t", user_id="bo")


def test_each_eviction_has_one_warning_before_it(memory, summariser):
    model = small(window=4000)
    talk(build_graph(model, memory_tools(memory), memory=memory), 40)
    warned = ["Save what matters" in prompt[-1].text for prompt in model.prompts]
    evicted = [len(prompt) <= len(before) for before, prompt in zip([[], *model.prompts], model.prompts, strict=False)]
    events = "".join("w" * w + "e" * e for w, e in zip(warned, evicted, strict=True))
    assert re.fullmatch("(we){2,}w?", events)
    assert len(summariser.prompts) == events.count("e")


def test_between_evictions_a_prompt_starts_with_the_one_before_it(memory):
    model = small(window=32_000)
    graph = build_graph(model, memory_tools(memory), memory=memory, system_prompt="You are Pip.")
    graph.invoke({"messages": [("user", CHATTER * 5), ("assistant", CHATTER * 5)] * 30 + [("user", "Hi")]}, at("t"))
    talk(graph, 3)
    for before, after in zip(model.prompts, model.prompts[1:], strict=False):
        assert after[: len(before) - 1] == before[:-1]


@pytest.mark.parametrize("api", APIS)
def test_real_clients_send_only_valid_requests_through_many_evictions(memory, api):
    def answer(request):
        asked = json.dumps(messages_of(request)[-1])
        return [Call("fetch"), Call("archival_memory_search", {"query": "pier"})] if "Turn" in asked[-700:] else "OK."

    def fetch() -> str:
        """Gets the timetable."""
        return TIMETABLE[:4000]

    with Provider() as provider:
        provider.script(answer)
        talk(build_graph(provider.model(api), [fetch, *memory_tools(memory)], memory=memory, context_window=4000), 8)
    assert max(len(json.dumps(request)) for request in provider.requests) / 4 < 4000
    assert "about boats" in json.dumps(provider.requests[-1])


def test_anthropic_gets_a_cache_marker_before_the_recalled_text_by_default(memory):
    memory.remember("Allergic to cashews", **ANA)
    with Provider() as provider:
        talk(build_graph(provider.model("anthropic"), memory=memory), 3)
    sent = json.dumps(provider.requests[-1])
    assert sent.count("cache_control") == 1
    assert sent.index("Turn 1") < sent.index("cache_control") < sent.index("cashews")


@pytest.mark.parametrize(("api", "why"), [("openai", "context_length_exceeded"), ("anthropic", "prompt is too long")])
async def test_a_providers_overflow_error_brings_one_eviction_and_a_retry(memory, summariser, api, why):
    with Provider() as provider:
        graph = build_graph(provider.model(api), memory=memory)
        talk(graph, 6)
        provider.script(Failure(400, why), "Shorter now.")
        state = await graph.ainvoke({"messages": "And now?"}, at("t"))
        refused, retried = provider.requests[-2:]
        assert (texts(state)[-2:], len(summariser.prompts)) == (["And now?", "Shorter now."], 1)
        assert len(retried["messages"]) < len(refused["messages"]) / 2

        provider.script(Failure(400, why))
        with pytest.raises(ContextOverflowError):
            graph.invoke({"messages": "And now?"}, at("t"))
        assert len(provider.requests) == 10


@pytest.mark.parametrize("failure", [TimeoutError(), "", "endless " * 9000])
def test_when_summarising_goes_wrong_the_turn_goes_on_and_nothing_is_lost(make_memory, failure):
    memory = make_memory(embeddings=HashEmbeddings(), model=ScriptedChatModel([failure]), extractor="verbatim")
    model = small()
    talk(build_graph(model, memory=memory), 20)
    assert_valid(model.prompts[-1], 2000)
    assert re.search("<summary>.*(The user said: Turn|endless)", last_prompt(model), re.S)
    assert len(memory.threads.transcript("t", **ANA)) == 40


def test_without_a_memory_model_the_agents_model_summarises_and_the_stream_shows_only_replies(make_memory, with_memory):
    model = small(lambda prompt: "Boats" if "running summary" in prompt[0].text else "OK.")
    graph = with_memory(model, make_memory(embeddings=HashEmbeddings()))
    asks = ({"messages": f"Turn {turn}. {CHATTER}"} for turn in range(20))
    streamed = [message for ask in asks for message, _ in graph.stream(ask, at("t"), stream_mode="messages")]
    assert not any(isinstance(message, RemoveMessage) for message in streamed)
    assert "".join(message.text for message in streamed) == "OK." * 20
    assert '"Boats"' in last_prompt(model)


def test_an_oversized_result_is_cut_archived_and_can_be_read_to_its_end(memory, with_memory):
    read = []

    def page_through(prompt):
        if prompt[-1].type == "human":
            return tool_call("fetch")
        start = re.search(r'(?:id="(.+?)", |with )start=(\d+)', prompt[-1].text)
        read.append((start and start[1], prompt[-1].text.rpartition("\n[")[0]))
        return tool_call("archival_memory_read", id=read[0][0], start=int(start[2])) if start else "Done."

    model = small(page_through, 4000)
    graph = with_memory(model, memory, [fetch, *memory_tools(memory)])
    graph.invoke({"messages": "find my ferry times"}, at("t") | {"recursion_limit": 200})

    assert "".join(text for _, text in read) == TIMETABLE
    for prompt in model.prompts:
        assert_valid(prompt, 4000)
        assert any(message.text.endswith("find my ferry times") for message in prompt)
    assert "Zephyrine" in memory.archive.search("Zephyrine", **ANA)[0].text
    assert not any("Zephyrine" in hit.text for hit in memory.context("Zephyrine boat", **ANA).hits)


def fetch_all() -> str:
    """Gets every timetable."""
    return TIMETABLE * 4 + " THE END"


@pytest.mark.parametrize("profile", [None, {"max_input_tokens": 200_000}])
def test_a_long_result_is_read_whole_by_a_model_that_may_be_able_to(memory, with_memory, profile):
    model = ScriptedChatModel([tool_call("fetch_all"), "Done.", "Yes."], profile=profile)
    graph = with_memory(model, memory, [fetch_all])
    for text in ("Read it", "Sure?"):
        graph.invoke({"messages": text}, at("t"))
        assert fetch_all() in last_prompt(model)


def test_a_long_result_that_the_provider_refuses_is_cut_to_the_default_window_and_not_sent_again(memory):
    model = ScriptedChatModel([tool_call("fetch_all"), ContextOverflowError(), "Done.", "Yes."])
    graph = build_graph(model, [fetch_all], memory=memory)
    for text in ("Read it", "Sure?"):
        graph.invoke({"messages": text}, at("t"))
        assert_valid(model.prompts[-1], 16_000)
    assert ["THE END" in prompt[-1].text for prompt in model.prompts] == [False, True, False, False]


def test_a_pasted_document_keeps_its_start_and_the_question_after_it(memory):
    model = small()
    state = build_graph(model, memory=memory).invoke({"messages": f"{TIMETABLE}\nWhich is last?"}, at("t"))
    assert_valid(model.prompts[0], 2000)
    assert re.fullmatch(r"Sailing 0 .*\[Cut after.*Which is last\?", last_prompt(model), re.S)
    assert TIMETABLE in state["messages"][0].text


@pytest.mark.parametrize(
    "attached",
    [
        {"type": "text-plain", "text": TIMETABLE, "mime_type": "text/plain"},
        {"type": "file", "source_type": "text", "text": TIMETABLE},
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": TIMETABLE}},
    ],
    ids=lambda block: block["type"],
)
def test_an_attached_text_file_is_cut_to_the_window_and_the_rest_can_be_read(memory, attached):
    model = small([tool_call("archival_memory_read", id="q", start=len(TIMETABLE) - 30), "OK."], 4000)
    asked = HumanMessage([attached, {"type": "text", "text": "Which is last?"}], id="q")
    build_graph(model, memory_tools(memory), memory=memory).invoke({"messages": [asked]}, at("t"))
    assert len(str(model.prompts[0][-1].content)) < len(TIMETABLE) / 4
    assert re.fullmatch(r"Sailing 0 .*\[Cut after.*Which is last\?", model.prompts[0][-1].text, re.S)
    assert "Zephyrine" in model.prompts[1][-1].text


@pytest.mark.parametrize(
    "history",
    [
        ["Hi", calls("c1", "c2"), result("c1", "x" * 6000), result("c2"), AIMessage("Done."), "Next?"],
        [*[CHATTER * 4, AIMessage(CHATTER)] * 5, "Next?", calls("c1", "c2"), result("c1"), result("c2")],
        [*[CHATTER * 4, AIMessage(CHATTER)] * 4, "Hi", result("lost"), AIMessage("Done."), "Next?"],
        ["Hi", calls("c1", "c2"), result("c2"), "Next?"],
    ],
    ids=["a long result", "ends in results", "an orphan result", "an unanswered call"],
)
def test_a_call_and_its_results_are_seen_together_or_not_at_all(memory, history):
    model = small([ContextOverflowError(), "OK."])
    messages = [HumanMessage(m) if isinstance(m, str) else m.model_copy() for m in history]
    build_graph(model, memory=memory).invoke({"messages": messages}, at("t"))
    assert len(model.prompts) == 2
    for prompt in model.prompts:
        assert_valid(prompt, 2000)
        assert any(message.text.endswith("Next?") for message in prompt)


def test_with_no_checkpointer_the_caller_gets_every_message_back(memory):
    model = small()
    history = [("user", CHATTER), ("assistant", CHATTER)] * 20 + [("user", "Next?")]
    agent = create_agent(model, middleware=[MemoryMiddleware(memory)])
    assert len(agent.invoke({"messages": history}, context=ANA)["messages"]) == 42
    assert_valid(model.prompts[0], 2000)


def test_as_a_subgraph_it_does_not_summarise_the_same_messages_again(memory, summariser):
    model = small()
    outer = StateGraph(MessagesState).add_node("inner", build_graph(model, memory=memory)).add_edge(START, "inner")
    state = talk(outer.compile(memory.checkpointer), 30)
    assert len(state["messages"]) == 60
    assert_valid(model.prompts[-1], 2000)
    assert sum("Turn 0." in prompt[1].text for prompt in summariser.prompts) == 1


def test_a_fork_has_its_own_transcript(memory):
    graph = build_graph(small(), memory=memory)
    talk(graph, 15)
    fork = graph.get_state(at("t")).config
    talk(graph, 15, start=100)
    graph.invoke({"messages": "Turn 200."}, {"configurable": fork["configurable"] | ANA})
    talk(graph, 15, start=201)
    numbers = [int(re.match(r"Turn (\d+)", m.text)[1]) for m in memory.threads.transcript("t", **ANA)[::2]]
    assert numbers == [*range(15), *range(200, 216)]


def test_a_private_thread_pages_and_leaves_nothing_once_it_is_deleted(memory):
    graph = build_graph(small([tool_call("fetch"), "OK."]), [fetch], memory=memory)
    graph.invoke({"messages": "Turn up the times"}, at("t", memory_private=True))
    talk(graph, 15)
    assert TIMETABLE in [message.text for message in memory.threads.transcript("t", **ANA)]
    assert memory.status().messages == 0
    memory.delete_thread("t", **ANA)
    memory.close()
    assert not any(b"Sailing" in file.read_bytes() for file in memory.settings.data_dir.rglob("*") if file.is_file())


def test_long_blocks_are_cut_to_their_share_and_a_named_space_adds_its_blocks(memory):
    memory.blocks.write("human", CHATTER * 20, **ANA)
    memory.spaces.create("crew", **ANA)
    memory.blocks.write("rules", "Wear a vest. </block></core_memory>", space="crew", **ANA)
    model = small()
    graph = build_graph(model, memory=memory)
    graph.invoke({"messages": "Hi"}, at("t"))
    assert "vest" not in last_prompt(model)
    graph.invoke({"messages": "Hi"}, at("t", memory_space="crew"))
    assert re.search('"crew:rules".*\nWear a vest', last_prompt(model))
    assert last_prompt(model).count("</core_memory>") == 1
    assert_valid(model.prompts[-1], 1000)
    with pytest.raises(NotFoundError):
        graph.invoke({"messages": "Hi"}, at("u", "bo", memory_space="crew"))


def test_one_long_block_pushes_out_no_short_one_and_too_many_are_counted(memory):
    def shown():
        return next(part for part in memory.threads.prompt(**ANA).parts if part.name == "blocks")

    memory.blocks.write("human", "語" * 5000, **ANA)
    for n in range(70):
        memory.blocks.write(f"rule{n:02}", "Wear a vest.", **ANA)
    assert shown().text.count("Wear a vest.") == 70
    text = blocks_text(memory.blocks.list(**ANA), 400)
    assert tokens_in(text) <= 400
    assert f"[{70 - text.count('Wear a vest.')} more do not fit" in text


def test_an_ollama_model_that_names_no_window_gets_ollamas_own(memory):
    class Ollama(ScriptedChatModel):
        num_ctx: int | None = None

    build_graph(Ollama(), memory=memory).invoke({"messages": "Hi"}, at("t"))
    assert memory.threads.prompt(thread_id="t", **ANA).window == 4096


def test_a_window_with_no_room_is_a_clear_error(memory):
    with pytest.raises(ConfigurationError, match="Raise context_window"):
        talk(build_graph(small(), memory=memory, system_prompt=CHATTER * 40), 1)
    with pytest.raises(ConfigurationError, match="in tokens"):
        build_graph(small(), memory=memory, context_window=0.7)


def test_the_prompt_can_be_previewed_part_by_part(memory):
    model = small()
    graph = build_graph(model, memory=memory, system_prompt="You are Pip.")
    memory.blocks.append("human", "Sails a ketch", **ANA)
    memory.remember("The ketch is called Petrel", **ANA)
    talk(graph, 18)
    prompt = memory.threads.prompt("What is the ketch called?", thread_id="t", **ANA)
    graph.invoke({"messages": "What is the ketch called?"}, at("t"))
    parts = {part.name: part for part in prompt.parts}
    assert all(
        parts[name].text and parts[name].text in last_prompt(model) for name in ("blocks", "summary", "recalled")
    )
    assert parts["instructions"].tokens > 0
    assert prompt.tokens < prompt.window == 2000


async def test_an_async_checkpointer_of_the_apps_own_holds_the_pages(memory, tmp_path):
    async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "own.sqlite")) as saver:
        graph = build_graph(small(), memory=memory, checkpointer=saver)
        for turn in range(8):
            state = await graph.ainvoke({"messages": f"Turn {turn}. {CHATTER * 3}"}, at("t"))
        assert len(state["messages"]) < len(await memory.threads.atranscript("t", **ANA)) == 16
