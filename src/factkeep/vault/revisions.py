"""What one revision in a note's history changed, and the change that undoes it. With no number, it is the last."""

import difflib
from collections.abc import Sequence

from factkeep.domain.errors import ConflictError, InvalidInputError
from factkeep.domain.notes import Delete, Move, Note, NoteChange, Write
from factkeep.vault.merging import replay


def diff(history: Sequence[Note], revision: int | None) -> str:
    old, new = _step(history, revision)
    before, after = ((note.text if note else "").splitlines() for note in (old, new))
    names = (old.path if old else "/dev/null", "/dev/null" if new.deleted else new.path)
    found = list(difflib.unified_diff(before, after, *names, lineterm=""))
    return "\n".join(found or [f"--- {names[0]}", f"+++ {names[1]}"])


def undoing(history: Sequence[Note], revision: int | None) -> NoteChange:
    (old, undone), last = _step(history, revision), history[-1]
    if undone.moved_from:
        return Move(last.path, undone.moved_from)
    text, clean = replay(undone.text, old.text if old else "", last.text)
    if not clean:
        raise ConflictError(f"A later change to {last.path!r} touches the same lines. Revert that one first.")
    if not old and not text:
        return Delete(last.path, last.revision)
    return Write(last.path, text, 0 if last.deleted else last.revision, mirrored=True)


def _step(history: Sequence[Note], revision: int | None) -> tuple[Note | None, Note]:
    """The revision before it, and itself."""
    by_number = {note.revision: note for note in history}
    if not (note := by_number.get(history[-1].revision if revision is None else revision)):
        raise InvalidInputError(f"{history[-1].path!r} has no revision {revision!r:.20}. See its history.")
    return by_number.get(note.previous), note
