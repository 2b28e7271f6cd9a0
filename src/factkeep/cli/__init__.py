"""The `factkeep` command. Each subcommand calls `Memory` and prints the result.

Slow imports are inside the subcommands, so that `--help` is fast.
"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from factkeep.cli import chat, data, facts, interchange, mcp, new, operator, serve, session, vault
from factkeep.domain.errors import FactkeepError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (chat, new, facts, interchange, vault, mcp, serve, data, operator):
    app.add_typer(module.app)


@app.callback()
def options(
    data_dir: Annotated[Path | None, typer.Option(help="The data folder. Default: .factkeep in the project.")] = None,
) -> None:
    """Long-term memory for LangGraph agents. Settings come from FACTKEEP_* variables and .env."""
    session.data_dir = data_dir


def main() -> None:
    logging.basicConfig(format="%(message)s")
    try:
        app()
    except FactkeepError as error:
        typer.echo(f"Error: {error}", err=True)
        raise SystemExit(1) from None
