"""`factkeep rekey`."""

import os

import typer

from factkeep.cli import session
from factkeep.cli.display import progress_bars

app = typer.Typer()


@app.command()
def rekey() -> None:
    """Encrypt the data, or change its key. The new key is asked for, or read from FACTKEEP_NEW_ENCRYPTION_KEY."""
    from factkeep.memory import maintenance
    from factkeep.settings import Settings

    settings = Settings.load(data_dir=session.data_dir)
    # Never an option, which would stay in the shell's history and show in the list of processes.
    key = os.environ.get("FACTKEEP_NEW_ENCRYPTION_KEY") or typer.prompt(
        "New key", hide_input=True, confirmation_prompt=True
    )
    with progress_bars() as progress:
        maintenance.rekey(settings, key, progress=progress)
    typer.echo("Done. Set FACTKEEP_ENCRYPTION_KEY to the new key and restart what uses this data.")
