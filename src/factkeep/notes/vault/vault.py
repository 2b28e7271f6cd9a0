"""`memory.vault`: a user's notes by name, laid out as PARA, and kept in step with a folder of Markdown."""

from __future__ import annotations

import difflib
import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import ConflictError, InvalidInputError, NotFoundError
from factkeep.domain.inputs import Progress, checked_count, checked_id, clean_text, no_progress, storable
from factkeep.domain.notes import NOTE_THREAD, Delete, Move, Note, NoteChange, Write, role_of
from factkeep.domain.results import Hit, Table
from factkeep.domain.scope import Scope
from factkeep.notes import front_matter
from factkeep.notes.block import DEFAULT_BLOCKS
from factkeep.notes.notes import Notes
from factkeep.notes.vault import files
from factkeep.notes.vault.attach import attach, detach
from factkeep.notes.vault.doctor import Checkup, Doctor
from factkeep.notes.vault.merging import replay
from factkeep.notes.vault.naming import Paths, file_name, folded, links_in
from factkeep.notes.vault.outline import VAULT_TOKENS
from factkeep.notes.vault.projects import Project, named, projects_in, slug
from factkeep.notes.vault.sleeptime import Sleeptime, SleeptimeReport
from factkeep.notes.vault.state import VaultStatus
from factkeep.notes.vault.sync import VaultSync
from factkeep.recall import Recall

# A note that a result links to scores this share of that result, unless it matches better by itself.
_SHARE = 0.8
_FOLLOWED = 3


class Vault:
    """Each call first takes in what was edited by hand. All of them work with no folder attached, too.

    A `name` is a note's path or the end of it, in any case, with or without ".md". Each change is one revision
    and one git commit, which carry its `reason`.
    """

    def __init__(self, vaults: VaultSync, notes: Notes, recall: Recall, sleeptime: Sleeptime, doctor: Doctor) -> None:
        self._vaults = vaults
        self._notes = notes
        self._recall = recall
        self._sleeptime = sleeptime
        self._doctor = doctor

    def init(
        self, folder: str | os.PathLike[str] | None = None, *, user_id: str, progress: Progress = no_progress
    ) -> VaultStatus:
        """Attaches a folder, which is made if it does not exist, and reads its notes.

        With no `folder`, a user who has none gets one inside the data folder. That is left out where the data is
        encrypted or in Postgres, since the files would be neither.
        """
        now, settings = self.status(user_id=user_id), self._vaults.storage.settings
        if folder is None and not (now.folder or settings.encryption_key or settings.database_url):
            digest = self._vaults.ledger.codec.digest("vault", user_id).hex()[:8]
            folder = settings.data_dir / "vaults" / f"{''.join(filter(str.isalnum, slug(user_id)))[:40]}-{digest}"
        if folder is None:
            empty = not now.revision
        else:
            root = Path(checked_id(os.fspath(folder), "folder")).expanduser().resolve()
            empty = attach(self._vaults, user_id, root)
        self._vaults.sync(user_id, progress)
        for block in DEFAULT_BLOCKS if empty else ():
            text = front_matter.joined({"description": block.description, "limit": block.limit}, "")
            if not self._paths(user_id).exact(block.path):
                self._notes.apply([Write(block.path, text)], user_id=user_id, reason=f"Start the {block.label} block")
        return self.status(user_id=user_id)

    def status(self, *, user_id: str) -> VaultStatus:
        """Says how the vault stands: its `folder`, whether it is `paused`, and the files that are `problems`."""
        return self._vaults.sync(Scope(user_id).owner)

    def detach(self, *, user_id: str) -> Path | None:
        """Stops syncing, and returns the folder. It and the notes both stay, and `erase` no longer reaches it."""
        return detach(self._vaults, Scope(user_id).owner)

    def prompt(self, *, user_id: str, project_id: str | None = None, max_tokens: int = VAULT_TOKENS) -> str:
        """What the model is shown of the vault on every turn. It is empty for a user with no notes but blocks."""
        scope, budget = Scope(user_id, project_id=project_id), checked_count(max_tokens, "max_tokens")
        with self._vaults.reading(scope) as reader:
            owner = reader.owner
        return self._vaults.outline(scope.owner, owner, scope.project_id, budget)

    def projects(self, *, user_id: str) -> list[Project]:
        """Those that are not archived, the latest to have changed first."""
        return sorted(projects_in(self._notes.list(user_id=user_id)), key=lambda project: -project.revision)

    def project(self, name: str, *, user_id: str) -> Project:
        projects = self.projects(user_id=user_id)
        by_path = (project for project in projects if folded(project.note.path) == folded(name))
        if found := named(projects, checked_id(name, "name")) or next(by_path, None):
            return found
        raise NotFoundError("project", name)

    def search(self, query: str, *, user_id: str, limit: int = 5, archived: bool = False) -> list[Hit]:
        """`Memory.search`, over notes alone."""
        query, limit = clean_text(query, "query"), checked_count(limit, "limit")
        options = {"limit": limit, "archived": archived, "origins": ("note",)}
        return Table(search_with_notes(self._vaults, self._recall, Scope(user_id), query, **options))

    def read(self, name: str, *, user_id: str) -> Note:
        return self._notes.get(self._paths(user_id).existing(name), user_id=user_id)

    def place(self, name: str, *, user_id: str, moving: str = "") -> str:
        """The path that `write` would give a note of this name, or `move` the note at the path `moving`."""
        if checked_id(name, "name").endswith("/"):
            name += moving.rpartition("/")[2]
        now, path = self.status(user_id=user_id), self._paths(user_id).placed(name)
        try:
            if now.folder and (files.inside(now.folder, path).is_dir() or path in now.problems):
                raise OSError(0, now.problems.get(path, "it is a directory"))
        except OSError as error:
            raise InvalidInputError(f"Cannot write {path!r}: {error.strerror}. Choose another path.") from error
        return path

    def write(
        self, name: str, text: str, *, user_id: str, overwrite: bool = False, reason: str = "", writer: str = "direct"
    ) -> Note:
        """Makes a note. A name that no file can have, such as "Trip: Porto", is kept as the note's title."""
        path, text, title = self.place(name, user_id=user_id), storable(text, "text"), name.rpartition("/")[2]
        if file_name(title) != title and not front_matter.split(text)[0]:
            text = front_matter.joined({"title": title.removesuffix(".md")}, text)
        change = Write(path, text if text.endswith("\n") else f"{text}\n", None if overwrite else 0)
        try:
            return self._notes.apply([change], user_id=user_id, writer=writer, reason=reason)[0]
        except ConflictError:
            raise ConflictError(f"The note {path!r} already exists. Edit it, or choose another name.") from None

    def edit(self, name: str, old: str, new: str, *, user_id: str, reason: str = "", writer: str = "direct") -> Note:
        """Replaces text that is in the note exactly once. With an empty `old`, adds `new` at the end."""
        path, old, new = self._paths(user_id).existing(name), storable(old, "old"), storable(new, "new")

        def changed(text: str | None) -> str:
            if text is None:
                raise NotFoundError("note", path)
            if not old:
                gap = "\n" if text and not text.endswith("\n") else ""
                return f"{text}{gap}{new.rstrip()}\n"
            if (count := text.count(old)) != 1:
                raise InvalidInputError(f"{path!r} has {old!r:.80} {count} times. Quote text that is in it once.")
            return text.replace(old, new)

        return self._notes.edit(path, changed, user_id=user_id, writer=writer, reason=reason)

    def move(self, name: str, to: str, *, user_id: str, reason: str = "", writer: str = "direct") -> Note:
        """Renames a note. A `to` that ends in "/" is a folder to put it in."""
        path = self._paths(user_id).existing(name)
        target = self.place(to, user_id=user_id, moving=path)
        return self._notes.move(path, target, user_id=user_id, writer=writer, reason=reason)

    def archivable(self, name: str, *, user_id: str) -> list[Note]:
        """What `archive` would move: all the notes of a project, else the one note."""
        with suppress(NotFoundError):
            return list(self.project(name, user_id=user_id).notes)
        note = self.read(name, user_id=user_id)
        if role_of(note.path) == "archives":
            raise InvalidInputError(f"{note.path!r} is archived already.")
        return [note]

    def archive(self, name: str, *, user_id: str, reason: str = "", writer: str = "direct") -> list[Note]:
        """Moves a note, or a project with all its notes, under Archives."""
        going, paths = [note.path for note in self.archivable(name, user_id=user_id)], self._paths(user_id)
        # A project of several notes moves as its folder.
        wholes = ["/".join(path.split("/")[:2]) if len(going) > 1 else path for path in going]
        moves = [Move(p, paths.archived(whole) + p.removeprefix(whole)) for p, whole in zip(going, wholes, strict=True)]
        return self._notes.apply(moves, user_id=user_id, writer=writer, reason=reason or f"Archive {name}")

    def history(self, name: str, *, user_id: str) -> list[Note]:
        """Every revision, by the agent or by hand, oldest first. A deleted note is named by its whole path."""
        paths = self._paths(user_id)
        try:
            path = paths.existing(name)
        except NotFoundError:
            path = name if files.is_note(name) else paths.placed(name)
        return self._notes.history(path, user_id=user_id)

    def diff(self, name: str, revision: int | None = None, *, user_id: str) -> str:
        """What a revision changed, by default the last, as a unified diff."""
        return diff(self.history(name, user_id=user_id), revision)

    def revert(self, name: str, revision: int | None = None, *, user_id: str) -> Note:
        """Undoes one revision, by default the last, with a new one. Later changes stay."""
        history = self.history(name, user_id=user_id)
        change = undoing(history, revision)
        reason = f"Revert revision {revision or history[-1].revision} of {history[-1].path}"
        return self._notes.apply([change], user_id=user_id, reason=reason)[0]

    def sleeptime(self, *, user_id: str) -> SleeptimeReport:
        """Files decisions and lessons in their projects' notes, consolidates, and names the finished projects."""
        return self._sleeptime.run(Scope(user_id).owner)

    def doctor(self, *, user_id: str, fix: bool = False) -> Checkup:
        """Audits the notes and the stores. `fix` mends links to notes that have moved, and retries queued work."""
        return self._doctor.run(Scope(user_id).owner, fix=fix)

    ainit = async_method(init)
    astatus = async_method(status)
    adetach = async_method(detach)
    aprompt = async_method(prompt)
    aprojects = async_method(projects)
    aproject = async_method(project)
    asearch = async_method(search)
    aread = async_method(read)
    awrite = async_method(write)
    aedit = async_method(edit)
    amove = async_method(move)
    aarchive = async_method(archive)
    ahistory = async_method(history)
    adiff = async_method(diff)
    arevert = async_method(revert)
    asleeptime = async_method(sleeptime)
    adoctor = async_method(doctor)

    def _paths(self, user_id: str) -> Paths:
        return self._vaults.paths(Scope(user_id).owner)


def search_with_notes(vaults: VaultSync, recall: Recall, scope: Scope, query: str, **options: Any) -> list[Hit]:
    """The hits and, below each of the first, the best section of the notes that it links to.

    `options` are those of `Recall.search`, and hold for linked notes too.
    """
    hits = recall.search(scope, query, **options)
    own = (hit for hit in hits[:_FOLLOWED] if hit.kind == "note" and hit.space == scope.space)
    links = [(hit, name) for hit in own for name in links_in(hit.text)]
    if not links:
        return hits
    paths, found = vaults.paths(scope.owner), {hit.id: hit for hit in hits}
    for hit, name in links[:_FOLLOWED]:
        source = hit.metadata["path"]
        # The note may have moved to another folder since the link was written.
        path = paths.written(name, source) or next(iter(paths.ending(posixpath.basename(name))), source)
        within: dict[str, Any] = options | {"limit": 1, "min_score": None, "threads": [NOTE_THREAD + path]}
        for linked in recall.search(scope, query, **within) if path != source else ():
            score = max(hit.score * _SHARE, found.get(linked.id, linked).score)
            reasons = {**linked.reasons, "link": score - linked.score}
            found[linked.id] = replace(linked, score=score, reasons=reasons) if score > linked.score else linked
    ranked = sorted(found.values(), key=lambda hit: -hit.score)
    return [hit for hit in ranked if hit.score >= (options.get("min_score") or 0)][: options["limit"]]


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
