"""A long thread on a small window: its prompts, its cost a turn and its disk. Run `python -m benchmarks.paging`.

The chat model is scripted, and the embedder is the default one. Tokens are counted with SmolLM2's tokenizer, not
with the estimate that paging goes by.
"""

import argparse
import json
import random
import sqlite3
import statistics
import time
from collections.abc import Sequence
from contextlib import closing
from os.path import commonprefix
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import hf_hub_download
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.sqlite import SqliteSaver
from tokenizers import Tokenizer

from factkeep import Memory, MemoryMiddleware, build_graph, memory_tools, vault_tools
from factkeep.testing import ScriptedChatModel, tool_call
from tests.providers import APIS, Call, Provider, messages_of

WINDOW = 4000
CONFIG: Any = {"configurable": {"thread_id": "t", "user_id": "ana"}}
DETAIL, QUESTION, ANSWER = "My locker code is 7413.", "What is my locker code?", "7413"

_WHO = ["I", "We", "My sister", "The neighbours", "Our team", "A friend from work"]
_DID = ["painted", "visited", "sold", "repaired", "photographed", "talked about", "cleaned", "measured"]
_WHAT = ["the old boat", "a garden shed", "the station", "two bicycles", "the kitchen", "a bookshop", "the ferry"]
_WHEN = ["before breakfast", "in the rain", "after a long day", "on the way home", "for the first time", "again"]


def prose(seed: object, sentences: int) -> str:
    pick = random.Random(str(seed)).choice
    return " ".join(f"{pick(_WHO)} {pick(_DID)} {pick(_WHAT)} {pick(_WHEN)}." for _ in range(sentences))


def said(turn: int) -> str:
    """Every fifth turn asks for a tool, and every fiftieth for more than the window holds."""
    if turn == 3:
        return DETAIL
    return prose(turn, 2) + ("" if turn % 5 else " Look up 4 lines." if turn % 50 else " Look up 600 lines.")


def look_up(lines: int) -> str:
    """Reads lines from the logbook."""
    return prose(random.random(), lines)


def lines_asked(text: str) -> int | None:
    return int(text.split()[-2]) if text.endswith(" lines.") else None


class Script:
    """The agent's side. It keeps the last prompt only, so that a long run does not fill the memory."""

    def __init__(self) -> None:
        self.model = ScriptedChatModel(self._answer)
        self.last: list[BaseMessage] = []

    def _answer(self, prompt: list[BaseMessage]) -> str | AIMessage:
        self.model.prompts.clear()
        self.last = prompt
        lines = prompt[-1].type == "human" and lines_asked(prompt[-1].text)
        return tool_call("look_up", lines=lines) if lines else prose(prompt[-1].text[-60:], 4)


def open_memory(folder: Path) -> Memory:
    summariser = ScriptedChatModel(prose("summary", 20))
    return Memory(folder, model=summariser, extractor="verbatim", policy="on_request")


def agent(model: Any, memory: Memory, window: int = WINDOW) -> Any:
    return build_graph(model, [look_up, *memory_tools(memory)], memory=memory, context_window=window)


def tokens(value: object, tokenizer: Any) -> int:
    """Of the JSON as it is sent, which is more than a provider charges for."""
    return len(tokenizer.encode(json.dumps(value, separators=(",", ":"), ensure_ascii=False)).ids)


def validity(folder: Path, api: str, turns: int, tokenizer: Any) -> None:
    """The strict server fails the block if any request broke its rules."""
    largest = 0

    def answer(request: dict[str, Any]) -> str | Call:
        nonlocal largest
        parts = [request.get(part) for part in ("system", "instructions", "tools", "messages", "input")]
        largest = max(largest, tokens(parts, tokenizer))
        del provider.requests[:-1]
        last = messages_of(request)[-1]
        lines = last.get("role") == "user" and isinstance(last["content"], str) and lines_asked(last["content"])
        return Call("look_up", {"lines": lines}) if lines else prose(random.random(), 4)

    with Provider() as provider, open_memory(folder) as memory:
        provider.script(answer)
        graph = agent(provider.model(api), memory)
        for turn in range(1, turns):
            graph.invoke({"messages": said(turn)}, CONFIG)
        memory.flush()
        graph.invoke({"messages": QUESTION}, CONFIG)
        recalled = DETAIL in json.dumps(provider.requests[-1])
    print(f"{api}, {turns:,} turns: largest request {largest:,} of {WINDOW:,} tokens; turn 3 recalled: {recalled}")


def turn_cost(folder: Path, turns: int) -> None:
    """The old thread and young ones take turns, so that whatever else the machine does weighs on both alike."""
    spent: dict[str, list[tuple[float, float]]] = {"young": [], "old": []}

    def take(graph: Any, memory: Memory, turn: int, age: str | None) -> None:
        start = time.perf_counter(), time.process_time()
        graph.invoke({"messages": said(turn)}, CONFIG)
        if age:
            spent[age].append((time.perf_counter() - start[0], time.process_time() - start[1]))
        if age or turn % 10 == 0:
            memory.flush()

    with open_memory(folder / "old") as old:
        old_graph, turn = agent(Script().model, old), 0
        while turn < turns - 50:
            take(old_graph, old, turn := turn + 1, None)
        for number in range(5):
            with open_memory(folder / f"young{number}") as young:
                young_graph = agent(Script().model, young)
                for early in range(1, 31):
                    take(young_graph, young, early, "young" if early > 10 else None)
                    if early > 10:
                        take(old_graph, old, turn := turn + 1, "old")
    for index, clock in enumerate(("Elapsed", "Processor")):
        young_ms, old_ms = (1000 * statistics.median(both[index] for both in spent[age]) for age in spent)
        print(f"{clock} time, turn 20: {young_ms:.1f} ms; turn {turns:,}: {old_ms:.1f} ms ({old_ms / young_ms:.2f}x)")


def disk(folder: Path) -> None:
    def megabytes(name: str, pattern: str = "*") -> float:
        return sum(file.stat().st_size for file in (folder / name).rglob(pattern) if file.is_file()) / 1e6

    def converse(graph: Any) -> None:
        # Results of ordinary size only, since the long ones would swell the stock checkpoints most.
        for turn in range(1, 301):
            graph.invoke({"messages": said(turn).replace("600", "4")}, CONFIG)

    (folder / "stock").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "stock/checkpoints.sqlite", check_same_thread=False)) as connection:
        converse(create_agent(Script().model, [look_up], checkpointer=SqliteSaver(connection)))
    print(f"Stock create_agent, 300 turns: {(stock := megabytes('stock')):.1f} MB")
    for way in ("build_graph", "middleware"):
        with open_memory(folder / way) as memory:
            paging = [MemoryMiddleware(memory, context_window=WINDOW)]
            tools = [look_up, *memory_tools(memory)]
            inside = create_agent(Script().model, tools, middleware=paging, checkpointer=memory.checkpointer)
            converse(inside if way == "middleware" else agent(Script().model, memory))
            memory.flush()
        ours, whole = megabytes(way, "checkpoints*"), megabytes(way)
        print(f"{way}: checkpoints {ours:.2f} MB (1/{stock / ours:.0f}), folder {whole:.2f} MB (1/{stock / whole:.0f})")


def prefix(folder: Path, tokenizer: Any) -> None:
    shares, before = [], ""
    with open_memory(folder) as memory:
        graph = agent((script := Script()).model, memory, 32_000)
        tools = json.dumps(list(map(convert_to_openai_tool, memory_tools(memory))))
        memory.blocks.append("human", prose("block", 5), user_id="ana")
        memory.add([prose(f"earlier{n}", 1) for n in range(200)], user_id="ana", thread_id="earlier")
        for turn in range(1, 1000):
            graph.invoke({"messages": said(turn).replace("600", "4")}, CONFIG)
            messages = convert_to_openai_messages(script.last)
            sent = tools + json.dumps(messages)
            if shares and len(sent) < len(before) / 1.5:
                break
            if tokens(messages, tokenizer) >= 19_000:
                shares.append(len(commonprefix([before, sent])) / len(before))  # noqa: RUF071 - They are not paths.
            before = sent
    print(f"Of prompts over 20,000 tokens, the next starts with at least {min(shares):.1%} ({len(shares)} turns)")


def schemas(folder: Path, tokenizer: Any) -> None:
    memory = Memory(folder)
    for tools in (memory_tools(memory), [*memory_tools(memory), *vault_tools(memory)]):
        sent = tokens(list(map(convert_to_openai_tool, tools)), tokenizer)
        estimate = count_tokens_approximately([], tools=tools)
        print(f"The schemas of {len(tools)} tools: {sent} tokens of JSON, {estimate} by LangChain's estimate")


def main(arguments: Sequence[str] | None = None) -> None:
    names = ["schemas", "disk", "prefix", "cost", *APIS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--turns", type=int, default=2000)
    options = parser.parse_args(arguments)
    tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-360M-Instruct", "tokenizer.json")).compile()
    for name in options.only:
        with TemporaryDirectory() as temporary:
            folder = Path(temporary) / "data"
            match name:
                case "schemas":
                    schemas(folder, tokenizer)
                case "disk":
                    disk(folder)
                case "prefix":
                    prefix(folder, tokenizer)
                case "cost":
                    turn_cost(folder, options.turns)
                case _:
                    validity(folder, name, options.turns, tokenizer)


if __name__ == "__main__":
    main()
