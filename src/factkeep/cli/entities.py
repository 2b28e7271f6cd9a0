"""`factkeep entities`: the people, places and things that facts name."""

from typing import TYPE_CHECKING, Annotated

import typer

from factkeep.cli.display import day, plain, print_json, print_table
from factkeep.cli.session import Agent, Date, Json, Project, User, open_memory, scope
from factkeep.domain.scope import LOCAL_USER

if TYPE_CHECKING:
    from factkeep.entities import Node, Profile

app = typer.Typer()


@app.command()
def entities(
    name: Annotated[str | None, typer.Argument(help="Show this entity, with its facts and links.")] = None,
    merge: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Another name for it. Repeatable.")] = None,
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    as_of: Date = None,
    json: Json = False,
) -> None:
    """List the people, places and things that facts name, show one, or --merge several."""
    if merge and not name:
        raise typer.BadParameter("Give the name to keep first: factkeep entities NAME --merge OTHER.")
    whose = scope(user, agent, project)
    with open_memory() as memory:
        if name is None:
            nodes = memory.entities.list(as_of=as_of, **whose)
            rows = ([str(node.fact_count), _named(node)] for node in nodes)
            return print_json(nodes) if json else print_table(["facts", "entity"], rows, empty="No entities yet.")
        if merge:
            memory.entities.merge(name, *merge, **whose)
        profile = memory.entities.get(name, as_of=as_of, **whose)
    if json:
        return print_json(profile)
    facts = [[fact.id, day(fact.valid_from), fact.text] for fact in profile.facts]
    links = [["link", day(e.valid_from), f"{e.subject} -[{e.relation}]-> {e.object}"] for e in profile.edges]
    typer.echo(plain(_named(profile)))
    return print_table(["id", "since", "fact"], [*facts, *links], empty="")


def _named(entity: "Node | Profile") -> str:
    kind = f" ({entity.type})" if entity.type else ""
    return entity.name + kind + (f", also {', '.join(entity.aliases)}" if entity.aliases else "")
