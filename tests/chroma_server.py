"""A throwaway Chroma server on loopback."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Self

import httpx

from tests.postgres import free_port

_START_SECONDS = 60


class ChromaProcess:
    """A server that keeps its data in `folder` and lives for one `with` block."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts the server, always on the same port, and returns once it answers."""
        program = Path(sys.executable).with_name("chroma")
        command = [program, "run", "--path", self.folder, "--host", "127.0.0.1", "--port", str(self._port)]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                httpx.get(f"{self.url}/api/v2/heartbeat").raise_for_status()
            except httpx.TransportError:
                time.sleep(0.05)
            else:
                return
        self.stop()
        raise RuntimeError("The Chroma server did not start.")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
