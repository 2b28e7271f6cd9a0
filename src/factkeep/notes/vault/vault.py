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
from factkeep.notes.vault.links import links_in
from factkeep.notes.vault.merging import replay
from factkeep.notes.vault.naming import Paths, file_name, folded
from factkeep.notes.vault.outline import VAULT_TOKENS
from factkeep.notes.vault.projects import Project, named, projects_in, slug
from factkeep.notes.vault.sleeptime import Sleeptime, SleeptimeReport
from factkeep.notes.vault.state import VaultStatus
from factkeep.notes.vault.sync import VaultSync
from factkeep.recall import Recall

# A linked note gets this share of the score of the hit that links to it, unless its own score is higher.
_LINKED_SCORE_SHARE = 0.8
_MAX_LINKS_FOLLOWED = 3


class Vault:
    """A user's notes, laid out as Projects, Areas, Resources and Archives, and synced with a folder of Markdown.

    Each call first reads the edits made in the folder, and every call also works with no folder attached. Each change
    is one revision and one git commit.

    A note's `name` is its path or the end of it. Case, ".md" and the spaces, hyphens or underscores between words are
    ignored. A name that matches several notes raises `InvalidInputError`.
    """

    def __init__(self, vaults: VaultSync, notes: Notes, recall: Recall, sleeptime: Sleeptime, doctor: Doctor) -> None:
        self._vaults = vaults
        self._notes = notes
        self._recall = recall
        self._sleeptime = sleeptime
        self._doctor = doctor

    def init(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        user_id: str,
        commit: bool | None = None,
        progress: Progress = no_progress,
    ) -> VaultStatus:
        """Attaches a folder to the user's notes, and reads the notes in it.

        A folder with no git repository gets one, unless a repository around it already tracks it. Commits wait during a
        merge or a rebase. Nothing is committed that git ignores or would pass through a filter such as git-crypt, nor
        to a SHA-256 repository or a split or sparse index. A file keeps its line endings and byte-order mark.

        Args:
            folder: The folder, which is created if it does not exist. By default a user who has none gets one inside
                the data folder, unless the data is encrypted or in Postgres, where plain local files are unexpected.
            user_id: The user whose vault this is.
            commit: Whether to commit each change to git. By default it does so, unless the folder is part of a larger
                repository or is a program's. Call `init` again to change it.
            progress: Called with the step's name, how much of it is done, and the total.

        Returns:
            The status after the first sync.

        Raises:
            ConflictError: The user has another folder attached, or this one overlaps another user's vault.
            InvalidInputError: The folder cannot be used, or is the home folder or above it.
        """
        status, settings = self.status(user_id=user_id), self._vaults.storage.settings
        if folder is None and not (status.folder or settings.encryption_key or settings.database_url):
            digest = self._vaults.ledger.codec.digest("vault", user_id).hex()[:8]
            folder = settings.data_dir / "vaults" / f"{''.join(filter(str.isalnum, slug(user_id)))[:40]}-{digest}"
        folder = status.folder if folder is None and commit is not None else folder
        if folder is None:
            empty = not status.revision
        else:
            root = Path(checked_id(os.fspath(folder), "folder")).expanduser().resolve()
            empty = attach(self._vaults, user_id, root, commit)
        self._vaults.sync(user_id, progress)
        for block in DEFAULT_BLOCKS if empty else ():
            text = front_matter.joined({"description": block.description, "limit": block.limit}, "")
            if not self._paths(user_id).exact(block.path):
                self._notes.apply([Write(block.path, text)], user_id=user_id, reason=f"Start the {block.label} block")
        return self.status(user_id=user_id)

    def status(self, *, user_id: str) -> VaultStatus:
        """Syncs the folder, and reports the result. A problem with the folder is reported here and not raised.

        Args:
            user_id: The user whose vault this is.

        Returns:
            The `folder`, why syncing is `paused` if it is, and the files that have `problems`.
        """
        return self._vaults.sync(Scope(user_id).owner)

    def detach(self, *, user_id: str) -> Path | None:
        """Stops syncing. The folder and the stored notes both stay, and `erase` no longer reaches the folder.

        Args:
            user_id: The user whose vault this is.

        Returns:
            The folder, or None if none was attached.
        """
        return detach(self._vaults, Scope(user_id).owner)

    def prompt(self, *, user_id: str, project_id: str | None = None, max_tokens: int = VAULT_TOKENS) -> str:
        """Builds the outline of the vault that the model is shown on every turn.

        Args:
            user_id: The user whose vault this is.
            project_id: The project to show in full. By default it is the one marked active, or else the unfinished one
                that changed last.
            max_tokens: The token budget for the outline.

        Returns:
            The outline. It is empty if the user has no notes other than blocks.
        """
        scope, budget = Scope(user_id, project_id=project_id), checked_count(max_tokens, "max_tokens")
        with self._vaults.reading(scope) as reader:
            owner = reader.owner
        return self._vaults.outline(scope.owner, owner, scope.project_id, budget)

    def projects(self, *, user_id: str) -> list[Project]:
        """Lists the user's projects that are not archived, the most recently changed first."""
        return sorted(projects_in(self._notes.list(user_id=user_id)), key=lambda project: -project.revision)

    def project(self, name: str, *, user_id: str) -> Project:
        """Finds a project that is not archived.

        A project is a note or a folder under Projects. A folder's main note is the one named like the folder, or else a
        README, an index or an overview. An index or a template, such as "Projects/Template.md", is not a project.

        Args:
            name: Its name, title, id or alias, or the path of its main note.
            user_id: The user whose vault this is.

        Returns:
            The project, with its notes.

        Raises:
            NotFoundError: There is no such project.
        """
        projects = self.projects(user_id=user_id)
        by_path = (project for project in projects if folded(project.note.path) == folded(name))
        if found := named(projects, checked_id(name, "name")) or next(by_path, None):
            return found
        raise NotFoundError("project", name)

    def search(self, query: str, *, user_id: str, limit: int = 5, archived: bool = False) -> list[Hit]:
        """Searches notes only, and the notes that the best hits link to.

        Args:
            query: What to look for.
            user_id: The user whose vault this is.
            limit: The most hits to return.
            archived: Also search the notes under Archives.

        Returns:
            Sections of notes, best first.
        """
        query, limit = clean_text(query, "query"), checked_count(limit, "limit")
        options = {"limit": limit, "archived": archived, "origins": ("note",)}
        return Table(search_with_notes(self._vaults, self._recall, Scope(user_id), query, **options))

    def read(self, name: str, *, user_id: str) -> Note:
        """Reads a note.

        Args:
            name: The note's path, or the end of it.
            user_id: The user whose vault this is.

        Returns:
            Its latest revision.

        Raises:
            NotFoundError: There is no such note.
        """
        return self._notes.get(self._paths(user_id).existing(name), user_id=user_id)

    def place(self, name: str, *, user_id: str, moving: str = "") -> str:
        """Works out the path that `write` or `move` would give a note, without changing anything.

        Args:
            name: The note's new name. If it ends in "/", it is the folder to move the note to.
            user_id: The user whose vault this is.
            moving: The current path of the note that is being moved, if any.

        Returns:
            The path, with its folders spelled as they are in the vault.

        Raises:
            InvalidInputError: No file can be written there.
        """
        if checked_id(name, "name").endswith("/"):
            name += moving.rpartition("/")[2]
        status, path = self.status(user_id=user_id), self._paths(user_id).placed(name, moving=moving)
        try:
            if status.folder and (files.safe_path(status.folder, path).is_dir() or path in status.problems):
                raise OSError(0, status.problems.get(path, "it is a directory"))
        except OSError as error:
            raise InvalidInputError(f"Cannot write {path!r}: {error.strerror}. Choose another path.") from error
        return path

    def write(
        self, name: str, text: str, *, user_id: str, overwrite: bool = False, reason: str = "", writer: str = "direct"
    ) -> Note:
        """Creates a note.

        Args:
            name: Its path, such as "Projects/Porto". A name that no file can have, such as "Trip: Porto", is made safe
                for the file and kept as the note's title.
            text: The whole file, including any front matter.
            user_id: The user whose vault this is.
            overwrite: Replace the note if it exists.
            reason: Why the change was made, for the history and the git commit.
            writer: What made it, such as "agent", for the history.

        Returns:
            The resulting revision.

        Raises:
            ConflictError: The note exists with other text, and `overwrite` is not set.
        """
        path, text, title = self.place(name, user_id=user_id), storable(text, "text"), name.rpartition("/")[2]
        if file_name(title) != title and not front_matter.split(text)[0]:
            text = front_matter.joined({"title": title.removesuffix(".md")}, text)
        change = Write(path, text if text.endswith("\n") else f"{text}\n", None if overwrite else 0)
        try:
            return self._notes.apply([change], user_id=user_id, writer=writer, reason=reason)[0]
        except ConflictError:
            raise ConflictError(f"The note {path!r} already exists. Edit it, or choose another name.") from None

    def edit(self, name: str, old: str, new: str, *, user_id: str, reason: str = "", writer: str = "direct") -> Note:
        """Replaces a piece of a note's text, or adds to its end.

        Args:
            name: The note's path, or the end of it.
            old: The text to replace, which must occur exactly once. If it is empty, `new` is added at the end.
            new: The text to put in its place.
            user_id: The user whose vault this is.
            reason: Why the change was made, for the history and the git commit.
            writer: What made it, such as "agent", for the history.

        Returns:
            The resulting revision.

        Raises:
            NotFoundError: There is no such note.
            InvalidInputError: `old` does not occur exactly once.
        """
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
        """Moves or renames a note.

        Args:
            name: The note's path, or the end of it.
            to: Its new path or, if this ends in "/", the folder to put it in.
            user_id: The user whose vault this is.
            reason: Why the change was made, for the history and the git commit.
            writer: What made it, such as "agent", for the history.

        Returns:
            The note at its new path.

        Raises:
            NotFoundError: There is no such note.
            ConflictError: There is already a note at `to`.
        """
        path = self._paths(user_id).existing(name)
        target = self.place(to, user_id=user_id, moving=path)
        return self._notes.move(path, target, user_id=user_id, writer=writer, reason=reason)

    def archivable(self, name: str, *, user_id: str) -> list[Note]:
        """Lists the notes that `archive` would move, without moving them. It raises the same errors."""
        with suppress(NotFoundError):
            return list(self.project(name, user_id=user_id).notes)
        note = self.read(name, user_id=user_id)
        if role_of(note.path) == "archives":
            raise InvalidInputError(f"{note.path!r} is archived already.")
        return [note]

    def archive(self, name: str, *, user_id: str, reason: str = "", writer: str = "direct") -> list[Note]:
        """Moves a note, or a project with all its notes, under Archives.

        Args:
            name: A project's name, or else a note's path or the end of it.
            user_id: The user whose vault this is.
            reason: Why the change was made, for the history and the git commit.
            writer: What made it, such as "agent", for the history.

        Returns:
            The notes at their new paths.

        Raises:
            NotFoundError: There is no such project or note.
            InvalidInputError: The note is already archived.
        """
        sources, paths = [note.path for note in self.archivable(name, user_id=user_id)], self._paths(user_id)
        # A project of several notes moves as its folder.
        roots = ["/".join(path.split("/")[:2]) if len(sources) > 1 else path for path in sources]
        moves = [
            Move(p, paths.archive_path(source_root) + p.removeprefix(source_root))
            for p, source_root in zip(sources, roots, strict=True)
        ]
        return self._notes.apply(moves, user_id=user_id, writer=writer, reason=reason or f"Archive {name}")

    def history(self, name: str, *, user_id: str) -> list[Note]:
        """Lists a note's revisions, whether they were made through factkeep or by hand.

        Args:
            name: The note's path, or the end of it. A deleted note needs its whole path.
            user_id: The user whose vault this is.

        Returns:
            The revisions, oldest first.

        Raises:
            NotFoundError: There is no such note.
        """
        paths = self._paths(user_id)
        try:
            path = paths.existing(name)
        except NotFoundError:
            path = name if files.is_note(name) else paths.placed(name)
        return self._notes.history(path, user_id=user_id)

    def diff(self, name: str, revision: int | None = None, *, user_id: str) -> str:
        """Shows what one revision of a note changed.

        Args:
            name: The note's path, or the end of it.
            revision: A revision from the note's `history`, by default the last.
            user_id: The user whose vault this is.

        Returns:
            A unified diff.

        Raises:
            NotFoundError: There is no such note.
            InvalidInputError: The note has no such revision.
        """
        return diff(self.history(name, user_id=user_id), revision)

    def revert(self, name: str, revision: int | None = None, *, user_id: str) -> Note:
        """Undoes one revision of a note by adding a new one. Later changes are kept.

        Args:
            name: The note's path, or the end of it.
            revision: A revision from the note's `history`, by default the last.
            user_id: The user whose vault this is.

        Returns:
            The new revision.

        Raises:
            NotFoundError: There is no such note.
            InvalidInputError: The note has no such revision.
            ConflictError: A later change touches the same lines.
        """
        history = self.history(name, user_id=user_id)
        change = _undo_change(history, revision)
        reason = f"Revert revision {revision or history[-1].revision} of {history[-1].path}"
        return self._notes.apply([change], user_id=user_id, reason=reason)[0]

    def sleeptime(self, *, user_id: str) -> SleeptimeReport:
        """Writes decisions and lessons from conversations into their projects' notes, and consolidates the facts.

        What was said under a `project_id` goes in that project's note, which is created if need be. From other threads
        it takes what follows a project's name or, if it was not said to a particular agent, belongs to the only or the
        active project. A model words each line; with none, English sentences such as "We decided..." are copied. A
        later decision replaces the line that it outdates. If you edit a line, what was first said is no longer
        recalled.

        Args:
            user_id: The user whose vault this is.

        Returns:
            What was written, which projects look finished, and what was left for the next run.
        """
        return self._sleeptime.run(Scope(user_id).owner)

    def doctor(self, *, user_id: str, fix: bool = False) -> Checkup:
        """Checks the notes and the stores for problems, such as broken links, duplicates and failed jobs.

        Args:
            user_id: The user whose vault this is.
            fix: Also repair the links to notes that have moved, and retry failed jobs.

        Returns:
            The findings, each with what to do about it.
        """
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
    """Searches, and adds the best section of each note that the top hits link to.

    `options` are those of `Recall.search`, and apply to the linked notes too.
    """
    hits = recall.search(scope, query, **options)
    own = (hit for hit in hits[:_MAX_LINKS_FOLLOWED] if hit.kind == "note" and hit.space == scope.space)
    links = [(hit, name) for hit in own for name in links_in(hit.text)]
    if not links:
        return hits
    paths, found = vaults.paths(scope.owner), {hit.id: hit for hit in hits}
    for hit, name in links[:_MAX_LINKS_FOLLOWED]:
        source = hit.metadata["path"]
        # The note may have moved to another folder since the link was written.
        path = paths.resolve_link(name, source) or next(iter(paths.ending_with(posixpath.basename(name))), source)
        within: dict[str, Any] = options | {"limit": 1, "min_score": None, "threads": [NOTE_THREAD + path]}
        for linked in recall.search(scope, query, **within) if path != source else ():
            score = max(hit.score * _LINKED_SCORE_SHARE, found.get(linked.id, linked).score)
            reasons = {**linked.reasons, "link": score - linked.score}
            found[linked.id] = replace(linked, score=score, reasons=reasons) if score > linked.score else linked
    ranked = sorted(found.values(), key=lambda hit: -hit.score)
    return [hit for hit in ranked if hit.score >= (options.get("min_score") or 0)][: options["limit"]]


def diff(history: Sequence[Note], revision: int | None) -> str:
    old, new = _before_and_after(history, revision)
    before, after = ((note.text if note else "").splitlines() for note in (old, new))
    names = (old.path if old else "/dev/null", "/dev/null" if new.deleted else new.path)
    found = list(difflib.unified_diff(before, after, *names, lineterm=""))
    return "\n".join(found or [f"--- {names[0]}", f"+++ {names[1]}"])


def _undo_change(history: Sequence[Note], revision: int | None) -> NoteChange:
    """The change that undoes `revision`, or the last one, and keeps the later changes."""
    (old, undone), last = _before_and_after(history, revision), history[-1]
    if undone.moved_from:
        return Move(last.path, undone.moved_from)
    text, clean = replay(undone.text, old.text if old else "", last.text)
    if not clean:
        raise ConflictError(f"A later change to {last.path!r} touches the same lines. Revert that one first.")
    if not old and not text:
        return Delete(last.path, last.revision)
    return Write(last.path, text, 0 if last.deleted else last.revision, mirrored=True)


def _before_and_after(history: Sequence[Note], revision: int | None) -> tuple[Note | None, Note]:
    """Returns the note before and after `revision`."""
    by_number = {note.revision: note for note in history}
    if not (note := by_number.get(history[-1].revision if revision is None else revision)):
        raise InvalidInputError(f"{history[-1].path!r} has no revision {revision!r:.20}. See its history.")
    return by_number.get(note.previous), note
