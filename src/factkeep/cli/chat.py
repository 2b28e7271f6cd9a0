"""`factkeep chat`: the memory graph in a terminal."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated
from uuid import uuid4

import typer

from factkeep.cli.display import day, plain
from factkeep.cli.session import Agent, Project, User, open_memory, scope
from factkeep.domain.errors import FactkeepError, NotFoundError
from factkeep.domain.scope import LOCAL_USER, Scope

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

    from factkeep.memory import Memory
    from factkeep.nodes.agent import Graph

app = typer.Typer()

_SHOWN_CHARS = 100


@app.command()
def chat(
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    thread: Annotated[str | None, typer.Option(help="Continue this thread. Default: a new one.")] = None,
) -> None:
    """Chat with an agent that remembers. What it recalled is shown under each reply."""
    from factkeep.graph import build_graph
    from factkeep.memory.commands import run_command
    from factkeep.models.chat import chat_model

    thread = thread or uuid4().hex[:8]
    with open_memory(workers=None) as memory:
        graph = build_graph(chat_model(memory.settings), memory=memory)
        config: RunnableConfig = {"configurable": {"thread_id": thread, **scope(user, agent, project)}}
        typer.secho(f"Chatting as {user} in thread {thread}. /help lists the commands; /quit leaves.", dim=True)
        with suppress(KeyboardInterrupt):
            for line in _lines():
                answer = run_command(memory, line, Scope(user, agent, project), any_folder=True, thread_id=thread)
                if answer is not None:
                    typer.echo(plain(answer))
                else:
                    _show_recalled(memory, _reply(graph, line, config), user)


def _lines() -> Iterator[str]:
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401 - Importing it gives `input` line editing and history.
    with suppress(EOFError):
        while (line := input("\n> ").strip()).lower() not in ("/quit", "/exit", "quit", "exit"):
            if line:
                yield line
    typer.echo()


def _reply(graph: "Graph", line: str, config: "RunnableConfig") -> list[str]:
    """Streams the reply, and returns the ids of what was recalled for it."""
    from langchain_core.messages import AIMessage

    try:
        for message, _ in graph.stream({"messages": line}, config, stream_mode="messages"):
            if isinstance(message, AIMessage):
                typer.echo(plain(message.text), nl=False)
    except FactkeepError:
        raise
    except Exception as error:  # noqa: BLE001 - Each provider has its own errors, and the chat outlives them.
        typer.secho(f"The model failed: {error}\nYour message is saved.", fg="red", err=True)
        return []
    typer.echo()
    ids: list[str] = graph.get_state(config).values.get("memory_ids", [])
    return ids


def _show_recalled(memory: "Memory", ids: list[str], user: str) -> None:
    for id in ids:
        with suppress(NotFoundError):
            hit = memory.get(id, user_id=user)
            text = " ".join(plain(hit.text).split())
            shown = text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}…"
            typer.secho(f"  recalled {day(hit.at)}: {shown}", dim=True)
