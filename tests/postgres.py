"""A throwaway Postgres with pgvector on loopback, for tests and benchmarks."""

import asyncio
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Self

import psycopg
from filelock import FileLock

# Root runs the server as another user, who may have no way into the checkout.
_TOOLS = Path("/opt/factkeep-tests" if os.geteuid() == 0 else Path(__file__).parents[1] / ".ci/tools", "postgres")
_NOBODY = 65534
_START_SECONDS = 60


class Postgres:
    """A server that lives for one `with` block. Keywords are server settings, such as `fsync="on"`."""

    def __init__(self, **settings: str) -> None:
        # A test may kill the server but never the machine, so there is nothing for fsync to protect.
        self._settings = {"fsync": "off", "max_connections": "300", **settings}
        self._programs = program("initdb").parent
        self._numbers = itertools.count(1)
        self._process: subprocess.Popen[bytes] | None = None
        self._port = free_port()
        # Postgres refuses to run as root.
        self._account: dict[str, Any] = (
            {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        )

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="factkeep-postgres-"))
        try:
            self._initialise()
            self.start()
            with psycopg.connect(self._url("postgres")) as connection:
                if not connection.execute("SELECT FROM pg_available_extensions WHERE name = 'vector'").rowcount:
                    raise RuntimeError(
                        f"The Postgres in {self._programs} has no pgvector. Unset PG_BIN to use conda-forge's."
                    )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self) -> str:
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def start(self) -> None:
        """Starts the server, always on the same port, and returns once it takes connections."""
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": str(self._port),
            "unix_socket_directories": "",
            **self._settings,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        log = self._folder / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", *options],
                cwd=self._folder,
                stdout=output,
                stderr=output,
                **self._account,
            )
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                psycopg.connect(self._url("postgres")).close()
            except psycopg.OperationalError:
                time.sleep(0.05)
            else:
                return
        raise RuntimeError(f"Postgres did not start:\n{log.read_text()}")

    def stop(self) -> None:
        """Stops the server and cuts off its clients."""
        if self._process:
            self._process.send_signal(signal.SIGINT)
            self._process.wait()
            self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def _initialise(self) -> None:
        if self._account:
            os.chown(self._folder, _NOBODY, _NOBODY)
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        result = subprocess.run(
            [self._programs / "initdb", "-D", "data", *options],
            cwd=self._folder,
            capture_output=True,
            text=True,
            **self._account,
        )
        if result.returncode:
            raise RuntimeError(f"initdb failed:\n{result.stderr}")

    def _url(self, database: str) -> str:
        return f"postgresql://postgres@127.0.0.1:{self._port}/{database}"


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def program(name: str) -> Path:
    """One of Postgres's programs: from PG_BIN, else from conda-forge, installed on first need."""
    if folder := os.environ.get("PG_BIN"):
        return Path(folder, name)
    _TOOLS.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(_TOOLS.with_suffix(".lock")):
        if not (_TOOLS / "bin/initdb").exists():
            subprocess.run([sys.executable, __file__], check=True)
    return (_TOOLS / "bin" / name).resolve()


async def _install() -> None:
    import rattler

    packages = ["postgresql", "pgvector"]
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, _TOOLS, show_progress=False)


if __name__ == "__main__" and not (_TOOLS / "bin/initdb").exists():
    asyncio.run(_install())
