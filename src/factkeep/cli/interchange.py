"""`factkeep import`, `factkeep ingest` and `factkeep export`."""

import logging
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from factkeep.cli.display import plain, print_json, progress_bars
from factkeep.cli.session import Agent, Json, Project, User, open_memory, scope
from factkeep.domain.plurals import counted
from factkeep.domain.scope import LOCAL_USER

if TYPE_CHECKING:
    from factkeep.interchange.report import Cost, ImportReport
    from factkeep.memory import Memory

app = typer.Typer()

Space = Annotated[str | None, typer.Option(help="A shared space, in place of the user's own memory.")]

_MAX_PLACES_CHARS = 300


@app.command("import")
def import_(
    source: Annotated[str, typer.Argument(metavar="PATH", help="A file, folder or ZIP, or a Postgres URL.")],
    user: User = LOCAL_USER,
    space: Space = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would import, and cost.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Agree to the model's cost without being asked.")] = False,
    source_user: Annotated[str | None, typer.Option(help="The user's name in the source, if it differs.")] = None,
    thread: Annotated[list[str] | None, typer.Option(help="Only this thread of a checkpointer. Repeatable.")] = None,
    all_threads: Annotated[bool, typer.Option("--all-threads", help="Also the threads that name no user.")] = False,
    json: Json = False,
) -> None:
    """Import from ChatGPT, Claude, Mem0, Letta, the MCP memory server, LangGraph checkpoints or an export."""
    from factkeep.interchange import import_from

    threads: list[str] | Literal["all"] = thread or ("all" if all_threads else [])
    with open_memory() as memory:
        run = partial(import_from, memory, source, user_id=user, space=space, source_user=source_user, threads=threads)
        model, embedder = None if memory.extractor.name == "verbatim" else memory.model, memory.settings.embeddings
        extraction_cost = embedding_cost = ""
        if dry_run or model or embedder:
            with progress_bars() as progress:
                report = run(dry_run=True, progress=lambda _, done, total: progress("Reading", done, total))
            extraction_cost, embedding_cost = (
                _extraction_cost(report.cost, model),
                _embedding_cost(report.cost, embedder),
            )
        if dry_run:
            costs = "\n".join(filter(None, (extraction_cost, embedding_cost))) or "It would call no paid model."
            print_json(report) if json else typer.echo(f"{_summary(report, 'Would import')}\n{costs}")
            return
        if embedding_cost and not _confirm_cost(embedding_cost, yes=yes):
            raise typer.Abort
        use_model = bool(extraction_cost) and _confirm_cost(extraction_cost, yes=yes)
        with progress_bars() as progress:
            report = run(use_model=use_model, progress=progress)
        print_json(report) if json else typer.echo(_summary(report, "Imported"))
        if use_model or not model:
            _extract(memory, user)
        elif extraction_cost:
            typer.echo("No model has read the messages. They are searchable; --yes extracts their facts.", err=True)


@app.command()
def ingest(
    path: Annotated[Path, typer.Argument(help="A file or folder: text, Markdown, code, PDF, docx, HTML, notebooks.")],
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    space: Space = None,
    name: Annotated[
        str | None, typer.Option(help="What its paths start with. Give it to replace a source from elsewhere.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Drop the passages that cite this path.")] = False,
    json: Json = False,
) -> None:
    """Archive documents as passages that cite their place. Run it again to take in what changed."""
    # The PDF reader logs each flaw that it gets past, and does not say in which file.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    with open_memory() as memory, progress_bars() as progress:
        if remove:
            result = memory.archive.remove(name or str(path), space=space, **scope(user, agent, project))
        else:
            result = memory.archive.ingest(
                path, space=space, name=name, progress=progress, **scope(user, agent, project)
            )
    if json:
        return print_json(result)
    for verb, files in (("Skipped", result.skipped), ("Read in part", result.warnings)):
        for file, why in files.items():
            typer.echo(plain(f"{verb} {file}: {why}."), err=True)
    return typer.echo(
        f"{counted(result.added, 'file')} added, {result.updated:,} updated, {result.unchanged:,} unchanged, "
        f"{result.removed:,} removed, {len(result.skipped):,} skipped."
    )


@app.command()
def export(
    file: Annotated[Path | None, typer.Argument(help="The file to create. Default: standard output.")] = None,
    user: User = LOCAL_USER,
    format: Annotated[
        Literal["jsonl", "markdown"] | None,
        typer.Option(case_sensitive=False, help="Default: markdown for a .md file, else jsonl, which imports back."),
    ] = None,
) -> None:
    """Write out all that is remembered of a user."""
    from factkeep.interchange import export_to

    with open_memory() as memory:
        if file:
            export_to(memory, file, user_id=user, format=format)
            typer.echo(f"Exported to {file}.")
        else:
            export_to(memory, typer.get_text_stream("stdout", encoding="utf-8"), user_id=user, format=format)


def _extraction_cost(cost: "Cost", model: object) -> str:
    if not (model and cost.calls):
        return ""
    return (
        f"Extracting facts from {counted(cost.messages, 'message')} takes about {counted(cost.calls, 'call')} to "
        f"{model}, with {cost.input_tokens:,} input tokens."
    )


def _embedding_cost(cost: "Cost", embedder: str | None) -> str:
    if not (embedder and cost.embedding_tokens):
        return ""
    return f"Embedding sends up to about {cost.embedding_tokens:,} tokens to {embedder}."


def _confirm_cost(cost: str, *, yes: bool) -> bool:
    """Shows the cost and asks whether to go ahead. Without a terminal or --yes, the answer is no."""
    typer.echo(cost, err=True)
    if not (yes or sys.stdin.isatty()):
        typer.echo("Pass --yes to agree.", err=True)
        return False
    return yes or typer.confirm("Go ahead?", err=True)


def _extract(memory: "Memory", user: str) -> None:
    total = memory.status(user_id=user).queued
    pool = ThreadPoolExecutor(1)
    try:
        with progress_bars() as progress:
            flushing = pool.submit(memory.flush, user_id=user)
            while wait([flushing], timeout=1).not_done:
                progress("Extracting", total - memory.status(user_id=user).queued, total)
        flushing.result()
    finally:
        # Closing the memory stops the flush.
        pool.shutdown(wait=False)


def _summary(report: "ImportReport", verb: str) -> str:
    kinds = {"message": report.messages, "passage": report.passages, "fact": report.facts}
    kinds |= {"review item": report.reviews, "note": report.notes, "block": report.blocks, "store item": report.items}
    kinds |= {"history record": report.history}
    new = ", ".join(counted(count, noun) for noun, count in kinds.items() if count) or "nothing new"
    lines = [f"{verb} from {report.format}: {new}."]
    lines += [f"Read {counted(len(report.files), 'file')}: {_places(report.files)}."] * (len(report.files) > 1)
    lines += [f"Imported before, or repeated: {report.known:,}."] if report.known else []
    lines += ["Skipped:"] if report.skipped else []
    for why, skips in sorted(report.skipped.items(), key=lambda entry: -entry[1].count):
        lines.append(f"{skips.count:>9,}  {why} ({_places(skips.examples)})")
    return plain("\n".join([*lines, *(f"Note: {warning}" for warning in report.warnings)]))


def _places(places: Sequence[str]) -> str:
    shown = max(sum(end <= _MAX_PLACES_CHARS for end in accumulate(len(place) + 2 for place in places)), 1)
    return "; ".join(places[:shown]) + f"; and {len(places) - shown:,} more, which --json lists" * (len(places) > shown)
