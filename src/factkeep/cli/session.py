"""The options that the commands share, and the `Memory` that they open."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

import typer

if TYPE_CHECKING:
    from factkeep.memory import Memory
    from factkeep.settings import Settings

User = Annotated[str, typer.Option("--user", "-u", help="Whose memory.")]
Agent = Annotated[str | None, typer.Option("--agent", help="One agent's memories, with the general ones.")]
Project = Annotated[str | None, typer.Option("--project", help="One project's memories, with the general ones.")]
Date = Annotated[str | None, typer.Option(metavar="DATE", help="An ISO date or time, such as 2025-03-01.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

data_dir: Path | None = None
"""Set by the global --data-dir."""


class ScopeArguments(TypedDict):
    user_id: str
    agent_id: str | None
    project_id: str | None


def scope(user: str, agent: str | None, project: str | None) -> ScopeArguments:
    return {"user_id": user, "agent_id": agent, "project_id": project}


def open_memory(**settings: Any) -> "Memory":
    """Opens a `Memory` with no workers by default, so that a quick command does not pay for queued extraction."""
    from factkeep.memory import Memory

    load_settings()
    return Memory(**{"data_dir": data_dir, "workers": 0, **settings})


def load_settings() -> "Settings":
    """Loads the settings. Like `langgraph dev`, it also puts the rest of `.env` in the environment, for API keys."""
    from factkeep.settings import Settings

    settings = Settings.load(data_dir=data_dir)
    for name, value in dotenv().items():
        if not name.upper().startswith("FACTKEEP_"):
            os.environ.setdefault(name, value)
    # The local chat model's runtime logs every step otherwise.
    os.environ.setdefault("RUST_LOG", "error")
    return settings


def dotenv() -> dict[str, str]:
    from factkeep.settings import env_files, read_env

    return read_env(*env_files())
