"""`memory.notes`: files of text with every revision kept, which `search` finds by section."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import ConflictError, InvalidInputError, NotFoundError
from factkeep.domain.inputs import checked_count, checked_id, clean_text, storable
from factkeep.domain.notes import Delete, Move, Note, NoteChange, Write, checked_path, folder_of
from factkeep.domain.scope import Scope
from factkeep.notes.vault.sync import VaultSync
from factkeep.notes.writes import commit_changes, purge_notes
from factkeep.stores.ledger import notes
from factkeep.stores.storage import Storage


class Notes:
    """Each call is on the user's own notes or, with `space`, on those of a space that they share."""

    def __init__(self, storage: Storage, vaults: VaultSync) -> None:
        self._storage = storage
        self._vaults = vaults

    def get(self, path: str, *, user_id: str, space: str | None = None) -> Note:
        if note := self.find(path, user_id=user_id, space=space):
            return note
        raise NotFoundError("note", path)

    def find(self, path: str, *, user_id: str, space: str | None = None) -> Note | None:
        """`get`, with None for a note that does not exist."""
        with self._vaults.reading(Scope(user_id, space=space)) as reader:
            return notes.current(reader, [checked_path(path)]).get(path)

    def list(self, folder: str | None = None, *, user_id: str, space: str | None = None) -> builtins.list[Note]:
        """The notes at any depth under `folder`, or all, by path. "projects" also finds "1. Projects"."""
        top, _, below = (folder or "").partition("/")
        with self._vaults.reading(Scope(user_id, space=space)) as reader:
            found = notes.listed(reader, folder_of(f"{top}/") if folder else None)
        return [note for note in found if not below or note.path.partition("/")[2].startswith(f"{below.rstrip('/')}/")]

    def changes(self, since: int = 0, *, user_id: str, space: str | None = None) -> builtins.list[Note]:
        """Every revision after `since`, oldest first. A move is a deletion and a note with `moved_from`."""
        with self._vaults.reading(Scope(user_id, space=space)) as reader:
            return notes.since(reader, checked_count(since, "since"))

    def history(self, path: str, *, user_id: str, space: str | None = None) -> builtins.list[Note]:
        """A note's revisions, oldest first, through its moves and deletions."""
        with self._vaults.reading(Scope(user_id, space=space)) as reader:
            if found := notes.history(reader, checked_path(path)):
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
        """Makes every `Write`, `Move` and `Delete`, in order, or none, and returns the revision that each left.

        Raises `ConflictError` if a note is not at the revision given.
        """
        checked = [_checked(change) for change in changes]
        writer, reason = checked_id(writer, "writer"), clean_text(reason, "reason")
        with self._changing(user_id, space) as scope:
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
        """Makes a note. To replace one, pass the `revision` that you read, or None for whichever is there."""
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
        """Writes what `change` makes of the text (None for no note), and asks it again if another writer won."""
        while True:
            old = self.find(path, user_id=user_id, space=space)
            write = Write(path, change(old.text if old else None), old.revision if old else 0)
            with suppress(ConflictError):
                return self.apply([write], user_id=user_id, space=space, writer=writer, reason=reason)[0]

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
        """Deletes a note and keeps its history."""
        return self.apply([Delete(path, revision)], user_id=user_id, space=space, writer=writer, reason=reason)[0]

    def purge(self, path: str, *, user_id: str, space: str | None = None) -> None:
        """Removes a note and its history for good."""
        with self._changing(user_id, space) as scope, self._storage.removing(scope, "purge") as tx:
            if not notes.history(tx, checked_path(path)):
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

    @contextmanager
    def _changing(self, user_id: str, space: str | None) -> Iterator[Scope]:
        """Takes in a vault's hand edits before the change, and writes the change out to it afterwards."""
        scope, vaults = Scope(user_id, space=space), self._vaults
        vaults.sync(scope.owner)
        yield scope
        vaults.sync(scope.owner)


def _checked(change: object) -> NoteChange:
    if not isinstance(change, Write | Move | Delete):
        raise InvalidInputError(f"A change to a note is a Write, a Move or a Delete, not {type(change).__name__}.")
    checked_path(change.path)
    if isinstance(change, Move):
        checked_path(change.to)
    return change._replace(text=storable(change.text, change.path)) if isinstance(change, Write) else change
