"""Prints records as tables or JSON. Stored text is never read as markup or as terminal codes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import typer

from factkeep.domain.progress import Progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def day(when: datetime | None) -> str:
    return when.astimezone().date().isoformat() if when else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_json(records: object) -> None:
    from pydantic_core import to_json

    from factkeep.domain.results import plain_data

    typer.echo(to_json(plain_data(records), indent=2).decode())


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each step, on standard error."""
    from rich.console import Console
    from rich.progress import Progress as Bars
    from rich.progress import TaskID

    tasks: dict[str, TaskID] = {}
    with Bars(console=Console(stderr=True)) as bars:

        def report(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step)
            bars.update(tasks[step], completed=done, total=total)

        yield report


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, empty: str) -> None:
    """The last column wraps; the others, such as ids, stay whole."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        table.add_column(header, no_wrap=header != headers[-1], overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        # A pipe gets one record a line, for grep.
        console.width = 1000
    with console.capture() as captured:
        console.print(table if table.row_count else Text(empty))
    typer.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
