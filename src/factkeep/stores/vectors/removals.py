"""How long an index folder has held a removed vector. It is the age of a file, which outlives any process."""

import time
from contextlib import suppress
from pathlib import Path

OVERDUE_SECONDS = 24 * 3600


class Removals:
    def __init__(self, folder: Path) -> None:
        self._first = folder / "removed"

    def note(self) -> None:
        # An index on a server has no folder, and is its operator's to purge.
        with suppress(OSError):
            self._first.touch(exist_ok=False)

    def clear(self) -> None:
        self._first.unlink(missing_ok=True)

    def are_overdue(self) -> bool:
        with suppress(OSError):
            return time.time() - self._first.stat().st_mtime >= OVERDUE_SECONDS
        return False
