"""`factkeep review`: the changes that wait for the user's word."""

from typing import TYPE_CHECKING, Annotated

import typer

from factkeep.cli.display import print_json, print_table
from factkeep.cli.facts import described
from factkeep.cli.session import Json, User, open_memory
from factkeep.domain.scope import LOCAL_USER

if TYPE_CHECKING:
    from factkeep.domain.results import ReviewItem

app = typer.Typer()

Item = Annotated[str | None, typer.Option(metavar="ID")]


@app.command()
def review(
    user: User = LOCAL_USER,
    approve: Item = None,
    text: Annotated[str | None, typer.Option(help="With --approve: store it in these words.")] = None,
    reject: Item = None,
    json: Json = False,
) -> None:
    """List the changes that wait for a decision, or --approve or --reject one."""
    if text is not None and not approve:
        raise typer.BadParameter("--text goes with --approve ID.")
    with open_memory() as memory:
        if approve:
            memory.review.approve(approve, user_id=user, text=text)
        if reject:
            memory.review.reject(reject, user_id=user)
        items = memory.review.pending(user_id=user)
    if json:
        return print_json(items)
    rows = ([item.id, _described(item)] for item in items)
    return print_table(["id", "proposed"], rows, empty="Nothing waits for review.")


def _described(item: "ReviewItem") -> str:
    now = f"\n  now: {item.fact.text}" if item.fact else ""
    return f"{described(item.proposed)}{now}\n  held: {item.why}"
