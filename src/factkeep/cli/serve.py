"""`factkeep serve`: the HTTP API, MCP over HTTP and the inspector, in one process."""

import secrets
import signal
import socket
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated

import typer

from factkeep.cli.display import plain
from factkeep.cli.session import open_memory
from factkeep.domain.errors import ConfigurationError
from factkeep.domain.scope import LOCAL_USER

app = typer.Typer()

_NO_MCP = 'MCP        off. It needs mcp 2: run `pip install ".[mcp]"` in your clone of factkeep.'


@app.command()
def serve(
    user: Annotated[
        str | None, typer.Option("--user", "-u", help="Print a link for this user. Default: local, if no keys are set.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[list[str] | None, typer.Option(help="A name that clients reach it by. Repeatable.")] = None,
) -> None:
    """Serve the inspector, the HTTP API and MCP. Each key in FACTKEEP_API_KEYS opens one user's memory."""
    # This comes first, as it explains a missing extra.
    from factkeep.server import create_app  # isort: skip

    import uvicorn

    memory = open_memory(workers=None)
    keys = {key.get_secret_value(): user_id for key, user_id in memory.settings.api_keys.items()}
    # If keys are configured, no temporary key is printed to the log unless --user asks for one.
    if user is None and not keys:
        user = LOCAL_USER
    key = secrets.token_urlsafe(24)
    if user is not None:
        keys[key] = user

    with _listening(host, port) as listener:
        bound, port, *_ = listener.getsockname()
        address = ip_address(bound)
        name = "localhost" if address.is_unspecified else f"[{address}]" if address.version == 6 else str(address)
        served = create_app(memory, keys, hosts=[name, *(allow_host or ())])
        # The access log is off because URLs contain the names of entities and notes.
        server = uvicorn.Server(uvicorn.Config(served, log_level="warning", access_log=False))
        # Uvicorn raises the signal again when it has stopped, which must not skip the closing of the memory.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with memory, suppress(KeyboardInterrupt):
            url = f"http://{name}:{port}"
            typer.echo(f"Inspector  {url}/" + (f"#key={key}" if user else ""))
            typer.echo(f"HTTP API   {url}/api, described at {url}/openapi.json")
            typer.echo(f"MCP        {url}/mcp" if served.state.serves_mcp else _NO_MCP)
            if user:
                typer.echo(f"Key        {key} opens the memory of {plain(user)} until you stop this with Ctrl-C.")
            if not address.is_loopback:
                typer.echo("Other machines can reach this port, and HTTP is not encrypted. Put TLS in front.", err=True)
            server.run([listener])


def _listening(host: str, port: int) -> socket.socket:
    """Binds the port before the link is printed, so that the link works at once and never leads to another program."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigurationError(f"Cannot listen: {error.strerror}. Choose another --port or --host.") from error
