"""`factkeep context` and `factkeep ingest`: what the model sees, and documents for it to look up."""

from pathlib import Path
from typing import Annotated

import typer

from factkeep.cli.display import counted, plain, print_json, print_table, progress_bars
from factkeep.cli.session import Agent, Json, Project, User, open_memory, scope
from factkeep.domain.scope import LOCAL_USER

app = typer.Typer()

_SKIPS_SHOWN = 10


@app.command()
def context(
    message: Annotated[str, typer.Argument(help="The next message, to see what it would recall.")] = "",
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    thread: Annotated[str | None, typer.Option(help="Default: a new thread.")] = None,
    json: Json = False,
) -> None:
    """Show what the model would see now, part by part, with estimated tokens."""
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


@app.command()
def ingest(
    path: Annotated[Path, typer.Argument(help="A text, Markdown or code file, or a folder of them.")],
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    space: Annotated[str | None, typer.Option(help="A shared space, in place of the user's own memory.")] = None,
    name: Annotated[
        str | None, typer.Option(help="What its paths start with. Give it to replace a source from elsewhere.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Drop the passages that cite this path.")] = False,
    json: Json = False,
) -> None:
    """Archive documents as passages that cite their place. Run it again to take in what changed."""
    with open_memory() as memory, progress_bars() as progress:
        if remove:
            done = memory.archive.remove(name or str(path), space=space, **scope(user, agent, project))
        else:
            done = memory.archive.ingest(path, space=space, name=name, progress=progress, **scope(user, agent, project))
    if json:
        return print_json(done)
    for file, why in list(done.skipped.items())[:_SKIPS_SHOWN]:
        typer.echo(plain(f"Skipped {file}: {why}."), err=True)
    return typer.echo(
        f"{counted(done.added, 'file')} added, {done.updated:,} updated, {done.unchanged:,} unchanged, "
        f"{done.removed:,} removed, {len(done.skipped):,} skipped."
    )
