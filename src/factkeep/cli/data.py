"""The commands for the data as a whole: the queue, backups, migrations and keys."""

import os
import signal
import threading
from pathlib import Path
from typing import Annotated, Literal

import typer

from factkeep.cli.display import data_location, plain, print_json, progress_bars
from factkeep.cli.session import Json, load_settings, open_memory

app = typer.Typer()

Store = Annotated[
    Literal["chroma", "lancedb", "postgres"] | None,
    typer.Option(case_sensitive=False, help="The vector store to move to. Default: the one in use."),
]


@app.command()
def status(
    user: Annotated[str | None, typer.Option("--user", "-u", help="One user. Default: all.")] = None, json: Json = False
) -> None:
    """Show what is stored, which jobs are queued or have failed, and the tokens spent on extraction."""
    with open_memory() as memory:
        state = memory.status(user_id=user)
        set_up = f"{data_location(memory.settings)} (store: {memory.store}, extractor: {memory.extractor.name})"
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


@app.command()
def migrate(
    store: Store = None,
    database_url: Annotated[str | None, typer.Option(help="Move everything to this empty Postgres.")] = None,
) -> None:
    """Move to another vector store, or from SQLite to Postgres. With no option, rebuild the index."""
    from factkeep.memory import maintenance

    settings = load_settings()
    with progress_bars() as progress:
        used = maintenance.migrate(settings, store=store, database_url=database_url, progress=progress)
    typer.echo(f"The index is in {used}.")
    if database_url:
        typer.echo(
            "The data is in Postgres. Set FACTKEEP_DATABASE_URL and restart what uses it. The SQLite files in "
            f"{settings.data_dir} are closed, and `erase` does not reach them: delete them once you are sure."
        )
    if settings.store not in (None, used):
        typer.echo(f"Remove FACTKEEP_STORE={settings.store}, or the next process moves the index back.")


@app.command()
def reindex(
    embeddings: Annotated[
        str | None, typer.Option(help='The new embedder, as "provider:name". Default: the configured one.')
    ] = None,
) -> None:
    """Embed everything again with another embedder."""
    from factkeep.memory import maintenance

    settings = load_settings()
    with progress_bars() as progress:
        changed = maintenance.reindex(settings, embeddings, progress=progress)
    typer.echo("Done. Restart what uses this data." if changed else "The data already uses this embedder.")
    if embeddings not in (None, settings.embeddings):
        typer.echo(f"Set FACTKEEP_EMBEDDINGS={embeddings}.")


@app.command()
def rekey() -> None:
    """Encrypt the data, or change its key. The new key is asked for, or read from FACTKEEP_NEW_ENCRYPTION_KEY."""
    from factkeep.memory import maintenance

    settings = load_settings()
    # The key is never an option, because it would stay in the shell's history and show in the list of processes.
    key = os.environ.get("FACTKEEP_NEW_ENCRYPTION_KEY") or typer.prompt(
        "New key", hide_input=True, confirmation_prompt=True
    )
    with progress_bars() as progress:
        maintenance.rekey(settings, key, progress=progress)
    typer.echo("Done. Set FACTKEEP_ENCRYPTION_KEY to the new key and restart what uses this data.")


@app.command()
def backup(archive: Annotated[Path, typer.Argument(help="The zip file to create.")]) -> None:
    """Copy all memories and threads to one file. Safe while they are in use."""
    from factkeep.memory import maintenance

    with progress_bars() as progress:
        maintenance.backup(load_settings(), archive, progress=progress)
    typer.echo(f"Backed up to {archive}.")


@app.command()
def restore(
    archive: Annotated[Path, typer.Argument(help="A file that `backup` made.")],
    replace: Annotated[bool, typer.Option("--replace", help="Delete the data that is there.")] = False,
) -> None:
    """Put a backup in the data folder."""
    from factkeep.memory import maintenance

    settings = load_settings()
    with progress_bars() as progress:
        maintenance.restore(settings, archive, replace=replace, progress=progress)
    typer.echo(f"Restored to {settings.data_dir}.")
