"""What `erase` and `forget` take out of a folder, and what they have to say remains there."""

import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from factkeep.domain.errors import StorageError
from factkeep.gate import cuts
from factkeep.stores.ledger import notes
from factkeep.vault import files
from factkeep.vault.state import Seen, Standing, State
from factkeep.vault.vaults import Vaults


def after_forgetting(vaults: Vaults, owner: str, before: Standing) -> tuple[str, ...]:
    """Carries what was forgotten since `before` to the folder, and says what it could not reach."""
    vaults.drop_cached()
    now = vaults.sync(owner)
    if now.folder is None or now.revision == before.revision:
        return ()
    with vaults.locked(owner) as state, vaults.ledger.read(owner) as reader:
        paths = {note.path for note in notes.since(reader, before.revision) if note.writer == cuts.FORGET}
        if state and not now.paused:
            with suppress(OSError):
                state.folder.settle(linger=False)
    remains = []
    for path in sorted(paths):
        if now.paused or path in now.problems:
            remains.append(f"{now.folder / path} cannot be reached now, and has the text until the next sync.")
        elif state and state.seen.get(path, Seen()).forgotten:
            remains.append(f"{now.folder / path} still has the lines that you wrote there. They are no longer read.")
    return (*remains, f"The git history of {now.folder} keeps whatever was committed.") if paths else ()


def erase_folder(vaults: Vaults, owner: str, data_dir: Path) -> tuple[str, ...]:
    """Removes what factkeep made in the owner's folder, detaches it, and says what remains."""
    vaults.drop_cached()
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
                remains = _remove_ours(state)
        except (OSError, StorageError) as error:
            why = error.strerror if isinstance(error, OSError) else "git cannot read it"
            remains = (f"The vault at {root} remains, with its git history, as {why}. Delete it by hand.",)
        state.discard()
    return remains


def _remove_ours(state: State) -> tuple[str, ...]:
    from factkeep.vault.git import Repository

    folder = state.folder
    for path, seen in state.seen.items():
        data = folder.read(path) if seen.ours else None
        if data is not None and files.digest(data.decode(errors="replace")) == seen.digest:
            folder.swap(path, data, None)
            folder.prune(path)
    folder.unmark()
    history = False
    if repository := Repository.of(folder.root):
        with closing(repository):
            history = not (state.attachment.own_repository and repository.is_all_ours())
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
