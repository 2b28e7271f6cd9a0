"""The operator's commands: users, their keys, failed jobs, cost, health, metrics and public spaces."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Annotated, TypeVar

import typer

from factkeep.cli.display import day, plain, print_json, print_table
from factkeep.cli.session import Json, User, open_memory
from factkeep.domain.plurals import counted

T = TypeVar("T")

app = typer.Typer()
keys = typer.Typer(no_args_is_help=True, help="Make, list and revoke users' API keys. The server needs no restart.")
spaces = typer.Typer(no_args_is_help=True, help="Publish a space for every user to read, or stop.")
app.add_typer(keys, name="keys")
app.add_typer(spaces, name="spaces")

Limit = Annotated[int, typer.Option(min=1, max=1000, help="The most rows to show.")]
Offset = Annotated[int, typer.Option(min=0, help="How many rows to skip.")]
Space = Annotated[str, typer.Argument(help="The space's name.")]


@app.command()
def users(
    find: Annotated[str, typer.Argument(help="A part of the id, in any letter case.", show_default=False)] = "",
    limit: Limit = 100,
    offset: Offset = 0,
    json: Json = False,
) -> None:
    """List the users, or find one."""
    with open_memory() as memory:
        found = _page(lambda size: memory.operator.users(find, limit=size, offset=offset), limit, offset)
    if json:
        return print_json(found)
    rows = ([f"{u.facts:,}", f"{u.messages:,}", f"{u.failed:,}", day(u.last_active), u.user_id] for u in found)
    return print_table(["facts", "messages", "failed", "last active", "user"], rows, empty="No such users.")


@app.command()
def jobs(
    user: Annotated[str | None, typer.Option("--user", "-u", help="One user. Default: all.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Run them again first. Exits with 1 if any fails.")] = False,
    limit: Limit = 100,
    offset: Offset = 0,
    json: Json = False,
) -> None:
    """List the failed jobs by user, or retry them."""
    with open_memory() as memory:
        retried = memory.operator.retry(user_id=user) if retry else None
        found = _page(lambda size: memory.operator.failed_jobs(user_id=user, limit=size, offset=offset), limit, offset)
    if retried:
        typer.echo(f"Retried {counted(retried.jobs, 'job')}; {retried.failed:,} still failing.", err=json)
    if json:
        print_json(found)
    else:
        rows = ([j.user_id or f"space {j.space}", j.kind, f"{j.count:,}", str(j.attempts), j.error] for j in found)
        print_table(["user", "kind", "jobs", "attempts", "error"], rows, empty="No failed jobs.")
    if retried and retried.failed:
        raise typer.Exit(1)


@app.command()
def costs(limit: Limit = 100, offset: Offset = 0, json: Json = False) -> None:
    """List the model calls and tokens spent on each user's memory, most first."""
    with open_memory() as memory:
        found = _page(lambda size: memory.operator.costs(limit=size, offset=offset), limit, offset)
    if json:
        return print_json(found)
    rows = ([f"{u.calls:,}", f"{u.input_tokens:,}", f"{u.output_tokens:,}", u.user_id] for u in found)
    return print_table(["calls", "tokens in", "tokens out", "user"], rows, empty="No model has been called.")


@app.command()
def health(json: Json = False) -> None:
    """Check the ledger, the embedder, the vector store and the queue. Exits with 1 if anything is wrong."""
    # `with` would open the ledger, and a ledger that does not open is something to report.
    with closing(open_memory()) as memory:
        found = memory.operator.health()
    if json:
        print_json(found)
    else:
        state = "Not ready." if not found.ready else "Ready, with problems." if found.problems else "Ready."
        typer.echo(plain("\n".join([state, *(f"{part:<10}{why}" for part, why in found.problems.items())])))
    if found.problems:
        raise typer.Exit(1)


@app.command()
def metrics() -> None:
    """Print the metrics in Prometheus's text format."""
    with closing(open_memory()) as memory:
        typer.echo(memory.operator.metrics(), nl=False)


@keys.command("create")
def create_key(
    user: User,
    name: Annotated[str | None, typer.Option(help="A label, such as laptop.")] = None,
    json: Json = False,
) -> None:
    """Make a key that opens one user's memory, and print it."""
    with open_memory() as memory:
        made = memory.operator.keys.create(user_id=user, name=name)
    if json:
        return print_json(made)
    typer.echo(f"This key cannot be shown again. `factkeep keys revoke {made.id}` ends it.", err=True)
    return typer.echo(made.key)


@keys.command("list")
def list_keys(user: User, json: Json = False) -> None:
    """List a user's keys, without their secrets."""
    with open_memory() as memory:
        found = memory.operator.keys.list(user_id=user)
    if json:
        return print_json(found)
    rows = ([key.id, day(key.created_at), key.name or ""] for key in found)
    return print_table(["id", "created", "name"], rows, empty=f"{user} has no stored keys.")


@keys.command("revoke")
def revoke_key(id: Annotated[str, typer.Argument(help="The key's id, or the key itself.")]) -> None:
    """End a key."""
    with open_memory() as memory:
        memory.operator.keys.revoke(id)
    typer.echo("Revoked.")


@spaces.command()
def publish(space: Space, user: Annotated[str, typer.Option("--user", "-u", help="The space's admin.")]) -> None:
    """Let every user read a space. It is created if need be."""
    with open_memory() as memory:
        memory.operator.spaces.publish(space, user_id=user)
    typer.echo(plain(f"Every user can read {space}. {user} can write to it."))


@spaces.command()
def unpublish(space: Space) -> None:
    """Leave a public space to its members."""
    with open_memory() as memory:
        memory.operator.spaces.unpublish(space)
    typer.echo(plain(f"Only its members can read {space} now."))


@spaces.command("list")
def list_spaces(json: Json = False) -> None:
    """List the public spaces."""
    with open_memory() as memory:
        found = memory.operator.spaces.list()
    return print_json(found) if json else typer.echo(plain("\n".join(found)) or "No space is public.")


def _page(load: Callable[[int], Sequence[T]], limit: int, offset: int) -> Sequence[T]:
    """Loads one row more than a page, to tell the reader if there is another."""
    found = load(limit + 1)
    if len(found) > limit:
        typer.echo(f"There are more. --offset {offset + limit} shows the next.", err=True)
    return found[:limit]
