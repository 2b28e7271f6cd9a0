"""The commands for facts, the review queue, entities and consolidation."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from factkeep.cli.display import data_location, day, plain, print_json, print_table
from factkeep.cli.session import Agent, Date, Json, Project, User, open_memory, scope
from factkeep.domain.consolidation import ARCHIVE_AFTER_DAYS, MAX_TOKENS, Consolidation
from factkeep.domain.plurals import counted
from factkeep.domain.scope import LOCAL_USER

if TYPE_CHECKING:
    from factkeep.domain.results import Fact, Hit, Receipt, ReviewItem, Revision
    from factkeep.facts.entity_graph import Node, Profile

app = typer.Typer()

Item = Annotated[str | None, typer.Option(metavar="ID")]


@app.command()
def remember(
    text: str,
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    at: Date = None,
    pin: Annotated[bool, typer.Option("--pin", help="Keep it in every prompt.")] = False,
    json: Json = False,
) -> None:
    """State a fact outright."""
    with open_memory() as memory:
        _show_fact("Remembered", memory.remember(text, at=at, pinned=pin, **scope(user, agent, project)), json)


@app.command()
def update(id: str, text: str, user: User = LOCAL_USER, at: Date = None, json: Json = False) -> None:
    """Give a fact new text. The old text stays in its history."""
    with open_memory() as memory:
        _show_fact("Updated", memory.update(id, text, at=at, user_id=user), json)


@app.command()
def correct(id: str, text: str, user: User = LOCAL_USER, json: Json = False) -> None:
    """Replace a fact's text that was always wrong."""
    with open_memory() as memory:
        _show_fact("Corrected", memory.correct(id, text, user_id=user), json)


@app.command()
def retire(id: str, user: User = LOCAL_USER, at: Date = None, json: Json = False) -> None:
    """Mark a fact as no longer true. It stays in its history."""
    with open_memory() as memory:
        _show_fact("Retired", memory.retire(id, at=at, user_id=user), json)


@app.command()
def search(
    query: str,
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    limit: int = 5,
    as_of: Date = None,
    archived: Annotated[bool, typer.Option("--archived", help="Search archived facts too.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Say why each hit ranked where it did.")] = False,
    json: Json = False,
) -> None:
    """Search facts and past messages."""
    with open_memory() as memory:
        hits = memory.search(query, limit=limit, as_of=as_of, archived=archived, **scope(user, agent, project))
    if json:
        return print_json(hits)
    rows = ([hit.id, f"{hit.score:.2f}", day(hit.at), hit.kind, _hit_text(hit, explain)] for hit in hits)
    return print_table(["id", "score", "date", "kind", "text"], rows, empty=f"Nothing found for {user}.")


@app.command()
def facts(
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    as_of: Date = None,
    known_at: Date = None,
    limit: int | None = None,
    offset: int = 0,
    json: Json = False,
) -> None:
    """List what is true now, was true --as-of a date, or was believed at --known-at."""
    with open_memory() as memory:
        found = memory.facts(as_of=as_of, known_at=known_at, limit=limit, offset=offset, **scope(user, agent, project))
    if json:
        return print_json(found)
    rows = ([fact.id, day(fact.valid_from), _fact_text(fact)] for fact in found)
    return print_table(["id", "since", "fact"], rows, empty=f"No facts for {user}.")


@app.command()
def history(id: str, user: User = LOCAL_USER, json: Json = False) -> None:
    """Show every version of a fact, with who said it and in what words."""
    with open_memory() as memory:
        revisions = memory.history(id, user_id=user)
    if json:
        return print_json(revisions)
    rows = ([day(r.valid_from), day(r.valid_to), f"{r.author} ({r.writer})", _revision_text(r)] for r in revisions)
    return print_table(["from", "to", "by", "version"], rows, empty="")


@app.command()
def forget(id: str, user: User = LOCAL_USER, json: Json = False) -> None:
    """Remove a fact or a message for good, with the words that it came from."""
    from factkeep.memory.commands import format_forgotten

    with open_memory() as memory:
        receipt = memory.forget(id, user_id=user)
    _show_receipt(format_forgotten(receipt), receipt, json)


@app.command()
def erase(
    user: User,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    json: Json = False,
) -> None:
    """Remove everything of a user's for good, threads included."""
    if not yes:
        typer.confirm(f"Erase everything of {user}'s? This cannot be undone", abort=True, err=True)
    with open_memory() as memory:
        known = user in memory.ledger.user_ids()
        receipt = memory.erase(user_id=user)
    counts = (
        f"{counted(receipt.facts, 'fact')}, {counted(receipt.messages, 'message')} "
        f"and {counted(receipt.threads, 'thread')}"
    )
    # A shell that lacks the app's settings opens another database, where the user is missing too.
    unknown = f"There is no user {user!r} in {data_location(memory.settings)}, so nothing was erased."
    _show_receipt(f"Erased {counts}." if known else unknown, receipt, json)


def _fact_text(fact: "Fact") -> str:
    labels = {
        "pinned": fact.pinned,
        f"from {fact.author}": fact.author != "user",
        f"project {fact.project_id}": fact.project_id,
        f"agent {fact.agent_id}": fact.agent_id,
        f"until {day(fact.valid_to)}": fact.valid_to,
    }
    shown = ", ".join(label for label, applies in labels.items() if applies)
    return f"{fact.text} ({shown})" if shown else fact.text


def _revision_text(revision: "Revision") -> str:
    lines = [f"No longer true: {revision.text}" if revision.retired else revision.text]
    lines += [f"  why: {revision.reason}"] if revision.reason else []
    return "\n".join([*lines, *(f'  said: "{evidence.quote}"' for evidence in revision.evidence)])


def _hit_text(hit: "Hit", explain: bool) -> str:
    text = hit.text + (f" (until {day(hit.valid_to)})" if hit.valid_to else "")
    reasons = sorted(hit.reasons.items(), key=lambda reason: -abs(reason[1]))
    return f"{text}\n  " + ", ".join(f"{name} {value:+.2f}" for name, value in reasons) if explain else text


def _show_fact(verb: str, fact: "Fact", json: bool) -> None:
    return print_json(fact) if json else typer.echo(f"{verb} {fact.id}: {plain(fact.text)}")


def _show_receipt(done: str, receipt: "Receipt", json: bool) -> None:
    lines = [done, *receipt.remains]
    if receipt.thread_ids:
        lines.append(f"These threads' transcripts may still hold it: {', '.join(receipt.thread_ids)}.")
    if receipt.purge_pending:
        lines.append("The vectors are purged by the process that owns the index, or when the store is back.")
    return print_json(receipt) if json else typer.echo(plain("\n".join(lines)))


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
    rows = ([item.id, _review_text(item)] for item in items)
    return print_table(["id", "proposed"], rows, empty="Nothing waits for review.")


def _review_text(item: "ReviewItem") -> str:
    now = f"\n  now: {item.fact.text}" if item.fact else ""
    until = f"\n  until: {day(item.proposed.valid_to)}" if item.proposed.valid_to else ""
    return f"{_revision_text(item.proposed)}{until}{now}\n  held: {item.why}"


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
    scope_arguments = scope(user, agent, project)
    with open_memory() as memory:
        if name is None:
            nodes = memory.entities.list(as_of=as_of, **scope_arguments)
            rows = ([str(node.fact_count), _entity_label(node)] for node in nodes)
            return print_json(nodes) if json else print_table(["facts", "entity"], rows, empty="No entities yet.")
        if merge:
            memory.entities.merge(name, *merge, **scope_arguments)
        profile = memory.entities.get(name, as_of=as_of, **scope_arguments)
    if json:
        return print_json(profile)
    facts = [[fact.id, day(fact.valid_from), fact.text] for fact in profile.facts]
    links = [["link", day(e.valid_from), f"{e.subject} -[{e.relation}]-> {e.object}"] for e in profile.edges]
    typer.echo(plain(_entity_label(profile)))
    return print_table(["id", "since", "fact"], [*facts, *links], empty="")


def _entity_label(entity: "Node | Profile") -> str:
    kind = f" ({entity.type})" if entity.type else ""
    return entity.name + kind + (f", also {', '.join(entity.aliases)}" if entity.aliases else "")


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
