"""`factkeep consolidate` and `factkeep entities`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from factkeep.cli.display import counted, day, plain, print_json, print_table
from factkeep.cli.session import Agent, Json, Project, User, open_memory, scope
from factkeep.consolidation.report import ARCHIVE_AFTER_DAYS, MAX_TOKENS, Consolidation
from factkeep.domain.scope import LOCAL_USER

if TYPE_CHECKING:
    from factkeep.entities import Node, Profile

app = typer.Typer()


@app.command()
def consolidate(
    user: Annotated[str | None, typer.Option("--user", "-u", help="One user. Default: all.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the changes only. It still calls the model.")
    ] = False,
    max_tokens: Annotated[int, typer.Option(min=0, help="The cap for the whole run. 0 calls no model.")] = MAX_TOKENS,
    archive_after_days: Annotated[int, typer.Option(min=0, help="How long a fact goes unused.")] = ARCHIVE_AFTER_DAYS,
    json: Json = False,
) -> None:
    """Merge duplicates, summarise clusters, archive what is long unused, and compact the index."""
    with open_memory() as memory:
        report = memory.consolidate(
            user_id=user, dry_run=dry_run, max_tokens=max_tokens, archive_after_days=archive_after_days
        )
    if json:
        return print_json(report)
    rows = (
        [change.user_id, change.action, "\n".join([*change.before, *(f"=> {text}" for text in change.after)])]
        for change in report.changes
    )
    print_table(["user", "action", "facts"], rows, empty="Nothing to change.")
    for line in _totals(report):
        typer.echo(line)
    return None


def _totals(report: Consolidation) -> list[str]:
    counts = ", ".join(f"{count:,} {action}" for action, count in Counter(c.action for c in report.changes).items())
    lines = {
        f"Dry run, so nothing was changed: {counts}." if report.dry_run else f"Done: {counts}.": report.changes,
        f"{counted(report.calls, 'model call')}, {counted(report.tokens, 'token')}, "
        f"{counted(report.refused, 'proposal')} refused.": report.calls,
        "The token cap left some work. Run it again, or raise --max-tokens.": not report.finished,
    }
    return [line for line, applies in lines.items() if applies]


@app.command()
def entities(
    name: Annotated[str | None, typer.Argument(help="Show this entity, with its facts and links.")] = None,
    merge: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Another name for it. Repeatable.")] = None,
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    as_of: Annotated[str | None, typer.Option(metavar="DATE", help="As things stood on that day.")] = None,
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
