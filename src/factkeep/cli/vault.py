"""The vault commands: `init`, `sleeptime`, `doctor`, and the subcommands of `factkeep vault`."""

from pathlib import Path
from typing import Annotated

import typer

from factkeep.cli.display import plain, print_json, print_table, progress_bars
from factkeep.cli.session import Json, User, open_memory
from factkeep.domain.scope import LOCAL_USER

app = typer.Typer()
notes = typer.Typer(no_args_is_help=True, help="A note's history, diff and revert; archiving; detaching the folder.")
app.add_typer(notes, name="vault")

Name = Annotated[str, typer.Argument(metavar="NOTE", help="Its path, or the end of it.")]
Revision = Annotated[int | None, typer.Argument(help="A number from its history. Default: the last.")]


@app.command()
def init(
    folder: Annotated[Path | None, typer.Argument(help="New or existing. Default: inside the data folder.")] = None,
    user: User = LOCAL_USER,
    commit: Annotated[
        bool | None, typer.Option(help="Commit each change to git. Default: yes, but not in a source repository.")
    ] = None,
) -> None:
    """Keep a folder of Markdown notes in step with memory, both ways."""
    from factkeep.memory.commands import format_vault_status

    with open_memory() as memory:
        with progress_bars() as progress:
            vault = memory.vault.init(folder, user_id=user, commit=commit, progress=progress)
        typer.echo(plain(format_vault_status(vault, len(memory.notes.list(user_id=user)))))


@app.command()
def sleeptime(user: User = LOCAL_USER, json: Json = False) -> None:
    """File decisions and lessons in project notes, consolidate, and name the projects that are finished."""
    from factkeep.memory.commands import format_sleeptime

    with open_memory() as memory:
        report = memory.vault.sleeptime(user_id=user)
    return print_json(report) if json else typer.echo(plain(format_sleeptime(report)))


@app.command()
def doctor(
    user: User = LOCAL_USER,
    fix: Annotated[bool, typer.Option("--fix", help="Mend links to moved notes, and retry queued work.")] = False,
    json: Json = False,
) -> None:
    """Check the notes and the stores."""
    from factkeep.memory.commands import format_checkup

    with open_memory() as memory:
        checkup = memory.vault.doctor(user_id=user, fix=fix)
    return print_json(checkup) if json else typer.echo(plain(format_checkup(checkup)))


@notes.command()
def history(name: Name, user: User = LOCAL_USER, json: Json = False) -> None:
    """List a note's revisions, by the agent and by hand."""
    with open_memory() as memory:
        found = memory.vault.history(name, user_id=user)
    if json:
        return print_json(found)
    rows = (
        [str(n.revision), f"{n.at.astimezone():%Y-%m-%d %H:%M}", n.writer, n.path + " (gone)" * n.deleted, n.reason]
        for n in found
    )
    return print_table(["revision", "when", "writer", "path", "reason"], rows, empty="")


@notes.command()
def diff(name: Name, revision: Revision = None, user: User = LOCAL_USER) -> None:
    """Show what a revision changed."""
    with open_memory() as memory:
        typer.echo(plain(memory.vault.diff(name, revision, user_id=user)))


@notes.command()
def revert(name: Name, revision: Revision = None, user: User = LOCAL_USER) -> None:
    """Undo a revision, and keep the later ones."""
    with open_memory() as memory:
        typer.echo(plain(f"Done: {memory.vault.revert(name, revision, user_id=user).reason}."))


@notes.command()
def archive(name: Name, user: User = LOCAL_USER) -> None:
    """Move a note, or a project with all its notes, under Archives."""
    with open_memory() as memory:
        typer.echo(plain("\n".join(f"Moved to {note.path}" for note in memory.vault.archive(name, user_id=user))))


@notes.command()
def detach(user: User = LOCAL_USER) -> None:
    """Stop syncing the folder. It stays as it is, and so do the notes in memory."""
    with open_memory() as memory:
        folder = memory.vault.detach(user_id=user)
    typer.echo(f"Detached {folder}. `erase` no longer reaches it." if folder else f"{user} has no folder attached.")
