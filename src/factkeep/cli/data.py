"""The verbs that work on the data as a whole: migrate, reindex, rekey, backup and restore."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from factkeep.cli.display import progress_bars
from factkeep.cli.session import load_settings

app = typer.Typer()

Store = Annotated[
    Literal["chroma", "lancedb", "postgres"] | None,
    typer.Option(case_sensitive=False, help="The vector store to move to. Default: the one in use."),
]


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
    # Never an option, which would stay in the shell's history and show in the list of processes.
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
