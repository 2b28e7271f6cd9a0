"""Attaches a folder to a user's notes: a new one, one that they bring, or one that has moved. And detaches it."""

import secrets
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from factkeep.domain.errors import ConflictError, InvalidInputError
from factkeep.domain.layout import FOLDERS
from factkeep.gate.cuts import BY_HAND
from factkeep.stores.ledger import Ledger, notes
from factkeep.stores.ledger.schema import ATTACHMENT
from factkeep.vault import files
from factkeep.vault.folder import Folder
from factkeep.vault.state import FILES, Attachment
from factkeep.vault.vaults import Vaults


def attach(vaults: Vaults, owner: str, root: Path) -> bool:
    """Returns whether the folder has no notes of its own. The next sync does the rest."""
    # The lock is named for the owner, who may be new.
    with vaults.ledger.write(owner):
        pass
    # One at a time, so that two users cannot both find a folder free.
    with vaults.ledger.db.lock("vault-attach", wait=True), vaults.locked(owner) as old:
        folder = Folder(root)
        _check_free(vaults.ledger, folder, old.attachment.token if old else None)
        if old and folder.token() == old.attachment.token:
            old.attachment.folder = str(root)
            old.save()
            return False
        if old and old.is_present:
            raise ConflictError(f"This user's vault is at {old.folder.root}. Run `factkeep vault detach` first.")
        try:
            attachment, listing = _prepare(folder)
        except OSError as error:
            raise InvalidInputError(
                f"Cannot use {root} as a vault: {error.strerror}. Choose another folder."
            ) from error
        with vaults.ledger.write(owner) as ledger:
            # A file wins over a note that was only ever a copy of one.
            owed = (n for n in notes.listed(ledger) if n.writer != BY_HAND or n.path not in listing.stamps)
            attachment.unwritten = sorted((note.revision, note.path) for note in owed if files.is_note(note.path))
            attachment.cursor = attachment.first = ledger.owner.size
            ledger.set_bookmark(ATTACHMENT, asdict(attachment))
            ledger.set_bookmark(FILES, None)
    return not listing.stamps


def detach(vaults: Vaults, owner: str) -> Path | None:
    vaults.sync(owner)
    with vaults.locked(owner) as state:
        if state is None:
            return None
        state.discard()
        if state.is_present:
            with suppress(OSError):
                state.folder.unmark()
        return state.folder.root


def _prepare(folder: Folder) -> tuple[Attachment, files.Listing]:
    from factkeep.vault.git import Repository

    root = folder.root
    if created := not root.exists():
        root.mkdir(mode=0o700, parents=True)
    listing = files.scan(root)
    if repository := Repository.of(root):
        repository.close()
    else:
        Repository.create(root)
    if all(entry.name.startswith(".") for entry in root.iterdir()):
        for name in FOLDERS.values():
            (root / name).mkdir()
    attachment = Attachment(str(root), secrets.token_hex(16), created, own_repository=repository is None)
    folder.mark(attachment.token)
    return attachment, listing


def _check_free(ledger: Ledger, folder: Folder, own_token: str | None) -> None:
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
