"""From the folder to the ledger: which notes were written, renamed or deleted by hand."""

from collections.abc import Sequence
from itertools import takewhile

from factkeep.domain.errors import ConflictError, NotFoundError
from factkeep.domain.inputs import storable
from factkeep.domain.notes import Delete, Move, Note, NoteChange, Write
from factkeep.domain.progress import Progress
from factkeep.domain.scope import Scope
from factkeep.gate import Gate, cuts
from factkeep.gate.notes import commit
from factkeep.stores.ledger import notes
from factkeep.vault import files
from factkeep.vault.state import Seen, State

_BATCH = 100
# A turn waits for the vectors of this many notes. More are found by keywords until the worker has embedded them.
_EMBEDDED_AT_ONCE = 20
_NEW = Seen()


def read_in(state: State, gate: Gate, listing: files.Listing, progress: Progress | None) -> bool:
    """Returns False if the ledger changed meanwhile, and the sync has to be run again."""
    # A file that is owed a change is not read, or its old text would undo that change.
    owed = set(state.problems)
    state.problems |= listing.closed
    changed = (path for path, stamp in listing.stamps.items() if not stamp or state.seen.get(path, _NEW).stamp != stamp)
    # Oldest first, so that revisions tell which note was worked on last.
    paths = sorted(set(changed) - owed, key=listing.age_order)
    gone = sorted(path for path in state.seen.keys() - listing.stamps.keys() - owed if not listing.hides(path))
    gone_by_digest = {state.seen[path].digest: path for path in gone}
    taken = 0

    def take(changes: Sequence[NoteChange], seen: dict[str, Seen | None]) -> None:
        nonlocal taken
        taken += len(changes)
        if changes:
            embed = progress is not None or taken <= _EMBEDDED_AT_ONCE
            commit(gate, Scope(state.owner), changes, writer=cuts.BY_HAND, reason="Edited by hand", embed=embed)
        for path, file in seen.items():
            if file:
                state.seen[path] = file
            else:
                del state.seen[path]

    try:
        for start in range(0, len(paths), _BATCH):
            take(*_edits(state, {path: listing.stamps[path] for path in paths[start : start + _BATCH]}, gone_by_digest))
            if progress:
                progress("Reading notes", min(start + _BATCH, len(paths)), len(paths))
        deleted = [path for path in gone if path in state.seen]
        with state.ledger.read(state.owner) as reader:
            current = notes.current(reader, deleted)
        take([Delete(path, _revision(state, note)) for path, note in current.items()], dict.fromkeys(deleted))
    except (ConflictError, NotFoundError):
        return False
    finally:
        _pass_own_revisions(state)
        state.save()
    return True


def _edits(
    state: State, stamps: dict[str, str], gone_by_digest: dict[str, str]
) -> tuple[list[NoteChange], dict[str, Seen | None]]:
    """The changes that these files call for, and what to remember of each once they are made (None: it is gone)."""
    found = [files.read(state.folder.root, path) for path in stamps]
    state.problems |= {file.path: file.problem for file in found if file.problem}
    digests = {file: files.digest(file.text) for file in found if not file.problem}
    # A new file with the text of one that has gone was renamed.
    sources = {f.path: gone_by_digest.pop(digest, "") for f, digest in digests.items() if f.path not in state.seen}
    with state.ledger.read(state.owner) as reader:
        current = notes.current(reader, [*stamps, *filter(None, sources.values())])
    changes: list[NoteChange] = []
    seen: dict[str, Seen | None] = {}
    for (path, text, _), digest in digests.items():
        source, note = sources.get(path), current.get(path)
        old = state.seen.get(source or path, _NEW)
        seen[path] = old._replace(stamp=stamps[path], digest=digest)
        if source and not note:
            seen[source] = None
            if source in current:
                changes.append(Move(source, path, _revision(state, current[source])))
        elif source or digest != old.digest:
            kept = storable(cuts.without(reader, text, old.forgotten), path)
            if not note or files.decoded(note.text.encode()) != kept:
                changes.append(Write(path, kept, _revision(state, note), mirrored=True))
                seen[path] = Seen(stamps[path], digest, forgotten=old.forgotten if len(kept) < len(text) else ())
    return changes, seen


def _revision(state: State, note: Note | None) -> int:
    if note and note.revision > state.attachment.cursor and note.writer != cuts.BY_HAND:
        raise ConflictError(f"The note {note.path!r} has a change that the folder has yet to get.")
    return note.revision if note else 0


def _pass_own_revisions(state: State) -> None:
    """What came from the folder need not go back to it."""
    with state.ledger.read(state.owner) as reader:
        news = notes.since(reader, state.attachment.cursor)
    for note in takewhile(lambda note: note.writer == cuts.BY_HAND, news):
        state.attachment.cursor = note.revision
