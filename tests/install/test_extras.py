"""An extra that is missing, or too old, is explained in one line, and takes nothing else with it."""

import re
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

# The second of each pair is a module that mcp 1, or an older Starlette, lacks.
NO_MCP = ["mcp", "mcp.server.context"]
NO_SERVER = ["fastapi", "starlette.middleware.body_limit"]


def factkeep_without(module, *arguments):
    script = f"import sys; sys.modules[{module!r}] = None; from factkeep.cli import main; main()"
    return [sys.executable, "-c", script, *arguments]


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        *((module, ["mcp"], "mcp") for module in NO_MCP),
        ("mcp", ["mcp", "--config=cursor"], "mcp"),
        *((module, ["serve", "--port=0"], "server") for module in NO_SERVER),
    ],
)
def test_a_command_names_the_extra_that_it_needs(module, arguments, extra):
    done = subprocess.run(factkeep_without(module, *arguments), input="", capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(rf'Error: .*`pip install "\.\[{extra}\]"`.*\n', done.stderr)


def test_the_server_runs_without_mcp_and_says_how_to_get_it():
    command = factkeep_without("mcp", "serve", "--port=0")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            inspector, _, mcp = (process.stdout.readline() for _ in range(3))
            url, key = re.search(r"(http://\S+)/#key=(\S+)", inspector).groups()
            client, headers = build_opener(ProxyHandler({})), {"Authorization": f"Bearer {key}"}
            with client.open(Request(f"{url}/api/me", headers=headers)) as answer:
                assert answer.status == 200
            with pytest.raises(HTTPError) as refused:
                client.open(Request(f"{url}/mcp", b"{}", headers))
            with refused.value as answer:
                assert (answer.status, b".[mcp]" in answer.read()) == (501, True)
        finally:
            process.terminate()
    assert ".[mcp]" in mcp
