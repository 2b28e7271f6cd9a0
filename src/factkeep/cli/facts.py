"""Verbs that read and change what is remembered."""

from typing import TYPE_CHECKING, Annotated

import typer

from factkeep.cli.display import counted, day, plain, print_json, print_table
from factkeep.cli.session import Agent, Date, Json, Project, User, open_memory, scope
from factkeep.domain.scope import LOCAL_USER

if TYPE_CHECKING:
    from factkeep.domain.results import Fact, Hit, Receipt, Revision

app = typer.Typer()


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
    rows = ([fact.id, day(fact.valid_from), fact.text + (" (pinned)" if fact.pinned else "")] for fact in found)
    return print_table(["id", "since", "fact"], rows, empty=f"No facts for {user}.")


@app.command()
def history(id: str, user: User = LOCAL_USER, json: Json = False) -> None:
    """Show every version of a fact, with who said it and in what words."""
    with open_memory() as memory:
        revisions = memory.history(id, user_id=user)
    if json:
        return print_json(revisions)
    rows = ([day(r.valid_from), day(r.valid_to), f"{r.author} ({r.writer})", described(r)] for r in revisions)
    return print_table(["from", "to", "by", "version"], rows, empty="")


@app.command()
def forget(id: str, user: User = LOCAL_USER, json: Json = False) -> None:
    """Remove a fact or a message for good, with the words that it came from."""
    with open_memory() as memory:
        gone = memory.forget(id, user_id=user)
    _show_receipt(f"Forgot {counted(gone.facts, 'fact')} and words in {counted(gone.messages, 'message')}.", gone, json)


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
        gone = memory.erase(user_id=user)
    counts = f"{counted(gone.facts, 'fact')}, {counted(gone.messages, 'message')} and {counted(gone.threads, 'thread')}"
    _show_receipt(f"Erased {counts}." if known else f"There is no user {user!r}, so nothing was erased.", gone, json)


def described(revision: "Revision") -> str:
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
