"""Commits the agent's changes, and nothing else, to the repository that a vault is in.

A commit is built from objects, never from the working tree. So no hook or filter runs, and what the user has
changed or staged stays theirs to commit, even in the same file.
"""

import re
import stat
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Self

from dulwich.errors import ChecksumMismatch, FileFormatException, NotGitRepository, NotTreeError
from dulwich.file import FileLocked, GitFile
from dulwich.ignore import IgnoreFilterManager
from dulwich.index import Index, IndexChecksumWriter, IndexEntry, UnsupportedIndexFormat, write_index_dict
from dulwich.object_format import DEFAULT_OBJECT_FORMAT
from dulwich.object_store import commit_tree_changes, tree_lookup_path
from dulwich.objects import ZERO_SHA, Blob, Commit, ObjectID, Tree
from dulwich.refs import HEADREF
from dulwich.repo import Repo, UnsupportedExtension, UnsupportedVersion

from factkeep.domain.errors import StorageError
from factkeep.domain.notes import Note
from factkeep.notes.vault.files import decoded, encoded

_AUTHOR = b"factkeep <factkeep@localhost>"
_TRAILER = "Note-Version: "
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply")
_FILE = stat.S_IFREG | 0o644
# A lock that appeared this soon after we said that we would take one is ours.
_OWN_LOCK_SECONDS = 5
_FAULTS = (
    *(OSError, KeyError, ValueError, FileLocked, ChecksumMismatch, FileFormatException),
    *(UnsupportedExtension, UnsupportedIndexFormat, UnsupportedVersion),
)


class FileChange(NamedTuple):
    """One change to one note."""

    note: Note
    id: str
    edit: Callable[[str], str] | None
    """Makes the change to whatever text git has for the note. None, for a note that is not moved, deletes it."""


class _Entry(NamedTuple):
    mode: int
    blob: ObjectID


class Repository:
    def __init__(self, repo: Repo, root: Path) -> None:
        self._repo = repo
        self._top = Path(repo.path).resolve()
        self._prefix = "".join(f"{part}/" for part in root.relative_to(self._top).parts)
        self._control = Path(repo.controldir())
        self._intent = self._control / "factkeep-committing"

    @classmethod
    def of(cls, root: Path) -> Self | None:
        """The folder's own repository, else one around it that already tracks something in it."""
        try:
            found = cls(Repo.discover(root), root)
            if not found._prefix or found._entry(found._head(), found._prefix.rstrip("/").encode()):
                return found
            found.close()
        except NotGitRepository:
            pass
        except _FAULTS as error:
            raise _failure(root, error) from error
        return None

    @staticmethod
    def create(root: Path) -> None:
        Repo.init(root, default_branch=b"main").close()

    def commit(self, changes: Sequence[FileChange]) -> None:
        """One commit for each. Given again after a failure or a kill, it leaves out those that it has made."""
        try:
            if busy := next((name for name in _UNDER_WAY if (self._control / name).exists()), None):
                raise OSError(f"a merge, rebase or the like is under way ({busy})")
            if self._repo.object_format != DEFAULT_OBJECT_FORMAT:
                raise OSError("it does not use SHA-1")
            self._clear_own_locks()
            head = self._head()
            last = self._commit(head).message.decode(errors="replace").rpartition(_TRAILER)[2].strip() if head else ""
            done = next((count for count, change in enumerate(changes, 1) if change.id == last), 0)
            if wanted := [change for change in changes[done:] if self._may_hold(change.note.path, head)]:
                self._commit_all(head, wanted)
        except _FAULTS as error:
            raise _failure(self._top, error) from error

    def is_all_ours(self) -> bool:
        """Whether the user has put nothing in it: no commit, stash, branch, remote or staged change."""
        try:
            head = self._head()
            history = (entry.commit for entry in self._repo.get_walker([head] if head else []))
            staged = self._repo.open_index().changes_from_tree(
                self._repo.object_store, self._commit(head).tree if head else None
            )
            remotes = [section for section in self._repo.get_config().sections() if section[0] == b"remote"]
            refs = set(self._repo.refs.as_dict().values())
            return refs <= {head} and all(c.committer == _AUTHOR for c in history) and not remotes and not any(staged)
        except _FAULTS:
            return False

    def close(self) -> None:
        self._repo.close()

    def _commit_all(self, head: ObjectID | None, changes: Sequence[FileChange]) -> None:
        tip, steps = head, []
        # What the ledger took as one change, such as archiving a project's notes, is one commit.
        for _, together in groupby(changes, key=lambda change: (change.note.at, change.note.reason)):
            entries: dict[bytes, _Entry | None] = {}
            for change in (group := list(together)):
                source, target = self._names(change.note)
                old = entries[source] if source in entries else self._entry(tip, source)
                if (new := self._changed(old, change)) or old:
                    entries |= {source: None} | {target: new}
                steps.append((change, old, new))
            tip = self._add_commit(tip, group, entries)
        assert tip is not None
        try:
            self._intent.touch()
            with GitFile(self._repo.index_path(), "wb") as locked:
                index = self._repo.open_index()
                if any(extension.signature in (b"link", b"sdir") for extension in index._extensions):
                    raise OSError("its index is split or sparse")
                for step in steps:
                    self._stage(index, *step)
                self._intent.touch()
                writer = IndexChecksumWriter(locked, self._repo.object_format)
                write_index_dict(writer, dict(index.items()), object_format=self._repo.object_format)
                writer.close()
            # The index goes first: left behind, it would have the user's next commit undo this one.
            self._intent.touch()
            if not self._repo.refs.set_if_equals(HEADREF, head or ZERO_SHA, tip, _AUTHOR, message=b"commit: factkeep"):
                raise OSError("its branch moved meanwhile")
        finally:
            self._intent.unlink(missing_ok=True)

    def _add_commit(
        self, parent: ObjectID | None, changes: Sequence[FileChange], entries: Mapping[bytes, _Entry | None]
    ) -> ObjectID:
        last, paths = changes[-1].note, "\n".join(change.note.path for change in changes)
        edits = [
            (name, entry.mode if entry else None, entry.blob if entry else None)
            for name, entry in entries.items()
            if entry or self._entry(parent, name)
        ]
        commit = Commit()
        commit.tree = commit_tree_changes(
            self._repo.object_store, self._commit(parent).tree if parent else Tree(), edits
        )
        commit.parents = [parent] if parent else []
        commit.author = commit.committer = _AUTHOR
        commit.author_time = commit.commit_time = int(last.at.timestamp())
        offset = last.at.astimezone().utcoffset()
        commit.author_timezone = commit.commit_timezone = int(offset.total_seconds()) // 60 * 60 if offset else 0
        commit.message = f"{' '.join(last.reason.split())}\n\n{paths}\n\n{_TRAILER}{changes[-1].id}\n".encode()
        self._repo.object_store.add_object(commit)
        return commit.id

    def _stage(self, index: Index, change: FileChange, old: _Entry | None, new: _Entry | None) -> None:
        source, target = self._names(change.note)
        found = index[source] if source in index else None  # noqa: SIM401 - An index has no `get`.
        if found is not None and not isinstance(found, IndexEntry):
            raise OSError("it has a conflict to resolve")
        staged = _Entry(found.mode, found.sha) if found else None
        if source != target and target in index and not staged:
            return
        entry = new if staged in (old, new) else self._changed(staged, change)
        if staged:
            del index[source]
        if entry:
            # With no size or times to go by, git compares the file itself.
            index[target] = IndexEntry(0, 0, 0, 0, entry.mode, 0, 0, 0, entry.blob)

    def _changed(self, old: _Entry | None, change: FileChange) -> _Entry | None:
        """What git has for a note, with this change and none of the user's."""
        if change.edit is None:
            return old if change.note.moved_from else None
        data = self._repo[old.blob].as_raw_string() if old else b""
        text = ""
        with suppress(UnicodeDecodeError):
            text = decoded(data)
        if (edited := change.edit(text)) == text:
            return old
        blob = Blob.from_string(encoded(edited, like=data))
        self._repo.object_store.add_object(blob)
        return _Entry(old.mode if old else _FILE, blob.id)

    def _may_hold(self, path: str, head: ObjectID | None) -> bool:
        """Not what git is told to ignore, nor plain text where a filter such as git-crypt would have encrypted it."""
        name = self._name(path)
        folders = [self._top / folder for folder in Path(name.decode()).parents]
        rules = [self._control / "info" / "attributes", *(folder / ".gitattributes" for folder in folders)]
        lines = (line for file in rules if file.is_file() for line in file.read_text(errors="replace").splitlines())
        if any(re.search(r"^[^#].*\sfilter=(?!lfs\b)", line) for line in lines):
            return False
        return bool(self._entry(head, name)) or not IgnoreFilterManager.from_repo(self._repo).is_ignored(name.decode())

    def _clear_own_locks(self) -> None:
        """A kill in mid-commit leaves a lock that would stop the user's git as well as ours."""
        if self._intent.exists():
            branch = Path(self._repo.commondir(), self._repo.refs.follow(HEADREF)[0][-1].decode())
            for lock in (Path(f"{self._repo.index_path()}.lock"), Path(f"{branch}.lock")):
                if lock.exists() and abs(lock.stat().st_mtime - self._intent.stat().st_mtime) < _OWN_LOCK_SECONDS:
                    lock.unlink()
            self._intent.unlink()

    def _names(self, note: Note) -> tuple[bytes, bytes]:
        """Where it was, and where it is."""
        return self._name(note.moved_from or note.path), self._name(note.path)

    def _name(self, path: str) -> bytes:
        return f"{self._prefix}{path}".encode()

    def _head(self) -> ObjectID | None:
        return self._repo.refs.follow(HEADREF)[1]

    def _commit(self, id: ObjectID) -> Commit:
        commit = self._repo[id]
        assert isinstance(commit, Commit)
        return commit

    def _entry(self, commit: ObjectID | None, name: bytes) -> _Entry | None:
        if commit is None:
            return None
        try:
            return _Entry(*tree_lookup_path(self._repo.__getitem__, self._commit(commit).tree, name))
        except (KeyError, NotTreeError):
            return None


def _failure(place: Path, error: Exception) -> StorageError:
    cause = "another git command holds its lock" if isinstance(error, FileLocked) else str(error)
    return StorageError(f"Cannot commit to the repository at {place}: {cause}. The commits are kept until it can.")
