"""Writes an import's notes and blocks with their own dates, and never over a text of the user's."""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial

from factkeep.domain.errors import ConflictError
from factkeep.domain.notes import SYSTEM, Note, folder_of
from factkeep.gate.imports.importer import WRITER, Importer
from factkeep.gate.notes import add, section_drafts
from factkeep.stores.ledger import marks, notes
from factkeep.stores.ledger.marks import Mark

_TAKEN = "notes and blocks whose name another one has"


class NoteImporter:
    """A revision that is still to be stored has a negative number, and so has a `previous` that refers to it."""

    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        self._report = importer.report
        self._mask = importer.gate.masked_text
        self._paths: set[str] = set()
        # The revision here of each of an export's.
        self._revisions: dict[int, int] = {}
        # By path, the last revision that is not stored (in a dry run none ever is), or 0 for a deletion.
        self._planned: dict[str, int] = {}

    def pages(self, drafts: Sequence[Note]) -> None:
        """Notes with no history. One takes the place of another only if that is an import's, and unedited."""
        drafts = [replace(draft, text=self._mask(draft.text), writer=WRITER) for draft in drafts]
        by_draft = [marks.of("page", draft.path, draft.text) for draft in drafts]
        with self._importer.gate.reading(self._importer.scope) as reader:
            current = notes.current(reader, [draft.path for draft in drafts])
            marked = marks.among(reader, by_draft)
        new: dict[Mark, Note] = {}
        for number, (draft, mark) in enumerate(zip(drafts, by_draft, strict=True), start=1):
            old = current.get(draft.path)
            if mark in marked or mark in new or (old and old.text == draft.text):
                self._report.known += 1
            elif draft.path in self._paths or (old and old.writer != WRITER):
                self._report.skip(_TAKEN, draft.path)
            else:
                new[mark] = replace(draft, revision=-number, previous=old.revision if old else 0)
                self._count(draft.path)
            self._paths.add(draft.path)
        self._store(list(new.values()), new)

    def revisions(self, given: Sequence[Note]) -> None:
        """An export's revisions, oldest first. Each is stored only if it follows on from what is here."""
        new: list[Note] = []
        with self._importer.gate.reading(self._importer.scope) as reader:
            paths = {path for note in given for path in (note.path, note.moved_from) if path}
            current = {path: note.revision for path, note in notes.current(reader, paths).items()}
            standing = ChainMap(self._planned, current)
            history = cache(partial(notes.history, reader))
            removed = marks.among(reader, map(marks.of_revision, given))
            for note in given:
                note = replace(note, text=self._mask(note.text))
                twin = next((old for old in history(note.path) if _unnumbered(old) == _unnumbered(note)), None)
                previous, here = self._revisions.get(note.previous, 0), standing.get(note.path, 0)
                moved = note.moved_from and not standing.get(note.moved_from)
                arrives = not (here or note.deleted) and (not previous or moved)
                if twin or marks.of_revision(note) in removed:
                    self._revisions[note.revision] = twin.revision if twin else 0
                    self._report.known += not note.previous
                elif arrives or (here and here == previous):
                    self._revisions[note.revision] = -note.revision
                    standing[note.path] = 0 if note.deleted else -note.revision
                    new.append(replace(note, revision=-note.revision, previous=previous))
                    if not (note.deleted or note.moved_from):
                        self._count(note.path)
                else:
                    self._report.skip(_TAKEN, note.path)
        self._revisions |= {-number: key for number, key in self._store(new).items()}

    def _count(self, path: str) -> None:
        if path not in self._paths:
            self._paths.add(path)
            self._report.blocks += folder_of(path) == SYSTEM
            self._report.notes += folder_of(path) != SYSTEM

    def _store(self, new: Sequence[Note], leaving: Iterable[Mark] = ()) -> dict[int, int]:
        """Stores revisions, and returns their keys by number."""
        last, drafts = {note.path: note for note in new}, cache(partial(section_drafts, mask=self._mask))
        sections = [draft for note in last.values() if not note.deleted for draft in drafts(note.path, note.text)]
        self._report.cost.add_embedding(sections)
        if self._importer.terms.dry_run or not new:
            return {}
        with self._importer.writing(sections) as ledger:
            replaced = {note.previous for note in new}
            if any(note.revision not in replaced for note in notes.current(ledger, last).values()):
                raise ConflictError("A note changed during the import, which has stopped. Run it again.")
            keys = {note.revision: ledger.new_key() for note in new}
            keyed = [replace(n, revision=keys[n.revision], previous=keys.get(n.previous, n.previous)) for n in new]
            add(ledger, keyed, drafts)
            marks.add(ledger, leaving)
        self._planned.clear()
        return keys


def _unnumbered(note: Note) -> Note:
    return replace(note, revision=0, previous=0)
