"""Prints records as tables or JSON. Stored text is never read as markup or as terminal codes."""

import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from textwrap import wrap
from typing import TYPE_CHECKING

import typer

from factkeep.domain.inputs import Progress

if TYPE_CHECKING:
    from factkeep.settings import Settings

_MIN_WRAP_WIDTH = 30
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Replaces control characters, so that stored text cannot send commands to the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def day(when: datetime | None) -> str:
    return when.astimezone().date().isoformat() if when else ""


def data_location(settings: "Settings") -> str:
    return "Postgres" if settings.database_url else str(settings.data_dir)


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
    """Prints a table, or `empty` if it has no rows. Only the last column wraps, and only on a terminal."""
    # Rich's tables are not used: they take 25 ms to import and 0.14 ms a row, which would dominate a long list.
    table = [headers, *([plain(cell) for cell in row] for row in rows)]
    if len(table) == 1:
        return typer.echo(plain(empty))
    widths = [max(len(row[column]) for row in table) + 2 for column in range(len(headers) - 1)]
    room = (
        max(shutil.get_terminal_size().columns - sum(widths), _MIN_WRAP_WIDTH) if sys.stdout.isatty() else sys.maxsize
    )
    lines = []
    for *cells, last in table:
        wrapped = (part for line in last.split("\n") for part in (wrap(line, room) if len(line) > room else [line]))
        lines.append(("".join(map(str.ljust, cells, widths)) + f"\n{' ' * sum(widths)}".join(wrapped)).rstrip())
    return typer.echo("\n".join([typer.style(lines[0], dim=True), *lines[1:]]))
