"""What takes all of a user's notes to work out, kept until one of them changes."""

import os
from contextlib import suppress
from functools import lru_cache

from factkeep.stores.ledger import Ledger, notes
from factkeep.vault.naming import Paths
from factkeep.vault.outline import outline
from factkeep.vault.state import Standing


class Library:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._outlines = lru_cache(maxsize=256)(self._outline)
        self._listings = lru_cache(maxsize=16)(self._listing)

    def outline(self, owner: str, now: Standing, project_id: str | None, max_tokens: int) -> str:
        return self._outlines(owner, (now.owner, now.revision), project_id, max_tokens) if now.revision else ""

    def paths(self, owner: str, now: Standing) -> Paths:
        directories: frozenset[str] = frozenset()
        if now.folder:
            with suppress(OSError):
                directories = frozenset(entry.name for entry in os.scandir(now.folder) if entry.is_dir())
        return self._listings(owner, (now.owner, now.revision), directories)

    def clear(self) -> None:
        self._outlines.cache_clear()
        self._listings.cache_clear()

    def _outline(self, owner: str, _: tuple[int, int], project_id: str | None, max_tokens: int) -> str:
        with self._ledger.read(owner) as reader:
            return outline(notes.listed(reader), project_id, max_tokens)

    def _listing(self, owner: str, _: tuple[int, int], directories: frozenset[str]) -> Paths:
        with self._ledger.read(owner) as reader:
            return Paths({note.path for note in notes.listed(reader)}, directories)
