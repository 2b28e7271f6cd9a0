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
    operator: Annotated[bool, typer.Option("--operator", help="Print a link with a service key instead.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[list[str] | None, typer.Option(help="A name that clients reach it by. Repeatable.")] = None,
    open_metrics: Annotated[bool, typer.Option("--open-metrics", help="Serve /metrics with no key.")] = False,
) -> None:
    """Serve the inspector, the HTTP API and MCP, to users' keys and to FACTKEEP_SERVICE_KEY."""
    if operator and user is not None:
        raise typer.BadParameter("Give --user or --operator, and not both.")
    # This comes first, as it explains a missing extra.
    from factkeep.server import create_app  # isort: skip

    import uvicorn

    memory = open_memory(workers=None)
    keys = {key.get_secret_value(): user_id for key, user_id in memory.settings.api_keys.items()}
    service_key = memory.settings.service_key.get_secret_value() if memory.settings.service_key else ""
    # If keys are configured, no temporary key is printed to the log unless an option asks for one.
    if user is None and not (operator or keys or service_key):
        user = LOCAL_USER
    key, opens = secrets.token_urlsafe(24), None
    if operator:
        service_key, opens = f"{service_key} {key}", "every user's memory"
    elif user is not None:
        keys[key], opens = user, f"the memory of {plain(user)}"

    with _listening(host, port) as listener:
        bound, port, *_ = listener.getsockname()
        address = ip_address(bound)
        name = "localhost" if address.is_unspecified else f"[{address}]" if address.version == 6 else str(address)
        hosts = [name, *(allow_host or ())]
        served = create_app(memory, keys, service_key=service_key, hosts=hosts, open_metrics=open_metrics)
        # The access log is off because URLs contain the names of entities and notes.
        server = uvicorn.Server(uvicorn.Config(served, log_level="warning", access_log=False))
        # Uvicorn raises the signal again when it has stopped, which must not skip the closing of the memory.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with memory, suppress(KeyboardInterrupt):
            url = f"http://{name}:{port}"
            typer.echo(f"Inspector  {url}/" + (f"#key={key}" if opens else ""))
            typer.echo(f"HTTP API   {url}/api, described at {url}/openapi.json")
            typer.echo(f"MCP        {url}/mcp" if served.state.serves_mcp else _NO_MCP)
            if opens:
                typer.echo(f"Key        {key} opens {opens} until you stop this with Ctrl-C.")
            if not address.is_loopback:
                typer.echo("Other machines can reach this port, and HTTP is not encrypted. Put TLS in front.", err=True)
            server.run([listener])


def _listening(host: str, port: int) -> socket.socket:
    """Binds the port before the link is printed, so that the link works at once and never leads to another program."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigurationError(f"Cannot listen: {error.strerror}. Choose another --port or --host.") from error
