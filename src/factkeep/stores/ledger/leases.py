"""Locks across processes in Postgres, as rows that expire unless their holder renews them.

Postgres's own locks belong to a session or a transaction. They would tie up a connection while a model answers, and
a pooler, an idle time-out or a restart would release them unnoticed.
"""

import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import Connection

from factkeep.domain.errors import StorageError
from factkeep.domain.forks import after_fork

# A dead process's locks last this long. It is half of what a turn waits for its thread.
LEASE_SECONDS = 30.0
_RENEW_AFTER_SECONDS = 5.0
_RETRY_SECONDS = 0.5

# A lease need not wait for the disk. If a crash of the server loses one, `require` notices.
_NO_SYNC = "set_config('synchronous_commit', 'off', true) IS NOT NULL"
_EXPIRY = "now() + make_interval(secs => %(seconds)s)"
# Returns who holds the lease afterwards, or NULL if another has only just taken it.
_TAKE = f"""
    WITH taken AS (
        INSERT INTO factkeep_leases AS lease SELECT %(name)s, %(holder)s, {_EXPIRY} WHERE {_NO_SYNC}
        ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires = excluded.expires
        WHERE lease.expires < now() RETURNING holder
    )
    SELECT coalesce((SELECT holder FROM taken), (SELECT holder FROM factkeep_leases WHERE name = %(name)s))
"""
_RENEW = f"UPDATE factkeep_leases SET expires = {_EXPIRY} WHERE holder = ANY(%(holders)s) AND {_NO_SYNC}"
_RELEASE = f"DELETE FROM factkeep_leases WHERE name = %(name)s AND holder = %(holder)s AND {_NO_SYNC}"
# Plain SQL has no other way to raise an error. The row lock keeps the lease from being taken before the commit.
_REQUIRE = "SELECT 1 / count(*) FROM (SELECT FROM factkeep_leases WHERE name = %s AND holder = %s FOR SHARE) held"


class Leases:
    """Safe to share between threads. While it holds any lease, a background thread renews them."""

    def __init__(self, read: Callable[[], AbstractContextManager[Connection]]) -> None:
        self._read = read
        self._machine = _machine()
        self._start()
        after_fork(self._start)

    def _start(self) -> None:
        self._held: dict[str, str] = {}
        self._unreleased: dict[tuple[str, str], float] = {}
        """For each name and holder that may still have a row, when that row expires."""
        self._keeper_runs = False
        self._mutex = threading.Lock()

    def try_take(self, name: str) -> Callable[[], None] | None:
        """Takes the lease and returns what releases it, or None at once if it is held, even by this process."""
        if name in self._held:
            return None
        holder = f"{self._machine} {os.getpid()} {secrets.token_hex(8)}"
        try:
            while (found := self._run(_TAKE, name=name, holder=holder, seconds=LEASE_SECONDS)) != holder:
                if not found or not self._is_dead(found):
                    return None
                self._run(_RELEASE, name=name, holder=found)
        except BaseException:
            # The row may have been written, and only the answer lost.
            self._release_later(name, holder)
            raise
        with self._mutex:
            self._held[name] = holder
        self._start_keeper()
        return partial(self._release, name, holder)

    def require(self, name: str, cursor: psycopg.Cursor[Any]) -> None:
        """Fails the cursor's transaction with `DivisionByZero` if this process took the lease and has since lost it."""
        if holder := self._held.get(name):
            cursor.execute(_REQUIRE, [name, holder])

    def _release(self, name: str, holder: str) -> None:
        # A forked child leaves its parent's leases alone.
        if self._held.get(name) != holder:
            return
        try:
            self._run(_RELEASE, name=name, holder=holder)
        except StorageError:
            self._release_later(name, holder)
        finally:
            with self._mutex:
                if self._held.get(name) == holder:
                    del self._held[name]

    def _release_later(self, name: str, holder: str) -> None:
        self._unreleased[name, holder] = time.monotonic() + LEASE_SECONDS
        self._start_keeper()

    def _start_keeper(self) -> None:
        # Python 3.12 starts no thread once the program is exiting.
        with self._mutex, suppress(RuntimeError):
            if not self._keeper_runs:
                threading.Thread(target=self._keep, name="factkeep-leases", daemon=True).start()
                self._keeper_runs = True

    def _keep(self) -> None:
        renewed = time.monotonic()
        while True:
            time.sleep(_RETRY_SECONDS)
            with self._mutex:
                if not (self._held or self._unreleased):
                    self._keeper_runs = False
                    return
                holders = list(self._held.values())
            with suppress(StorageError):
                if holders and time.monotonic() - renewed >= _RENEW_AFTER_SECONDS:
                    self._run(_RENEW, holders=holders, seconds=LEASE_SECONDS)
                    renewed = time.monotonic()
                for (name, holder), expires in self._unreleased.copy().items():
                    if time.monotonic() < expires:
                        self._run(_RELEASE, name=name, holder=holder)
                    del self._unreleased[name, holder]

    def _is_dead(self, holder: str) -> bool:
        """Whether the holder is known to have died. Only its own machine can tell, and others wait for the expiry."""
        machine, process, _ = holder.rsplit(" ", 2)
        if machine and machine == self._machine:
            try:
                os.kill(int(process), 0)
            except OSError as error:
                return isinstance(error, ProcessLookupError)
        return False

    def _run(self, statement: str, **parameters: object) -> str | None:
        with self._read() as connection:
            result = connection.exec_driver_sql(statement, parameters)
            return result.scalar() if result.returns_rows else None


def _machine() -> str:
    """A name that is shared only by processes that see the same process ids. It is empty except on Linux."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()}/{boot}/{Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return ""
