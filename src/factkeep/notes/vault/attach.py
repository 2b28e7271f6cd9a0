"""Attaches and detaches a user's vault folder, and applies `erase` and `forget` to it."""

import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from factkeep.domain.errors import ConflictError, InvalidInputError, StorageError
from factkeep.domain.notes import FOLDERS
from factkeep.notes.redact import BY_HAND, FORGET
from factkeep.notes.vault import files
from factkeep.notes.vault.files import Folder
from factkeep.notes.vault.state import FILES_BOOKMARK, Attachment, SyncState, TrackedFile, VaultStatus
from factkeep.notes.vault.sync import VaultSync
from factkeep.stores.ledger import Ledger, notes
from factkeep.stores.ledger.schema import ATTACHMENT

# What the top of a program's repository has, and that of a vault does not.
_SOURCE_FILES = ("src", "*.py", "*.toml", "package.json", "go.mod", "pom.xml", "build.gradle*", "Gemfile", "*.sln")


def attach(vaults: VaultSync, owner: str, root: Path, commit: bool | None) -> bool:
    """Records `root` as the owner's folder, for the next sync to read. Returns whether it is new and has no notes."""
    # The vault lock is named after the owner's key, so a new owner's row has to be created first.
    with vaults.ledger.write(owner):
        pass
    # Attachments are made one at a time, so that two users cannot both find a folder free.
    with vaults.ledger.db.lock("vault-attach", wait=True), vaults.locked(owner) as old:
        folder = Folder(root)
        _check_available(vaults.ledger, folder, old.attachment.token if old else None)
        if old and folder.token() == old.attachment.token:
            old.attachment.folder = str(root)
            if commit is not None:
                with _usable(root):
                    _set_up_git(old.attachment, commit)
            old.save()
            return False
        if old and old.is_present:
            raise ConflictError(f"This user's vault is at {old.folder.root}. Run `factkeep vault detach` first.")
        with _usable(root):
            attachment, listing = _prepare(folder, commit)
        with vaults.ledger.write(owner) as tx:
            # A note that was last read from a file is not written back over a file at the same path.
            pending = (n for n in notes.listed(tx) if n.writer != BY_HAND or n.path not in listing.stamps)
            attachment.unwritten = sorted((note.revision, note.path) for note in pending if files.is_note(note.path))
            attachment.cursor = attachment.first = tx.owner.size
            tx.set_bookmark(ATTACHMENT, asdict(attachment))
            tx.set_bookmark(FILES_BOOKMARK, None)
    return not listing.stamps


def detach(vaults: VaultSync, owner: str) -> Path | None:
    vaults.sync(owner)
    with vaults.locked(owner) as state:
        if state is None:
            return None
        state.discard()
        if state.is_present:
            with suppress(OSError):
                state.folder.remove_control_dir()
        return state.folder.root


@contextmanager
def _usable(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"Cannot use {root} as a vault: {error.strerror}. Choose another folder.") from error


def _prepare(folder: Folder, commit: bool | None) -> tuple[Attachment, files.Listing]:
    root = folder.root
    if created := not root.exists():
        root.mkdir(mode=0o700, parents=True)
    listing = files.scan(root)
    attachment = Attachment(str(root), secrets.token_hex(16), created, own_repository=False)
    _set_up_git(attachment, commit)
    if all(entry.name.startswith(".") for entry in root.iterdir()):
        for name in FOLDERS.values():
            (root / name).mkdir()
    folder.write_token(attachment.token)
    return attachment, listing


def _set_up_git(attachment: Attachment, commit: bool | None) -> None:
    """Unless the user says, commits go only to a repository of notes. Any other has their own work on its branch."""
    from factkeep.notes.vault.git import Repository

    root, attachment.commits = Path(attachment.folder), commit
    if commit is False:
        attachment.uncommitted = []
    elif repository := Repository.of(root):
        repository.close()
        if commit is None and (repository.is_around_folder or any(any(root.glob(name)) for name in _SOURCE_FILES)):
            attachment.commits = False
    else:
        Repository.create(root)
        attachment.own_repository = True


def _check_available(ledger: Ledger, folder: Folder, own_token: str | None) -> None:
    root, token = folder.root, folder.token()
    if Path.home().is_relative_to(root):
        raise InvalidInputError(f"{root} holds far more than notes. Give the folder that your notes are in.")
    if any(0xD800 <= ord(letter) <= 0xDFFF for letter in str(root)):
        raise InvalidInputError("The folder's path is not valid UTF-8. Rename it.")
    for other in (Attachment(**stored) for stored in notes.attachments(ledger)):
        theirs = Path(other.folder)
        overlapping = root.is_relative_to(theirs) or theirs.is_relative_to(root) or token == other.token
        if overlapping and other.token != own_token:
            raise ConflictError(f"{root} is, holds or is inside another user's vault. Choose another folder.")


def sync_forgotten(vaults: VaultSync, owner: str, before: VaultStatus) -> tuple[str, ...]:
    """Syncs what was forgotten since `before` to the folder. Returns a sentence for each place that still has it."""
    vaults.drop()
    now = vaults.sync(owner)
    if now.folder is None or now.revision == before.revision:
        return ()
    with vaults.locked(owner) as state, vaults.ledger.read(owner) as reader:
        paths = {note.path for note in notes.since(reader, before.revision) if note.writer == FORGET}
        if state and not now.paused:
            with suppress(OSError):
                state.folder.finish_swaps(keep_recent=False)
    remains = []
    for path in sorted(paths):
        if now.paused or path in now.problems:
            remains.append(f"{now.folder / path} cannot be reached now, and has the text until the next sync.")
        elif state and state.tracked.get(path, TrackedFile()).forgotten:
            remains.append(f"{now.folder / path} still has the lines that you wrote there. They are no longer read.")
    return (*remains, f"The git history of {now.folder} keeps whatever was committed.") if paths else ()


def erase_folder(vaults: VaultSync, owner: str, data_dir: Path) -> tuple[str, ...]:
    """Removes what factkeep made in the owner's folder and detaches it. Returns sentences on what remains."""
    vaults.drop()
    if vaults.sync(owner).folder is None:
        return ()
    with vaults.locked(owner) as state:
        if state is None:
            return ()
        root = state.folder.root
        remains: tuple[str, ...] = ()
        try:
            if not state.is_present:
                raise OSError(0, "it is missing or not mounted")
            if state.attachment.created and not data_dir.is_relative_to(root):
                shutil.rmtree(root, onerror=_remove_read_only)
            else:
                remains = _remove_our_files(state)
        except (OSError, StorageError) as error:
            why = error.strerror if isinstance(error, OSError) else "git cannot read it"
            remains = (f"The vault at {root} remains, with its git history, as {why}. Delete it by hand.",)
        state.discard()
    return remains


def _remove_our_files(state: SyncState) -> tuple[str, ...]:
    from factkeep.notes.vault.git import Repository

    folder = state.folder
    for path, tracked in state.tracked.items():
        data = folder.read(path) if tracked.ours else None
        if data is not None and files.digest(data.decode(errors="replace")) == tracked.digest:
            folder.compare_and_swap(path, data, None)
            folder.remove_empty_folders(path)
    folder.remove_control_dir()
    history = False
    if repository := Repository.of(folder.root):
        with closing(repository):
            history = not (state.attachment.own_repository and repository.is_all_ours())
        if not history:
            shutil.rmtree(folder.root / ".git", onerror=_remove_read_only)
    left = len(files.scan(folder.root).stamps)
    return (
        *([f"Your own notes ({left:,}) remain in {folder.root}, with any lines that the agent added."] if left else []),
        *([f"The git history of {folder.root} remains, with whatever was committed."] if history else []),
    )


def _remove_read_only(remove: Callable[[str], object], path: str, _: object) -> None:
    """The error handler for `rmtree`. Git's objects are read-only, and Windows will not delete a read-only file."""
    Path(path).chmod(0o700)
    remove(path)
