"""`memory.notes`: files of text with every revision kept, which `search` finds by section."""

from __future__ import annotations

import builtins
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import ConflictError, InvalidInputError, NotFoundError
from factkeep.domain.inputs import checked_count, checked_id, clean_text, storable
from factkeep.domain.notes import Delete, Move, Note, NoteChange, Write, checked_path, folder_of
from factkeep.domain.scope import Scope
from factkeep.notes.vault.sync import VaultSync
from factkeep.notes.writes import commit_changes, purge_notes
from factkeep.stores.ledger import notes
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.storage import Storage

_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,7}$")


class _LookalikeError(ConflictError):
    """A conflict that trying again does not resolve."""


class Notes:
    """Text files with every revision kept. A note is named by its exact path, such as "Projects/Porto.md".

    If the user has a vault folder, each call first reads the edits made there, and each change is written out to it.
    A path with no extension gets ".md", because the folder takes only Markdown.
    """

    def __init__(self, storage: Storage, vaults: VaultSync) -> None:
        self._storage = storage
        self._vaults = vaults

    def get(self, path: str, *, user_id: str, space: str | None = None) -> Note:
        """Reads a note.

        Args:
            path: The note's path.
            user_id: The user whose notes these are.
            space: Use this shared space's notes instead of the user's own.

        Returns:
            Its latest revision.

        Raises:
            NotFoundError: There is no such note.
        """
        if note := self.find(path, user_id=user_id, space=space):
            return note
        raise NotFoundError("note", path)

    def find(self, path: str, *, user_id: str, space: str | None = None) -> Note | None:
        """Reads a note as `get` does, but returns None if there is no such note."""
        with self._vaults.reading(Scope(user_id, space=space)) as reader:
            path = _full_path(reader, checked_path(path))
            return notes.current(reader, [path]).get(path)

    def list(self, folder: str | None = None, *, user_id: str, space: str | None = None) -> builtins.list[Note]:
        """Lists notes.

        Args:
            folder: List only the notes under this folder, at any depth. "projects" also finds "1. Projects".
            user_id: The user whose notes these are.
            space: Use this shared space's notes instead of the user's own.

        Returns:
            The latest revision of each note, ordered by path.
        """
        top, _, below = (folder or "").partition("/")
        with self._vaults.reading(Scope(user_id, space=space)) as reader:
            found = notes.listed(reader, folder_of(f"{top}/") if folder else None)
        return [note for note in found if not below or note.path.partition("/")[2].startswith(f"{below.rstrip('/')}/")]

    def changes(self, since: int = 0, *, user_id: str, space: str | None = None) -> builtins.list[Note]:
        """Lists the changes to all notes.

        Args:
            since: List only the revisions after this one.
            user_id: The user whose notes these are.
            space: Use this shared space's notes instead of the user's own.

        Returns:
            The revisions, oldest first. A move appears as a deletion followed by a note with `moved_from`.
        """
        with self._vaults.reading(Scope(user_id, space=space)) as reader:
            return notes.since(reader, checked_count(since, "since"))

    def history(self, path: str, *, user_id: str, space: str | None = None) -> builtins.list[Note]:
        """Lists a note's revisions, following it through moves and deletions.

        Args:
            path: The note's path.
            user_id: The user whose notes these are.
            space: Use this shared space's notes instead of the user's own.

        Returns:
            The revisions, oldest first.

        Raises:
            NotFoundError: No note has this path in its history.
        """
        with self._vaults.reading(Scope(user_id, space=space)) as reader:
            path = _full_path(reader, checked_path(path), deleted=True)
            if found := notes.history(reader, path):
                return [note for note in found if note.path == path or not note.deleted]
        raise NotFoundError("note", path)

    def apply(
        self,
        changes: Iterable[NoteChange],
        *,
        user_id: str,
        space: str | None = None,
        writer: str = "direct",
        reason: str = "",
    ) -> builtins.list[Note]:
        """Makes several changes in one transaction, so that either all of them happen or none does.

        Args:
            changes: `Write`, `Move` and `Delete` records, which are applied in order.
            user_id: The user whose notes these are.
            space: Use this shared space's notes instead of the user's own.
            writer: What made the change, such as "agent", for the history.
            reason: Why it was made, for the history and the git commit.

        Returns:
            The resulting revision for each change.

        Raises:
            ConflictError: A note is not at the revision given, or a move's destination is taken. With a vault folder,
                a new path is also taken by one that differs only in case, spaces, hyphens or underscores.
            NotFoundError: A note to move or delete does not exist.
        """
        checked = [_checked(change) for change in changes]
        writer, reason = checked_id(writer, "writer"), clean_text(reason, "reason")
        with self._synced(user_id, space) as scope:
            with self._storage.reading(scope, "write") as reader:
                checked, has_folder = [_with_full_paths(reader, change) for change in checked], reader.owner.mirrored
            if has_folder:
                self._refuse_lookalikes(scope, checked)
            return commit_changes(self._storage, scope, checked, writer=writer, reason=reason, embed=True)

    def write(
        self,
        path: str,
        text: str,
        *,
        user_id: str,
        space: str | None = None,
        revision: int | None = 0,
        writer: str = "direct",
        reason: str = "",
    ) -> Note:
        """Creates a note, or replaces its text.

        Args:
            path: The note's path.
            text: The whole file, including any front matter.
            user_id: The user whose notes these are.
            space: Use this shared space's notes instead of the user's own.
            revision: The revision that you last read. The default, 0, only creates a note, and None always overwrites.
            writer: What made the change, such as "agent", for the history.
            reason: Why it was made, for the history and the git commit.

        Returns:
            The new revision, or the current one if it already has this text.

        Raises:
            ConflictError: The note is not at `revision`.
        """
        return self.apply([Write(path, text, revision)], user_id=user_id, space=space, writer=writer, reason=reason)[0]

    def edit(
        self,
        path: str,
        change: Callable[[str | None], str],
        *,
        user_id: str,
        space: str | None = None,
        writer: str = "direct",
        reason: str = "",
    ) -> Note:
        """Reads a note, changes its text and writes it back, retrying if another writer got there first.

        Args:
            path: The note's path.
            change: Takes the current text, or None if there is no note, and returns the new text. It is called again on
                each retry.
            user_id: The user whose notes these are.
            space: Use this shared space's notes instead of the user's own.
            writer: What made the change, such as "agent", for the history.
            reason: Why it was made, for the history and the git commit.

        Returns:
            The resulting revision.
        """
        while True:
            old = self.find(path, user_id=user_id, space=space)
            write = Write(path, change(old.text if old else None), old.revision if old else 0)
            try:
                return self.apply([write], user_id=user_id, space=space, writer=writer, reason=reason)[0]
            except _LookalikeError:
                raise
            except ConflictError:
                continue

    def move(
        self,
        path: str,
        to: str,
        *,
        user_id: str,
        space: str | None = None,
        revision: int | None = None,
        writer: str = "direct",
        reason: str = "",
    ) -> Note:
        """Moves or renames a note. Its history follows it.

        Args:
            path: The note's path.
            to: Its new path.
            user_id: The user whose notes these are.
            space: Use this shared space's notes instead of the user's own.
            revision: The revision that you last read, to detect a change since.
            writer: What made the change, such as "agent", for the history.
            reason: Why it was made, for the history and the git commit.

        Returns:
            The note at its new path.

        Raises:
            NotFoundError: There is no such note.
            ConflictError: The note is not at `revision`, or there is already a note at `to`.
        """
        return self.apply([Move(path, to, revision)], user_id=user_id, space=space, writer=writer, reason=reason)[0]

    def delete(
        self,
        path: str,
        *,
        user_id: str,
        space: str | None = None,
        revision: int | None = None,
        writer: str = "direct",
        reason: str = "",
    ) -> Note:
        """Deletes a note and keeps its history. Use `purge` to remove the history too.

        Args:
            path: The note's path.
            user_id: The user whose notes these are.
            space: Use this shared space's notes instead of the user's own.
            revision: The revision that you last read, to detect a change since.
            writer: What made the change, such as "agent", for the history.
            reason: Why it was made, for the history and the git commit.

        Returns:
            The revision that records the deletion.

        Raises:
            NotFoundError: There is no such note.
            ConflictError: The note is not at `revision`.
        """
        return self.apply([Delete(path, revision)], user_id=user_id, space=space, writer=writer, reason=reason)[0]

    def purge(self, path: str, *, user_id: str, space: str | None = None) -> None:
        """Permanently removes a note and its history. A vault's git history keeps what was committed.

        Args:
            path: The note's path.
            user_id: The user whose notes these are.
            space: Use this shared space's notes instead of the user's own.

        Raises:
            NotFoundError: No note has this path in its history.
        """
        with self._synced(user_id, space) as scope, self._storage.removing(scope, "purge") as tx:
            path = _full_path(tx, checked_path(path), deleted=True)
            if not notes.history(tx, path):
                raise NotFoundError("note", path)
            tx.remove(purge_notes(tx, [path]))

    aget = async_method(get)
    afind = async_method(find)
    alist = async_method(list)
    achanges = async_method(changes)
    ahistory = async_method(history)
    aapply = async_method(apply)
    awrite = async_method(write)
    aedit = async_method(edit)
    amove = async_method(move)
    adelete = async_method(delete)
    apurge = async_method(purge)

    def _refuse_lookalikes(self, scope: Scope, changes: Sequence[NoteChange]) -> None:
        created = [change.to for change in changes if isinstance(change, Move)]
        created += [change.path for change in changes if isinstance(change, Write) and not change.revision]
        if not created:
            return
        paths, leaving = self._vaults.paths(scope.owner), {c.path for c in changes if not isinstance(c, Write)}
        for path in created:
            if path not in paths and (other := paths.alike(path, besides=leaving)):
                raise _LookalikeError(f"The note {other!r} already exists. Edit it, or choose another name.")

    @contextmanager
    def _synced(self, user_id: str, space: str | None) -> Iterator[Scope]:
        """Syncs the vault before a change, to read edits made by hand, and afterwards, to write the change out."""
        scope, vaults = Scope(user_id, space=space), self._vaults
        vaults.sync(scope.owner)
        yield scope
        vaults.sync(scope.owner)


def _full_path(reader: Reader, path: str, *, deleted: bool = False) -> str:
    """Adds ".md" to a path with no extension, unless a note has that very path or, with `deleted`, once had."""
    if _EXTENSION.search(path) or (notes.history(reader, path) if deleted else notes.current(reader, [path])):
        return path
    return f"{path}.md"


def _with_full_paths(reader: Reader, change: NoteChange) -> NoteChange:
    if isinstance(change, Move):
        change = change._replace(to=_full_path(reader, change.to))
    return change._replace(path=_full_path(reader, change.path))


def _checked(change: object) -> NoteChange:
    if not isinstance(change, Write | Move | Delete):
        raise InvalidInputError(f"A change to a note is a Write, a Move or a Delete, not {type(change).__name__}.")
    checked_path(change.path)
    if isinstance(change, Move):
        checked_path(change.to)
    return change._replace(text=storable(change.text, change.path)) if isinstance(change, Write) else change
