"""From the ledger to the folder and to git. Each step can be taken twice, so a kill needs no journal."""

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
from factkeep.notes.vault.state import Seen, State
from factkeep.stores.ledger import notes
from factkeep.stores.ledger.reader import Reader

_TRIES = 20


class _Step(NamedTuple):
    """One revision, as a change to a file."""

    note: Note
    before: str | None
    after: str | None
    cut: Redaction | None


def write_out(state: State) -> None:
    """Gives the folder, and then git, the revisions that they lack. What they cannot take now stays owed."""
    state.folder.settle()
    with state.ledger.read(state.owner) as reader:
        _list_news(state, reader)
        _write(state, reader)
    state.save()
    if state.attachment.uncommitted:
        try:
            _commit(state)
        except StorageError as error:
            state.problems[".git"] = str(error)


def _list_news(state: State, reader: Reader) -> None:
    attachment, seen = state.attachment, state.seen
    news = notes.since(reader, attachment.cursor)
    # A move is a deletion and an arrival, and one step here.
    moved = {note.previous for note in news if note.moved_from}
    for note in news:
        if note.writer == BY_HAND:
            if not note.deleted:
                # The sync that took this in was killed before it could say so.
                seen.setdefault(note.path, Seen())
        elif note.path and is_note(note.path) and not (note.deleted and note.previous in moved):
            attachment.unwritten.append((note.revision, note.path))
        attachment.cursor = note.revision
    if purges := [note for note in news if not note.path]:
        purged = seen.keys() - notes.current(reader, seen).keys() - {note.path for note in news}
        attachment.unwritten += [(purges[-1].revision, path) for path in sorted(purged) if seen[path].ours]


def _steps(reader: Reader, owed: Sequence[tuple[int, str]], first: int) -> list[_Step]:
    found = notes.at(reader, [revision for revision, _ in owed])
    earlier = notes.at(reader, [note.previous for note in found.values() if note.revision > first])
    made = []
    for revision, path in owed:
        if note := found.get(revision):
            old = earlier.get(note.previous)
            before, after = (None if not n or n.deleted else decoded(n.text.encode()) for n in (old, note))
            if before and after and (hidden := masked(before)) != before and masked(after) == after:
                # The gate masks all that it is given, but a secret that the user keeps in their own file stays there.
                after = replay(hidden, after, before).text
            cut = redaction_of(reader, revision) if note.writer == FORGET and old else None
            source = note.moved_from if old else None
            verb = f"Move {source} to" if source else "Delete" if after is None else "Add" if before is None else "Edit"
            placed = replace(note, path=path, moved_from=source, reason=note.reason or f"{verb} {path}")
            made.append(_Step(placed, before, after, cut))
    return made


def _write(state: State, reader: Reader) -> None:
    attachment, problems = state.attachment, state.problems
    steps, attachment.unwritten = _steps(reader, attachment.unwritten, attachment.first), []
    later: defaultdict[str, deque[str | None]] = defaultdict(deque)
    for step in steps:
        later[step.note.path].append(step.after)
    for step in steps:
        path, source = step.note.path, step.note.moved_from
        later[path].popleft()
        try:
            # A note's changes are made in order or not at all.
            if blocked := problems.get(path) or problems.get(source or path):
                raise OSError(0, blocked)
            if not (source and _move(state, source, path)):
                _change(state, reader, step, later[path])
            attachment.uncommitted.append((step.note.revision, path))
        except OSError as error:
            problems |= dict.fromkeys((path, source or path), str(error.strerror))
            attachment.unwritten.append((step.note.revision, path))


def _move(state: State, source: str, path: str) -> bool:
    """Moving the file itself keeps its bytes, and any edit by hand. False if there is none to move."""
    folder = state.folder
    try:
        folder.move(source, path)
    except FileNotFoundError:
        if folder.read(path) is None:
            return False
    except FileExistsError:
        if (data := folder.read(source)) is not None:
            folder.keep_beside(path, data)
            folder.swap(source, data, None)
    state.seen[path] = state.seen.pop(source, Seen())._replace(stamp="", digest="")
    folder.prune(source)
    return True


def _change(state: State, reader: Reader, step: _Step, later: Sequence[str | None]) -> None:
    """`later` is the texts that later steps give the note, which a sync that was killed may have reached."""
    path = step.note.path
    for _ in range(_TRIES):
        data = state.folder.read(path)
        try:
            old = None if data is None else decoded(data)
        except UnicodeDecodeError:
            raise OSError(0, "it is not UTF-8; save it as that") from None
        new = old if old is not None and old in later else _outcome(state, reader, step, old)
        if new == old or state.folder.swap(path, data, None if new is None else encoded(new, data or b"")):
            break
    else:
        raise OSError(0, "another program keeps writing it")

    if new is None:
        state.seen.pop(path, None)
        state.folder.prune(path)
    # A file whose note was purged stays out of the ledger until it is edited.
    elif step.before is not None or step.after is not None:
        seen = state.seen.get(path, Seen(ours=old is None))
        state.seen[path] = Seen(ours=seen.ours, forgotten=(*seen.forgotten, *(step.cut.theirs if step.cut else ())))


def _outcome(state: State, reader: Reader, step: _Step, text: str | None) -> str | None:
    """What the file should hold. Where both sides changed the same lines, the user's stay in place."""
    if step.cut:
        doomed = step.cut.ours + step.cut.theirs if state.attachment.created else step.cut.ours
        return text and without_lines(reader, text, doomed)
    if step.after is None:
        ours = state.seen.get(step.note.path, Seen()).ours
        return None if text == step.before or (step.before is None and ours) else text
    if not text or text == step.after:
        return step.after
    merged, clean = replay(step.before or "", step.after, text)
    if clean and step.before is not None:
        return merged
    state.folder.keep_beside(step.note.path, step.after.encode())
    return text


def _commit(state: State) -> None:
    from factkeep.notes.vault.git import FileChange, Repository

    with state.ledger.read(state.owner) as reader:
        steps = _steps(reader, state.attachment.uncommitted, state.attachment.first)
    changes = [FileChange(step.note, reader.owner.id_of(step.note.revision), _edit(reader, step)) for step in steps]
    if repository := Repository.of(state.folder.root):
        with closing(repository):
            repository.commit(changes)
    state.attachment.uncommitted = []


def _edit(reader: Reader, step: _Step) -> Callable[[str], str] | None:
    before, after, cut = step.before or "", step.after, step.cut
    if cut:
        return lambda text: without_lines(reader, text, cut.ours)
    return None if after is None or step.note.moved_from else lambda text: replay(before, after, text).text
