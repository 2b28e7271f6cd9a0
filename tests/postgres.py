"""A throwaway Postgres with pgvector on loopback, and PgBouncer in front of it, for tests and benchmarks."""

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
# Both servers refuse to run as root.
_ACCOUNT: dict[str, Any] = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


class Postgres:
    """A server that lives for one `with` block. Keywords are server settings, such as `fsync="on"`."""

    def __init__(self, **settings: str) -> None:
        # A test may kill the server but never the machine, so there is nothing for fsync to protect.
        self._settings = {"fsync": "off", "max_connections": "300", **settings}
        self._programs = program("initdb").parent
        self._numbers = itertools.count(1)
        self._process: subprocess.Popen[bytes] | None = None
        self.port = free_port()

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
            "port": str(self.port),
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
                **_ACCOUNT,
            )
        _wait_until_up(self._process, self._url("postgres"), log)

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
        if _ACCOUNT:
            os.chown(self._folder, _NOBODY, _NOBODY)
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        result = subprocess.run(
            [self._programs / "initdb", "-D", "data", *options],
            cwd=self._folder,
            capture_output=True,
            text=True,
            **_ACCOUNT,
        )
        if result.returncode:
            raise RuntimeError(f"initdb failed:\n{result.stderr}")

    def _url(self, database: str) -> str:
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"


class PgBouncer:
    """A pooler in transaction mode in front of `server`, for one `with` block. Keywords are its settings."""

    def __init__(self, server: Postgres, **settings: str) -> None:
        self._server = server
        self.port = free_port()
        self._settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": str(self.port),
            "unix_socket_dir": "",
            "auth_type": "any",
            "pool_mode": "transaction",
            **settings,
        }

    def __enter__(self) -> Self:
        pgbouncer = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        if not pgbouncer:
            raise RuntimeError("PgBouncer is missing. Install it, as with `apt-get install pgbouncer`.")
        self._folder = Path(tempfile.mkdtemp(prefix="factkeep-pgbouncer-"))
        self._folder.chmod(0o755)
        lines = ["[databases]", f"* = host=127.0.0.1 port={self._server.port} user=postgres", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in self._settings.items()]
        ini, log = self._folder / "pgbouncer.ini", self._folder / "log"
        ini.write_text("\n".join(lines))
        ini.chmod(0o644)
        with log.open("wb") as output:
            self._process = subprocess.Popen([pgbouncer, ini], stdout=output, stderr=output, **_ACCOUNT)
        try:
            _wait_until_up(self._process, f"postgresql://postgres@127.0.0.1:{self.port}/postgres", log)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def url_of(self, database_url: str) -> str:
        """The URL that reaches one of the server's databases through the pooler."""
        return database_url.replace(f":{self._server.port}/", f":{self.port}/")


def _wait_until_up(process: subprocess.Popen[bytes], url: str, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            psycopg.connect(url).close()
        except psycopg.OperationalError:
            time.sleep(0.05)
        else:
            return
    raise RuntimeError(f"The server did not start:\n{log.read_text()}")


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
