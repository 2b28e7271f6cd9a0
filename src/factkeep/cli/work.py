"""Verbs for background work."""

import signal
import threading
from typing import Annotated

import typer

from factkeep.cli.display import plain, print_json
from factkeep.cli.session import Json, open_memory

app = typer.Typer()


@app.command()
def status(
    user: Annotated[str | None, typer.Option("--user", "-u", help="One user. Default: all.")] = None, json: Json = False
) -> None:
    """Show what is stored, which jobs are queued or have failed, and the tokens spent on extraction."""
    with open_memory() as memory:
        state = memory.status(user_id=user)
        place = "Postgres" if memory.settings.database_url else memory.settings.data_dir
        set_up = f"{place} (store: {memory.store}, extractor: {memory.extractor.name})"
    if json:
        return print_json(state)
    lines = {
        "Data": set_up,
        "Stored": f"{state.facts:,} facts, {state.messages:,} messages",
        "Jobs": f"{state.queued:,} queued, {state.failed:,} failed, {state.unembedded:,} to embed",
        "Extraction": f"{state.calls:,} calls, {state.input_tokens:,} tokens in, {state.output_tokens:,} out, "
        f"{state.refused:,} proposals refused",
        "Last error": state.last_error and f"{plain(state.last_error)} Retry with `factkeep flush`.",
    }
    return typer.echo("\n".join(f"{label:<12}{value}" for label, value in lines.items() if value))


@app.command()
def flush() -> None:
    """Run the queued jobs now, failed ones too."""
    with open_memory() as memory:
        memory.flush()
        left = memory.status().queued
    typer.echo(f"Done; {left:,} still queued, new or for another extractor." if left else "Done.")


@app.command()
def worker(threads: Annotated[int, typer.Option(min=1, max=64, help="Users to extract for at once.")] = 4) -> None:
    """Run queued jobs until stopped, apart from the app. Any number of workers can share the data."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with open_memory(workers=threads) as memory:
        typer.echo(f"Running jobs for the {memory.extractor.name} extractor. Stop with Ctrl-C.")
        stop.wait()
