"""From the ledger to the folder and to git. Each step can be taken twice, so a kill needs no journal."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from factkeep.domain.notes import Note
from factkeep.domain.secrets import masked
from factkeep.gate import cuts
from factkeep.stores.ledger import notes
from factkeep.stores.ledger.reader import Reader
from factkeep.vault.files import decoded, encoded
from factkeep.vault.folder import Folder
from factkeep.vault.merging import replay
from factkeep.vault.state import Attachment, Seen

_TRIES = 20


class Step(NamedTuple):
    """One revision, as a change to a file."""

    note: Note
    before: str | None
    after: str | None
    cut: cuts.Cut | None = None


def steps(reader: Reader, owed: Sequence[tuple[int, str]], first: int) -> list[Step]:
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
            cut = cuts.cut_of(reader, revision) if note.writer == cuts.FORGET and old else None
            made.append(Step(replace(note, path=path, moved_from=note.moved_from if old else None), before, after, cut))
    return made


class Writer:
    def __init__(self, reader: Reader, folder: Folder, seen: dict[str, Seen], *, created: bool) -> None:
        self._reader = reader
        self._folder = folder
        self._seen = seen
        self._created = created

    def take(self, step: Step, later: Sequence[str | None]) -> None:
        """Raises `OSError` if the file cannot be written. `later` is the texts that later steps give the note."""
        path, source = step.note.path, step.note.moved_from
        if source and self._move(source, path):
            return None
        for _ in range(_TRIES):
            data = self._folder.read(path)
            try:
                text = None if data is None else decoded(data)
            except UnicodeDecodeError:
                raise OSError(0, "it is not UTF-8; save it as that") from None
            new = text if text is not None and text in later else self._outcome(step, text)
            if new == text or self._folder.swap(path, data, None if new is None else encoded(new, data or b"")):
                return self._record(step, text, new)
        raise OSError(0, "another program keeps writing it")

    def _move(self, source: str, path: str) -> bool:
        """Moving the file itself keeps its bytes, and any edit by hand."""
        try:
            self._folder.move(source, path)
        except FileNotFoundError:
            if self._folder.read(path) is None:
                return False
        except FileExistsError:
            if (data := self._folder.read(source)) is not None:
                self._folder.keep_beside(path, data)
                self._folder.swap(source, data, None)
        self._seen[path] = self._seen.pop(source, Seen())._replace(stamp="", digest="")
        self._folder.prune(source)
        return True

    def _outcome(self, step: Step, text: str | None) -> str | None:
        """What the file should hold. Where both sides changed the same lines, the user's stay in place."""
        if step.cut:
            doomed = step.cut.ours + step.cut.theirs if self._created else step.cut.ours
            return text and cuts.without(self._reader, text, doomed)
        if step.after is None:
            ours = self._seen.get(step.note.path, Seen()).ours
            return None if text == step.before or (step.before is None and ours) else text
        if text in (None, "", step.after):
            return step.after
        assert text is not None
        merged, clean = replay(step.before or "", step.after, text)
        if clean and step.before is not None:
            return merged
        self._folder.keep_beside(step.note.path, step.after.encode())
        return text

    def _record(self, step: Step, old: str | None, new: str | None) -> None:
        path = step.note.path
        seen = self._seen.get(path, Seen(ours=old is None))
        if new is None:
            self._seen.pop(path, None)
            self._folder.prune(path)
        # A file whose note was purged stays out of the ledger until it is edited.
        elif step.before is not None or step.after is not None:
            hidden = (*seen.forgotten, *(step.cut.theirs if step.cut else ()))
            self._seen[path] = Seen(ours=seen.ours, forgotten=hidden)


def commit(reader: Reader, attachment: Attachment) -> None:
    """Makes the commits that are owed. Raises `StorageError` if git cannot take them now."""
    from factkeep.vault.git import Change, Repository

    changes = [
        Change(
            reader.owner.id_of(step.note.revision),
            step.note.path,
            step.note.reason or f"{_verb(step)} {step.note.path}",
            step.note.at,
            _edit(reader, step),
            step.note.moved_from,
        )
        for step in steps(reader, attachment.uncommitted, attachment.first)
    ]
    if (repository := Repository.of(Path(attachment.folder))) is None:
        return
    with closing(repository):
        repository.commit(changes)


def _edit(reader: Reader, step: Step) -> Callable[[str], str] | None:
    before, after, cut = step.before or "", step.after, step.cut
    if cut:
        return lambda text: cuts.without(reader, text, cut.ours)
    return None if after is None or step.note.moved_from else lambda text: replay(before, after, text).text


def _verb(step: Step) -> str:
    if step.note.moved_from:
        return f"Move {step.note.moved_from} to"
    return "Delete" if step.after is None else "Add" if step.before is None else "Edit"
