"""`factkeep mcp`: the memory tools for an MCP client that starts this command."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from factkeep.cli.session import Agent, Project, User, dotenv, open_memory, scope
from factkeep.domain.errors import ConfigurationError
from factkeep.domain.scope import LOCAL_USER, Scope

app = typer.Typer()

Client = Literal["claude-desktop", "claude-code", "cursor", "vscode", "codex"]

# Without these the server would start, and keep the memories elsewhere or unencrypted.
_STORAGE_VARIABLES = ("FACTKEEP_DATABASE_URL", "FACTKEEP_CHROMA_URL", "FACTKEEP_ENCRYPTION_KEY", "FACTKEEP_EMBEDDINGS")


@app.command()
def mcp(
    user: User = LOCAL_USER,
    agent: Agent = None,
    project: Project = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Offer no tool that writes.")] = False,
    trust_client: Annotated[
        bool, typer.Option("--trust-client", help="Leave it to the client to ask the user before a change.")
    ] = False,
    root: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Start in this folder, and so use its .env.")
    ] = None,
    config: Annotated[
        Client | None, typer.Option(case_sensitive=False, help="Print this client's set-up, and exit.")
    ] = None,
) -> None:
    """Serve a user's memory to an MCP client over standard input and output."""
    # Also for --config: a missing extra is better explained here than in a client's log.
    from factkeep.mcp import build_server, serve_stdio
    from factkeep.settings import project_root

    Scope(user, agent, project)
    if root:
        os.chdir(root)
    memory = open_memory()
    if config:
        named = {"root": project_root(), "user": user, "agent": agent, "project": project}
        options = [f"--{name}={value}" for name, value in named.items() if value]
        options += ["--read-only"] * read_only + ["--trust-client"] * trust_client
        return typer.echo(_client_config(config, [f"--data-dir={memory.settings.data_dir}", "mcp", *options]))

    import anyio

    with memory:
        server = build_server(memory, read_only=read_only, trust_client=trust_client, **scope(user, agent, project))
        return anyio.run(serve_stdio, server)


def _client_config(client: Client, arguments: list[str]) -> str:
    """The client's configuration. A client starts servers in any folder and without the shell's variables.

    So every path in it is absolute, and the storage settings have to be in `.env`.
    """
    if lost := [name for name in _STORAGE_VARIABLES if os.environ.get(name) and os.environ[name] != dotenv().get(name)]:
        raise ConfigurationError(f"A client will not pass on {' or '.join(lost)}. Put it in the project's .env first.")
    args = ["-m", "factkeep.cli", *arguments]
    if client == "codex":
        values = (json.dumps(value, ensure_ascii=False) for value in (sys.executable, args))
        return "[mcp_servers.factkeep]\ncommand = {}\nargs = {}".format(*values)
    server = {"factkeep": {"type": "stdio", "command": sys.executable, "args": args}}
    return json.dumps({"servers" if client == "vscode" else "mcpServers": server}, indent=2, ensure_ascii=False)
