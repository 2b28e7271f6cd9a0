"""`factkeep consolidate`."""

from collections import Counter
from typing import Annotated

import typer

from factkeep.cli.display import counted, print_json, print_table
from factkeep.cli.session import Json, open_memory
from factkeep.consolidation.report import ARCHIVE_AFTER_DAYS, MAX_TOKENS, Consolidation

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
