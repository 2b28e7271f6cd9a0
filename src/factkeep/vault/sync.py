"""One sync of one user's folder, under their lock: the ledger's changes go out, then the folder's come in."""

from collections import defaultdict, deque
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path

from factkeep.domain.errors import ConflictError, NotFoundError, StorageError
from factkeep.domain.progress import Progress
from factkeep.domain.scope import Scope
from factkeep.gate import Gate
from factkeep.gate.cuts import BY_HAND
from factkeep.gate.notes import commit
from factkeep.stores.ledger import Ledger, notes
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import ATTACHMENT
from factkeep.vault import files, outbound
from factkeep.vault.folder import Folder
from factkeep.vault.inbound import Edits
from factkeep.vault.state import FILES, Attachment, Seen, seen_files

# A turn waits for the vectors of this many notes. More are found by keywords until the worker has embedded them.
_EMBEDDED_AT_ONCE = 20


class Sync:
    def __init__(self, ledger: Ledger, gate: Gate, user_id: str, attachment: Attachment) -> None:
        self._ledger = ledger
        self._gate = gate
        self._user_id = user_id
        self._folder = Folder(Path(attachment.folder))
        self.attachment = attachment
        self.problems: dict[str, str] = {}
        with ledger.read(user_id) as reader:
            self._seen = seen_files(reader)
        self._saved = (asdict(attachment), dict(self._seen))

    def write_out(self) -> None:
        self._folder.settle()
        state = self.attachment
        with self._ledger.read(self._user_id) as reader:
            self._take_news(reader)
            steps = outbound.steps(reader, state.unwritten, state.first)
        writer = outbound.Writer(reader, self._folder, self._seen, created=state.created)
        later: defaultdict[str, deque[str | None]] = defaultdict(deque)
        for step in steps:
            later[step.note.path].append(step.after)
        state.unwritten = []
        for step in steps:
            path, source = step.note.path, step.note.moved_from
            later[path].popleft()
            try:
                # A note's changes are made in order or not at all.
                if blocked := self.problems.get(path) or self.problems.get(source or path):
                    raise OSError(0, blocked)
                writer.take(step, later[path])
                state.uncommitted.append((step.note.revision, path))
            except OSError as error:
                self.problems |= dict.fromkeys((path, source or path), str(error.strerror))
                state.unwritten.append((step.note.revision, path))
        self._save()
        self._commit()

    def read_in(self, listing: files.Listing, progress: Progress | None) -> bool:
        """Returns False if the ledger changed meanwhile, and the sync has to be run again."""
        cursor, scope = self.attachment.cursor, Scope(self._user_id)
        edits = Edits(self._folder.root, listing, self._seen, cursor=cursor, skipped=set(self.problems))
        done = written = 0
        try:
            for changes, seen in edits.batches(self._ledger, self._user_id):
                written += len(changes)
                if changes:
                    embed = progress is not None or written <= _EMBEDDED_AT_ONCE
                    commit(self._gate, scope, changes, writer=BY_HAND, reason="Edited by hand", embed=embed)
                for path, file in seen.items():
                    self._seen.pop(path, None)
                    self._seen |= {path: file} if file else {}
                done += len(seen)
                if progress and edits.paths:
                    progress("Reading notes", min(done, len(edits.paths)), len(edits.paths))
        except (ConflictError, NotFoundError):
            return False
        finally:
            self.problems |= edits.problems
            with self._ledger.read(self._user_id) as reader:
                own = takewhile(lambda note: note.writer == BY_HAND, notes.since(reader, cursor))
            self.attachment.cursor = max((note.revision for note in own), default=cursor)
            self._save()
        return True

    def _take_news(self, reader: Reader) -> None:
        state = self.attachment
        news = notes.since(reader, state.cursor)
        # A move is a deletion and an arrival, and one step here.
        moved = {note.previous for note in news if note.moved_from}
        for note in news:
            if note.writer == BY_HAND and not note.deleted:
                # The sync that took this in was killed before it could say so.
                self._seen.setdefault(note.path, Seen())
            elif (
                note.writer != BY_HAND
                and files.is_note(note.path or ".")
                and not (note.deleted and note.previous in moved)
            ):
                state.unwritten.append((note.revision, note.path))
        if marks := [note for note in news if not note.path]:
            purged = self._seen.keys() - notes.current(reader, self._seen).keys() - {note.path for note in news}
            state.unwritten += [(marks[-1].revision, path) for path in sorted(purged) if self._seen[path].ours]
        state.cursor = news[-1].revision if news else state.cursor

    def _commit(self) -> None:
        if self.attachment.uncommitted:
            try:
                with self._ledger.read(self._user_id) as reader:
                    outbound.commit(reader, self.attachment)
                self.attachment.uncommitted = []
            except StorageError as error:
                self.problems[".git"] = str(error)

    def _save(self) -> None:
        attachment, seen = now = (asdict(self.attachment), dict(self._seen))
        if now != self._saved:
            with self._ledger.write(self._user_id, create=False) as ledger:
                if ledger.owner.key:
                    ledger.set_bookmark(ATTACHMENT, attachment)
                    if seen != self._saved[1]:
                        ledger.set_bookmark(FILES, {path: list(file) for path, file in seen.items()})
            self._saved = now
