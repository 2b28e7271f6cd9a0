"""The commands `chat` and `context`, which shows the prompt that the agent would get."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated
from uuid import uuid4

import typer

from factkeep.cli.display import day, plain, print_json, print_table
from factkeep.cli.session import Agent, Json, Project, User, load_settings, open_memory, scope
from factkeep.domain.errors import FactkeepError, NotFoundError
from factkeep.domain.scope import LOCAL_USER, Scope

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

    from factkeep.graph.agent_node import Graph
    from factkeep.memory import Memory

app = typer.Typer()

_PREVIEW_CHARS = 100
_MAX_RECALLED_SHOWN = 5


@app.command()
def chat(
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    thread: Annotated[str | None, typer.Option(help="Continue this thread. Default: a new one.")] = None,
    choose_model: Annotated[bool, typer.Option("--choose-model", help="Ask again which model to use.")] = False,
) -> None:
    """Chat with an agent that remembers. What it recalled is shown under each reply."""
    from factkeep.cli.first_run import chosen_model
    from factkeep.graph import build_graph
    from factkeep.memory.commands import run_command
    from factkeep.models.chat import chat_model

    thread = thread or uuid4().hex[:8]
    settings = load_settings()
    model = chosen_model(settings, ask_again=choose_model)
    with open_memory(workers=None, model=settings.memory_model or model) as memory:
        graph = build_graph(chat_model(settings.model_copy(update={"model": model})), memory=memory)
        config: RunnableConfig = {"configurable": {"thread_id": thread, **scope(user, agent, project)}}
        typer.secho(f"Chatting as {user} in thread {thread}. /help lists the commands; /quit leaves.", dim=True)
        with suppress(KeyboardInterrupt):
            for line in _read_input_lines():
                answer = run_command(memory, line, Scope(user, agent, project), any_folder=True, thread_id=thread)
                if answer is not None:
                    typer.echo(plain(answer))
                else:
                    _show_recalled(memory, _reply(graph, line, config), user)


def _read_input_lines() -> Iterator[str]:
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
    """Shows the first few of `ids`, which have the pinned facts first and then the best matches."""
    for id in ids[:_MAX_RECALLED_SHOWN]:
        with suppress(NotFoundError):
            hit = memory.get(id, user_id=user)
            text = " ".join(plain(hit.text).split())
            shown = text if len(text) <= _PREVIEW_CHARS else f"{text[:_PREVIEW_CHARS]}…"
            typer.secho(f"  recalled {day(hit.at)}: {shown}", dim=True)


@app.command()
def context(
    message: Annotated[str, typer.Argument(help="The next message, to see what it would recall.")] = "",
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    thread: Annotated[str | None, typer.Option(help="Default: a new thread.")] = None,
    json: Json = False,
) -> None:
    """Show what memory would put in the prompt, part by part, with estimated tokens."""
    with open_memory() as memory:
        prompt = memory.threads.prompt(message, thread_id=thread, **scope(user, agent, project))
    if json:
        return print_json(prompt)
    for part in prompt.parts:
        if part.text:
            typer.secho(f"── {part.name}", dim=True)
            typer.echo(f"{plain(part.text)}\n")
    rows = [[part.name, f"{part.tokens:>6,}"] for part in prompt.parts]
    total = ["total", f"{prompt.tokens:>6,} of {prompt.window:,}"]
    return print_table(["part", "tokens"], [*rows, total], empty="")
