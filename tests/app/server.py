"""A real `langgraph dev` on loopback, serving a copy of the top-level app."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.postgres import free_port

ROOT = Path(__file__).parents[2]
_START_SECONDS = 120


def copy_app(folder: Path) -> Path:
    for package in ("graph", "nodes", "stores"):
        shutil.copytree(ROOT / package, folder / package)
    shutil.copy(ROOT / "langgraph.json", folder)
    return folder


@contextmanager
def dev_server(app: Path, env: dict[str, str], python: str | Path = sys.executable) -> Iterator[str]:
    """Yields the server's URL, and stops it as Ctrl-C does."""
    port, log = free_port(), app / "server.log"
    url = f"http://127.0.0.1:{port}"
    offline = {"LANGGRAPH_NO_VERSION_CHECK": "true", "LANGGRAPH_CLI_NO_ANALYTICS": "1"}
    command = [python, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload", "--port", str(port)]
    with log.open("ab") as output:
        process = subprocess.Popen(command, cwd=app, env=os.environ | offline | env, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(url):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield url
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        process.kill()
        process.wait()


def _answers(url: str) -> bool:
    try:
        return httpx.get(f"{url}/ok").is_success
    except httpx.TransportError:
        return False
