"""`factkeep new`: writes a project of the user's own, from the files in `project/`."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from factkeep.cli.display import plain
from factkeep.domain.errors import InvalidInputError

app = typer.Typer()

_FILES = Path(__file__).with_name("project")


@app.command()
def new(folder: Annotated[Path, typer.Argument(help="Where to write it. No file there is overwritten.")]) -> None:
    """Write an agent with memory as a project of your own, ready for `langgraph dev`."""
    name = "-".join(re.findall(r"[a-z0-9]+", folder.resolve().name.lower()))
    # A package cannot depend on another of the same name.
    values = {"name": name if name not in ("", "factkeep") else "my-agent", "source": _source()}
    files = {
        folder / template.relative_to(_FILES).with_suffix(""): Template(template.read_text("utf-8")).substitute(values)
        for template in sorted(_FILES.rglob("*.template"))
    }
    try:
        if taken := [str(path) for path in files if path.exists()]:
            raise InvalidInputError(
                f"Nothing was written, since {', '.join(taken)} would be overwritten. Choose another folder."
            )
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
    except OSError as error:
        raise InvalidInputError(f"Cannot write {error.filename}: {error.strerror}.") from error
    typer.echo(plain(f"Wrote a project in {folder}. There, run:"))
    typer.echo('\n  pip install -e ".[dev]"\n  pytest\n  langgraph dev\n\nIts README.md says what to change.')


def _source() -> str:
    """The end of a requirement for this very factkeep. By its name alone, an index could give a stranger's package."""
    installed = distribution("factkeep")
    if not (origin := json.loads(installed.read_text("direct_url.json") or "{}")):
        return f"=={installed.version}"
    if vcs := origin.get("vcs_info"):
        return f" @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f" @ {origin['url']}"
