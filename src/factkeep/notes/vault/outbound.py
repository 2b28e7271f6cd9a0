"""Writes the ledger's revisions to the folder, and commits them to git.

Every step is safe to repeat, so after a crash the next sync simply runs it again.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from factkeep.domain.errors import StorageError
from factkeep.domain.notes import Note
from factkeep.language.secrets import masked
from factkeep.notes.redact import BY_HAND, FORGET, Redaction, redaction_of, without_lines
from factkeep.notes.vault.files import decoded, encoded, is_note
from factkeep.notes.vault.merging import replay
from factkeep.notes.vault.state import SyncState, TrackedFile
from factkeep.stores.ledger import notes
from factkeep.stores.ledger.reader import Reader

_MAX_ATTEMPTS = 20


class _Step(NamedTuple):
    """One revision, as a change to a file."""

    note: Note
    before: str | None
    after: str | None
    redaction: Redaction | None


def write_to_folder(state: SyncState) -> None:
    """Writes the new revisions to the folder and then commits them. Any that fail stay pending for the next sync."""
    state.folder.finish_swaps()
    with state.ledger.read(state.owner) as reader:
        _queue_new_revisions(state, reader)
        _write_pending(state, reader)
    state.save()
    if state.attachment.uncommitted:
        try:
            _commit(state)
        except StorageError as error:
            state.problems[".git"] = str(error)


def _queue_new_revisions(state: SyncState, reader: Reader) -> None:
    """Adds the revisions past the cursor to `unwritten`, and advances the cursor."""
    attachment, tracked = state.attachment, state.tracked
    new_revisions = notes.since(reader, attachment.cursor)
    # The ledger stores a move as a deletion and a new note, but the file is moved in one step.
    moved = {note.previous for note in new_revisions if note.moved_from}
    for note in new_revisions:
        if note.writer == BY_HAND:
            if not note.deleted:
                # The sync that read this file crashed before it could save its state.
                tracked.setdefault(note.path, TrackedFile())
        elif note.path and is_note(note.path) and not (note.deleted and note.previous in moved):
            attachment.unwritten.append((note.revision, note.path))
        attachment.cursor = note.revision
    if purges := [note for note in new_revisions if not note.path]:
        purged = tracked.keys() - notes.current(reader, tracked).keys() - {note.path for note in new_revisions}
        attachment.unwritten += [(purges[-1].revision, path) for path in sorted(purged) if tracked[path].ours]


def _load_steps(reader: Reader, pending: Sequence[tuple[int, str]], first: int) -> list[_Step]:
    found = notes.at(reader, [revision for revision, _ in pending])
    earlier = notes.at(reader, [note.previous for note in found.values() if note.revision > first])
    steps = []
    for revision, path in pending:
        if note := found.get(revision):
            old = earlier.get(note.previous)
            before, after = (None if not n or n.deleted else decoded(n.text.encode()) for n in (old, note))
            if before and after and (masked_before := masked(before)) != before and masked(after) == after:
                # Text written through factkeep has its secrets masked, but a secret that the user keeps in their own
                # file must stay there.
                after = replay(masked_before, after, before).text
            redaction = redaction_of(reader, revision) if note.writer == FORGET and old else None
            source = note.moved_from if old else None
            verb = f"Move {source} to" if source else "Delete" if after is None else "Add" if before is None else "Edit"
            placed = replace(note, path=path, moved_from=source, reason=note.reason or f"{verb} {path}")
            steps.append(_Step(placed, before, after, redaction))
    return steps


def _write_pending(state: SyncState, reader: Reader) -> None:
    attachment, problems = state.attachment, state.problems
    steps, attachment.unwritten = _load_steps(reader, attachment.unwritten, attachment.first), []
    later: defaultdict[str, deque[str | None]] = defaultdict(deque)
    for step in steps:
        later[step.note.path].append(step.after)
    for step in steps:
        path, source = step.note.path, step.note.moved_from
        later[path].popleft()
        try:
            # A note's changes must be written in order, so one failure blocks the later ones.
            if blocked := problems.get(path) or problems.get(source or path):
                raise OSError(0, blocked)
            if not (source and _move(state, source, path)):
                _apply_step(state, reader, step, later[path])
            if attachment.commits is not False:
                attachment.uncommitted.append((step.note.revision, path))
        except OSError as error:
            problems |= dict.fromkeys((path, source or path), str(error.strerror))
            attachment.unwritten.append((step.note.revision, path))


def _move(state: SyncState, source: str, path: str) -> bool:
    """Moves the file itself, which keeps its bytes and any edits by hand. Returns False if there is no file."""
    folder = state.folder
    try:
        folder.move(source, path)
    except FileNotFoundError:
        if folder.read(path) is None:
            return False
    except FileExistsError:
        if (data := folder.read(source)) is not None:
            folder.save_conflict_copy(path, data)
            folder.compare_and_swap(source, data, None)
    state.tracked[path] = state.tracked.pop(source, TrackedFile())._replace(stamp="", digest="")
    folder.remove_empty_folders(source)
    return True


def _apply_step(state: SyncState, reader: Reader, step: _Step, later: Sequence[str | None]) -> None:
    """Applies one revision to its file.

    `later` has the texts of the note's later revisions. A sync that crashed may already have written one of them.
    """
    path = step.note.path
    for _ in range(_MAX_ATTEMPTS):
        data = state.folder.read(path)
        try:
            old = None if data is None else decoded(data)
        except UnicodeDecodeError:
            raise OSError(0, "it is not UTF-8; save it as that") from None
        new = old if old is not None and old in later else _merged_text(state, reader, step, old)
        if new == old or state.folder.compare_and_swap(path, data, None if new is None else encoded(new, data or b"")):
            break
    else:
        raise OSError(0, "another program keeps writing it")

    if new is None:
        state.tracked.pop(path, None)
        state.folder.remove_empty_folders(path)
    # A file whose note was purged stays out of the ledger until it is edited.
    elif step.before is not None or step.after is not None:
        tracked = state.tracked.get(path, TrackedFile(ours=old is None))
        state.tracked[path] = TrackedFile(
            ours=tracked.ours, forgotten=(*tracked.forgotten, *(step.redaction.theirs if step.redaction else ()))
        )


def _merged_text(state: SyncState, reader: Reader, step: _Step, text: str | None) -> str | None:
    """What the file should hold. On a conflict the user's text stays, and ours is saved as a conflict copy."""
    if step.redaction:
        forgotten = step.redaction.ours + step.redaction.theirs if state.attachment.created else step.redaction.ours
        return text and without_lines(reader, text, forgotten)
    if step.after is None:
        ours = state.tracked.get(step.note.path, TrackedFile()).ours
        return None if text == step.before or (step.before is None and ours) else text
    if not text or text == step.after:
        return step.after
    merged, clean = replay(step.before or "", step.after, text)
    if clean and step.before is not None:
        return merged
    state.folder.save_conflict_copy(step.note.path, step.after.encode())
    return text


def _commit(state: SyncState) -> None:
    from factkeep.notes.vault.git import FileChange, Repository

    with state.ledger.read(state.owner) as reader:
        steps = _load_steps(reader, state.attachment.uncommitted, state.attachment.first)
    changes = [FileChange(step.note, reader.owner.id_of(step.note.revision), _git_edit(reader, step)) for step in steps]
    if repository := Repository.of(state.folder.root):
        with closing(repository):
            if state.attachment.commits or not repository.is_around_folder:
                repository.commit(changes)
    state.attachment.uncommitted = []


def _git_edit(reader: Reader, step: _Step) -> Callable[[str], str] | None:
    before, after, redaction = step.before or "", step.after, step.redaction
    if redaction:
        return lambda text: without_lines(reader, text, redaction.ours)
    return None if after is None or step.note.moved_from else lambda text: replay(before, after, text).text
