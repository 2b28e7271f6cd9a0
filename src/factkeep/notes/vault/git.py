"""Commits factkeep's changes, and nothing else, to the git repository that a vault is in.

Each commit is built from git objects and never from the working tree. So no hook or filter runs, and what the user has
changed or staged is left for them to commit, even in the same file.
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
_IN_PROGRESS_FILES = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply")
_FILE_MODE = stat.S_IFREG | 0o644
# A git lock file is taken to be ours if it was made within this time of our intent file.
_OWN_LOCK_SECONDS = 5
_GIT_ERRORS = (
    *(OSError, KeyError, ValueError, FileLocked, ChecksumMismatch, FileFormatException),
    *(UnsupportedExtension, UnsupportedIndexFormat, UnsupportedVersion),
)


class FileChange(NamedTuple):
    """One change to one note."""

    note: Note
    id: str
    edit: Callable[[str], str] | None
    """Applies the change to the text that git has for the note. It is None for a move or a deletion."""


class _TreeEntry(NamedTuple):
    mode: int
    blob: ObjectID


class Repository:
    def __init__(self, repo: Repo, root: Path) -> None:
        self._repo = repo
        self._top = Path(repo.path).resolve()
        self._prefix = "".join(f"{part}/" for part in root.relative_to(self._top).parts)
        self._git_dir = Path(repo.controldir())
        self._intent_file = self._git_dir / "factkeep-committing"

    @classmethod
    def of(cls, root: Path) -> Self | None:
        """The folder's own repository, or else an enclosing one that already tracks a file in the folder."""
        try:
            found = cls(Repo.discover(root), root)
            if not found._prefix or found._tree_entry(found._head(), found._prefix.rstrip("/").encode()):
                return found
            found.close()
        except NotGitRepository:
            pass
        except _GIT_ERRORS as error:
            raise _commit_error(root, error) from error
        return None

    @property
    def is_around_folder(self) -> bool:
        return bool(self._prefix)

    @staticmethod
    def create(root: Path) -> None:
        Repo.init(root, default_branch=b"main").close()

    def commit(self, changes: Sequence[FileChange]) -> None:
        """Commits the changes. Called again after a failure or a crash, it skips the ones already committed."""
        try:
            if busy := next((name for name in _IN_PROGRESS_FILES if (self._git_dir / name).exists()), None):
                raise OSError(f"a merge, rebase or the like is under way ({busy})")
            if self._repo.object_format != DEFAULT_OBJECT_FORMAT:
                raise OSError("it does not use SHA-1")
            self._clear_own_locks()
            head = self._head()
            last = (
                self._load_commit(head).message.decode(errors="replace").rpartition(_TRAILER)[2].strip() if head else ""
            )
            done = next((count for count, change in enumerate(changes, 1) if change.id == last), 0)
            if wanted := [change for change in changes[done:] if self._may_commit(change.note.path, head)]:
                self._commit_all(head, wanted)
        except _GIT_ERRORS as error:
            raise _commit_error(self._top, error) from error

    def is_all_ours(self) -> bool:
        """Whether the repository has nothing of the user's: no commit, stash, branch, remote or staged change."""
        try:
            head = self._head()
            history = (entry.commit for entry in self._repo.get_walker([head] if head else []))
            staged = self._repo.open_index().changes_from_tree(
                self._repo.object_store, self._load_commit(head).tree if head else None
            )
            remotes = [section for section in self._repo.get_config().sections() if section[0] == b"remote"]
            refs = set(self._repo.refs.as_dict().values())
            return refs <= {head} and all(c.committer == _AUTHOR for c in history) and not remotes and not any(staged)
        except _GIT_ERRORS:
            return False

    def close(self) -> None:
        self._repo.close()

    def _commit_all(self, head: ObjectID | None, changes: Sequence[FileChange]) -> None:
        tip, steps = head, []
        # Changes from one ledger transaction, such as archiving a project's notes, go in one commit.
        for _, together in groupby(changes, key=lambda change: (change.note.at, change.note.reason)):
            entries: dict[bytes, _TreeEntry | None] = {}
            for change in (group := list(together)):
                source, target = self._repo_paths(change.note)
                old = entries[source] if source in entries else self._tree_entry(tip, source)
                if (new := self._apply_change(old, change)) or old:
                    entries |= {source: None} | {target: new}
                steps.append((change, old, new))
            tip = self._add_commit(tip, group, entries)
        assert tip is not None
        try:
            self._intent_file.touch()
            with GitFile(self._repo.index_path(), "wb") as locked:
                index = self._repo.open_index()
                if any(extension.signature in (b"link", b"sdir") for extension in index._extensions):
                    raise OSError("its index is split or sparse")
                for step in steps:
                    self._stage(index, *step)
                self._intent_file.touch()
                writer = IndexChecksumWriter(locked, self._repo.object_format)
                write_index_dict(writer, dict(index.items()), object_format=self._repo.object_format)
                writer.close()
            # The index is updated before the branch. A stale index would make the user's next commit undo this one.
            self._intent_file.touch()
            if not self._repo.refs.set_if_equals(HEADREF, head or ZERO_SHA, tip, _AUTHOR, message=b"commit: factkeep"):
                raise OSError("its branch moved meanwhile")
        finally:
            self._intent_file.unlink(missing_ok=True)

    def _add_commit(
        self, parent: ObjectID | None, changes: Sequence[FileChange], entries: Mapping[bytes, _TreeEntry | None]
    ) -> ObjectID:
        last, paths = changes[-1].note, "\n".join(change.note.path for change in changes)
        edits = [
            (name, entry.mode if entry else None, entry.blob if entry else None)
            for name, entry in entries.items()
            if entry or self._tree_entry(parent, name)
        ]
        commit = Commit()
        commit.tree = commit_tree_changes(
            self._repo.object_store, self._load_commit(parent).tree if parent else Tree(), edits
        )
        commit.parents = [parent] if parent else []
        commit.author = commit.committer = _AUTHOR
        commit.author_time = commit.commit_time = int(last.at.timestamp())
        offset = last.at.astimezone().utcoffset()
        commit.author_timezone = commit.commit_timezone = int(offset.total_seconds()) // 60 * 60 if offset else 0
        commit.message = f"{' '.join(last.reason.split())}\n\n{paths}\n\n{_TRAILER}{changes[-1].id}\n".encode()
        self._repo.object_store.add_object(commit)
        return commit.id

    def _stage(self, index: Index, change: FileChange, old: _TreeEntry | None, new: _TreeEntry | None) -> None:
        source, target = self._repo_paths(change.note)
        found = index[source] if source in index else None  # noqa: SIM401 - An index has no `get`.
        if found is not None and not isinstance(found, IndexEntry):
            raise OSError("it has a conflict to resolve")
        staged = _TreeEntry(found.mode, found.sha) if found else None
        if source != target and target in index and not staged:
            return
        entry = new if staged in (old, new) else self._apply_change(staged, change)
        if staged:
            del index[source]
        if entry:
            # With no size or times to go by, git compares the file itself.
            index[target] = IndexEntry(0, 0, 0, 0, entry.mode, 0, 0, 0, entry.blob)

    def _apply_change(self, old: _TreeEntry | None, change: FileChange) -> _TreeEntry | None:
        """Applies the change to git's version of a note, so that the user's uncommitted edits are left out."""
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
        return _TreeEntry(old.mode if old else _FILE_MODE, blob.id)

    def _may_commit(self, path: str, head: ObjectID | None) -> bool:
        """False if git ignores the path, or if a filter such as git-crypt may be meant to encrypt what is committed."""
        name = self._repo_path(path)
        folders = [self._top / folder for folder in Path(name.decode()).parents]
        rules = [self._git_dir / "info" / "attributes", *(folder / ".gitattributes" for folder in folders)]
        lines = (line for file in rules if file.is_file() for line in file.read_text(errors="replace").splitlines())
        if any(re.search(r"^[^#].*\sfilter=(?!lfs\b)", line) for line in lines):
            return False
        return bool(self._tree_entry(head, name)) or not IgnoreFilterManager.from_repo(self._repo).is_ignored(
            name.decode()
        )

    def _clear_own_locks(self) -> None:
        """Removes the lock files that a crash during our commit left, since they would block the user's git too."""
        if self._intent_file.exists():
            branch = Path(self._repo.commondir(), self._repo.refs.follow(HEADREF)[0][-1].decode())
            for lock in (Path(f"{self._repo.index_path()}.lock"), Path(f"{branch}.lock")):
                if lock.exists() and abs(lock.stat().st_mtime - self._intent_file.stat().st_mtime) < _OWN_LOCK_SECONDS:
                    lock.unlink()
            self._intent_file.unlink()

    def _repo_paths(self, note: Note) -> tuple[bytes, bytes]:
        """The note's paths in the repository before and after the change."""
        return self._repo_path(note.moved_from or note.path), self._repo_path(note.path)

    def _repo_path(self, path: str) -> bytes:
        return f"{self._prefix}{path}".encode()

    def _head(self) -> ObjectID | None:
        return self._repo.refs.follow(HEADREF)[1]

    def _load_commit(self, id: ObjectID) -> Commit:
        commit = self._repo[id]
        assert isinstance(commit, Commit)
        return commit

    def _tree_entry(self, commit: ObjectID | None, name: bytes) -> _TreeEntry | None:
        if commit is None:
            return None
        try:
            return _TreeEntry(*tree_lookup_path(self._repo.__getitem__, self._load_commit(commit).tree, name))
        except (KeyError, NotTreeError):
            return None


def _commit_error(place: Path, error: Exception) -> StorageError:
    cause = "another git command holds its lock" if isinstance(error, FileLocked) else str(error)
    return StorageError(f"Cannot commit to the repository at {place}: {cause}. The commits are kept until it can.")
