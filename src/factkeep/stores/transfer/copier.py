"""Keeps a copy in Postgres in step with SQLite files that are still being written, a part at a time."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from psycopg import Cursor

from factkeep.domain.progress import Progress

Part = TypeVar("Part")


class Copier(ABC, Generic[Part]):
    step: str

    def __init__(self, source: sqlite3.Connection, target: Cursor[Any]) -> None:
        self._source = source
        self._target = target
        self._copied: Mapping[Part, object] = {}

    def refresh(self, progress: Progress) -> None:
        # Fingerprints come first, so that a part that changes while it is copied is copied again.
        present = self._fingerprints()
        for done, (part, fingerprint) in enumerate(present.items(), 1):
            if self._copied.get(part) != fingerprint:
                if part in self._copied:
                    self._delete(part)
                self._copy(part)
            progress(self.step, done, len(present))
        for part in self._copied.keys() - present.keys():
            self._delete(part)
        self._copied = present

    @abstractmethod
    def _fingerprints(self) -> Mapping[Part, object]:
        """For each part of the source, something that changes whenever the part does."""

    @abstractmethod
    def _copy(self, part: Part, /) -> None: ...

    @abstractmethod
    def _delete(self, part: Part, /) -> None: ...
