"""Turn locks in Postgres. All of a process's share one connection, however many turns are under way."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg

from factkeep.stores.checkpointers.turn_locks import Release, lock_key

_TAKE = "SELECT pg_try_advisory_lock(%s)"


class AdvisoryLocks:
    def __init__(self, connect: Callable[[], psycopg.Connection[Any]]) -> None:
        self._connect = connect
        self._connection = connect()
        self._held: set[int] = set()
        self._mutex = threading.Lock()

    def take(self, thread_id: str) -> Release | None:
        """Takes the thread's lock if it is free."""
        key = lock_key(thread_id)
        with self._mutex:
            if key in self._held:
                return None
            try:
                answer = self._connection.execute(_TAKE, [key])
            except psycopg.Error:
                # The server has restarted, or has closed a connection that was idle.
                self._connection.close()
                self._connection = self._connect()
                answer = self._connection.execute(_TAKE, [key])
            if answer.fetchone() == (True,):
                self._held.add(key)
            self._settle()
            return (lambda: self._release(key)) if key in self._held else None

    def close(self) -> None:
        self._connection.close()

    def _release(self, key: int) -> None:
        # A connection that has failed holds no locks.
        with self._mutex, suppress(psycopg.Error):
            self._held.discard(key)
            self._connection.execute("SELECT pg_advisory_unlock(%s)", [key])
            self._settle()

    def _settle(self) -> None:
        """While a lock is held the transaction stays open, so that a pooler keeps us on one server session."""
        if not self._held:
            self._connection.commit()
