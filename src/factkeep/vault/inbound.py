"""From the folder to the ledger: which notes were written, renamed or deleted by hand."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from factkeep.domain.errors import ConflictError
from factkeep.domain.inputs import storable
from factkeep.domain.notes import Delete, Move, Note, NoteChange, Write
from factkeep.gate import cuts
from factkeep.stores.ledger import Ledger, notes
from factkeep.vault import files
from factkeep.vault.state import Seen

_BATCH = 100
_NEW = Seen()


class Batch(NamedTuple):
    changes: list[NoteChange]
    seen: dict[str, Seen | None]
    """What to remember of each file once the changes are made; None for one that is gone."""


class Edits:
    """One pass over the files that may have changed. It raises `ConflictError` if the ledger gets ahead of it."""

    def __init__(
        self, root: Path, listing: files.Listing, seen: dict[str, Seen], *, cursor: int, skipped: Collection[str]
    ) -> None:
        self._root = root
        self._stamps = listing.stamps
        self._seen = seen
        self._cursor = cursor
        changed = (path for path, stamp in listing.stamps.items() if not stamp or seen.get(path, _NEW).stamp != stamp)
        # Oldest first, so that revisions tell which note was worked on last.
        self.paths = sorted((path for path in changed if path not in skipped), key=listing.age_order)
        gone = (path for path in seen.keys() - listing.stamps.keys() if path not in skipped)
        self._gone = {path for path in gone if not listing.hides(path)}
        self._gone_by_digest = {seen[path].digest: path for path in sorted(self._gone)}
        self.problems = dict(listing.closed)

    def batches(self, ledger: Ledger, owner: str) -> Iterator[Batch]:
        waiting = iter(self.paths)
        while some := list(islice(waiting, _BATCH)):
            yield self._written(ledger, owner, [files.read(self._root, path) for path in some])
        if self._gone:
            with ledger.read(owner) as reader:
                current = notes.current(reader, self._gone)
            deletions: list[NoteChange] = [Delete(path, self._revision(note)) for path, note in current.items()]
            yield Batch(deletions, dict.fromkeys(self._gone))

    def _written(self, ledger: Ledger, owner: str, found: Sequence[files.File]) -> Batch:
        batch = Batch([], {})
        self.problems |= {file.path: file.problem for file in found if file.problem}
        digests = {file: files.digest(file.text) for file in found if not file.problem}
        sources = {file.path: self._renamed(file.path, digest) for file, digest in digests.items()}
        with ledger.read(owner) as reader:
            current = notes.current(reader, [*sources, *filter(None, sources.values())])
        for (path, text, _), digest in digests.items():
            source, note = sources[path], current.get(path)
            old = self._seen.get(source or path, _NEW)
            batch.seen[path] = old._replace(stamp=self._stamps[path], digest=digest)
            if source and not note:
                self._gone.discard(source)
                batch.seen[source] = None
                batch.changes.extend([Move(source, path, self._revision(current[source]))] if source in current else [])
            elif source or digest != old.digest:
                kept = storable(cuts.without(reader, text, old.forgotten), path)
                if not note or files.decoded(note.text.encode()) != kept:
                    batch.changes.append(Write(path, kept, self._revision(note), mirrored=True))
                    forgotten = old.forgotten if len(kept) < len(text) else ()
                    batch.seen[path] = Seen(self._stamps[path], digest, ours=False, forgotten=forgotten)
        return batch

    def _renamed(self, path: str, digest: str) -> str | None:
        return None if path in self._seen else self._gone_by_digest.pop(digest, None)

    def _revision(self, note: Note | None) -> int:
        if note and note.revision > self._cursor and note.writer != cuts.BY_HAND:
            raise ConflictError(f"The note {note.path!r} has a change that the folder has yet to get.")
        return note.revision if note else 0
