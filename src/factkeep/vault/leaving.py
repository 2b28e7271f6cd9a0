"""What `erase` and `forget` take out of a folder, and what they have to say remains there."""

import shutil
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path

from factkeep.domain.errors import StorageError
from factkeep.gate import cuts
from factkeep.stores.ledger import Ledger, notes
from factkeep.stores.ledger.schema import ATTACHMENT
from factkeep.vault import files
from factkeep.vault.folder import Folder
from factkeep.vault.mirrors import Mirrors
from factkeep.vault.state import FILES, Attachment, Seen, Standing, seen_files


def after_forgetting(mirrors: Mirrors, owner: str, before: Standing) -> tuple[str, ...]:
    """Carries what was forgotten since `before` to the folder, and says what it could not reach."""
    mirrors.library.clear()
    now = mirrors.sync(owner)
    if now.folder is None or now.revision == before.revision:
        return ()
    with mirrors.locked(owner) as attachment, mirrors.ledger.read(owner) as reader:
        paths = {note.path for note in notes.since(reader, before.revision) if note.writer == cuts.FORGET}
        seen = seen_files(reader)
        if attachment and not now.paused:
            with suppress(OSError):
                Folder(now.folder).settle(linger=False)
    remains = []
    for path in sorted(paths):
        if now.paused or path in now.problems:
            remains.append(f"{now.folder / path} cannot be reached now, and has the text until the next sync.")
        elif seen.get(path, Seen()).forgotten:
            remains.append(f"{now.folder / path} still has the lines that you wrote there. They are no longer read.")
    return (*remains, f"The git history of {now.folder} keeps whatever was committed.") if paths else ()


def erase_folder(mirrors: Mirrors, owner: str, data_dir: Path) -> tuple[str, ...]:
    """Removes what factkeep made in the owner's folder, detaches it, and says what remains."""
    mirrors.library.clear()
    if mirrors.sync(owner).folder is None:
        return ()
    with mirrors.locked(owner) as attachment:
        if attachment is None:
            return ()
        folder = Folder(Path(attachment.folder))
        with mirrors.ledger.read(owner) as reader:
            seen = seen_files(reader)
        remains: tuple[str, ...] = ()
        try:
            if folder.token() != attachment.token:
                raise OSError(0, "it is missing or not mounted")
            if attachment.created and not data_dir.is_relative_to(folder.root):
                shutil.rmtree(folder.root, onerror=_remove_read_only)
            else:
                remains = _remove_ours(folder, attachment, seen)
        except (OSError, StorageError) as error:
            why = error.strerror if isinstance(error, OSError) else "git cannot read it"
            remains = (f"The vault at {folder.root} remains, with its git history, as {why}. Delete it by hand.",)
        detach(mirrors.ledger, owner)
    return remains


def detach(ledger: Ledger, owner: str) -> None:
    with ledger.write(owner, create=False) as transaction:
        for name in (ATTACHMENT, FILES):
            transaction.set_bookmark(name, None)


def _remove_ours(folder: Folder, attachment: Attachment, seen: Mapping[str, Seen]) -> tuple[str, ...]:
    from factkeep.vault.git import Repository

    for path in (path for path, file in seen.items() if file.ours):
        data = folder.read(path)
        if data is not None and files.digest(data.decode(errors="replace")) == seen[path].digest:
            folder.swap(path, data, None)
            folder.prune(path)
    folder.unmark()
    history = False
    if repository := Repository.of(folder.root):
        with closing(repository):
            history = not (attachment.own_repository and repository.is_all_ours())
        if not history:
            shutil.rmtree(folder.root / ".git", onerror=_remove_read_only)
    left = len(files.scan(folder.root).stamps)
    return (
        *([f"Your own notes ({left:,}) remain in {folder.root}, with any lines that the agent added."] if left else []),
        *([f"The git history of {folder.root} remains, with the agent's commits."] if history else []),
    )


def _remove_read_only(remove: Callable[[str], object], path: str, _: object) -> None:
    """Windows will not delete git's objects as they are."""
    Path(path).chmod(0o700)
    remove(path)
