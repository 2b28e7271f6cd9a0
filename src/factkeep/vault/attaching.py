"""Attaches a folder to a user's notes: a new one, one that they bring, or one that has moved."""

import secrets
from dataclasses import asdict, replace
from pathlib import Path

from factkeep.domain.errors import ConflictError, InvalidInputError
from factkeep.domain.layout import FOLDERS
from factkeep.gate.cuts import BY_HAND
from factkeep.stores.ledger import notes, vaults
from factkeep.stores.ledger.schema import ATTACHMENT
from factkeep.vault import files
from factkeep.vault.folder import Folder
from factkeep.vault.mirrors import Mirrors
from factkeep.vault.state import FILES, Attachment


def attach(mirrors: Mirrors, owner: str, root: Path) -> bool:
    """Returns whether the folder has no notes of its own. The next sync does the rest."""
    with mirrors.ledger.write(owner):
        pass
    # One at a time, so that two users cannot both find a folder free.
    with mirrors.ledger.db.lock("vault-attach", wait=True), mirrors.locked(owner) as old:
        _check_free(mirrors, root, old)
        folder = Folder(root)
        if old and folder.token() == old.token:
            with mirrors.ledger.write(owner) as ledger:
                ledger.set_bookmark(ATTACHMENT, asdict(replace(old, folder=str(root))))
            return False
        if old and Folder(Path(old.folder)).token() == old.token:
            raise ConflictError(f"This user's vault is at {old.folder}. Run `factkeep vault detach` first.")
        try:
            attachment, listing = _prepare(folder)
        except OSError as error:
            raise InvalidInputError(
                f"Cannot use {root} as a vault: {error.strerror}. Choose another folder."
            ) from error
        with mirrors.ledger.write(owner) as ledger:
            # A file wins over a note that was only ever a copy of one.
            owed = (n for n in notes.listed(ledger) if n.writer != BY_HAND or n.path not in listing.stamps)
            attachment.unwritten = sorted((note.revision, note.path) for note in owed if files.is_note(note.path))
            attachment.cursor = attachment.first = ledger.owner.size
            ledger.set_bookmark(ATTACHMENT, asdict(attachment))
            ledger.set_bookmark(FILES, None)
    return not listing.stamps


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


def _check_free(mirrors: Mirrors, root: Path, own: Attachment | None) -> None:
    if Path.home().is_relative_to(root):
        raise InvalidInputError(f"{root} holds far more than notes. Give the folder that your notes are in.")
    if any(0xD800 <= ord(letter) <= 0xDFFF for letter in str(root)):
        raise InvalidInputError("The folder's path is not valid UTF-8. Rename it.")
    token = Folder(root).token()
    for other in (Attachment(**stored) for stored in vaults.attachments(mirrors.ledger)):
        theirs = Path(other.folder)
        overlapping = root.is_relative_to(theirs) or theirs.is_relative_to(root) or token == other.token
        if overlapping and not (own and own.token == other.token):
            raise ConflictError(f"{root} is, holds or is inside another user's vault. Choose another folder.")
