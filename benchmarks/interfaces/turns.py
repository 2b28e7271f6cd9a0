"""A turn of an agent: in the graph, with the middleware, under `with_memory`, and under `langgraph dev`."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from langchain.agents import create_agent

from benchmarks.interfaces.agent import LOOK_UP, agent_of
from benchmarks.interfaces.data import LONG_THREAD, USER, Data, Interface
from factkeep import MemoryMiddleware, build_graph, with_memory
from tests.app.server import dev_server

_TURNS = {
    "turn": lambda d: (d.thread(), f"{d.talk.statement()} {d.talk.question()}"),
    "turn in a long thread": lambda d: (LONG_THREAD, d.talk.question()),
    "turn with a tool": lambda d: (d.thread(), LOOK_UP + d.talk.question()),
    "turn that forgets": lambda d: (d.thread(), f"Forget what I said about {d.talk.person()}."),
}
_APP = {
    "dependencies": ["."],
    "graphs": {"agent": "benchmarks.interfaces.app:graph"},
    "checkpointer": {"path": "benchmarks.interfaces.app.checkpointer"},
}


def _turn(thread: str, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    return {"messages": text}, {"configurable": {"thread_id": thread, "user_id": USER}}


@contextmanager
def _graph(data: Data) -> Iterator[Callable[..., object]]:
    with data.memory() as memory:
        graph = build_graph(**agent_of(memory), memory=memory)
        yield lambda *turn: graph.invoke(*_turn(*turn))


@contextmanager
def _async_graph(data: Data) -> Iterator[Callable[..., object]]:
    with data.memory() as memory, asyncio.Runner() as loop:
        graph = build_graph(**agent_of(memory), memory=memory)
        yield lambda *turn: loop.run(graph.ainvoke(*_turn(*turn)))


@contextmanager
def _middleware(data: Data) -> Iterator[Callable[..., object]]:
    with data.memory() as memory:
        agent = create_agent(
            **agent_of(memory), middleware=[MemoryMiddleware(memory)], checkpointer=memory.checkpointer
        )
        yield lambda *turn: agent.invoke(*_turn(*turn))


@contextmanager
def _wrapped(data: Data) -> Iterator[Callable[..., object]]:
    with data.memory() as memory:
        graph = with_memory(create_agent(**agent_of(memory)), memory)
        yield lambda *turn: graph.invoke(*_turn(*turn))


@contextmanager
def _dev(data: Data) -> Iterator[Callable[..., object]]:
    def turn(thread: str, text: str) -> None:
        input, config = _turn(thread, text)
        run = {"assistant_id": "agent", "input": input, "config": config, "if_not_exists": "create"}
        state = client.post(f"/threads/{thread}/runs/wait", json=run).raise_for_status().json()
        assert "messages" in state, state

    (data.folder / "langgraph.json").write_text(json.dumps(_APP))
    with dev_server(data.folder, data.env) as url, httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        turn(data.thread(), data.talk.question())
        yield turn


INTERFACES = {
    "graph": Interface(_graph, _TURNS),
    "async-graph": Interface(_async_graph, _TURNS),
    "middleware": Interface(_middleware, _TURNS),
    "with-memory": Interface(_wrapped, _TURNS),
    "dev": Interface(_dev, _TURNS, calls=1),
}
