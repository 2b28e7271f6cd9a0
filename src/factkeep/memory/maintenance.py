"""Maintenance of the data as a whole: backups, changing the embedder or the key, and moving to another store.

Each function opens the data itself. All but `restore` and `rekey` can run while an app is using it.
"""

from __future__ import annotations

import logging
import os
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import SecretStr

from factkeep.domain.errors import ConfigurationError, InvalidInputError, StorageError
from factkeep.domain.inputs import Progress, no_progress
from factkeep.domain.items import Consent
from factkeep.domain.scope import Scope
from factkeep.models.embedder import Embedder
from factkeep.notes.vault.sync import VaultSync
from factkeep.privacy.erase import Eraser
from factkeep.privacy.forget import Forgetter
from factkeep.settings import Settings, StoreName
from factkeep.stores import revocations, sqlite_files
from factkeep.stores.ledger import Ledger, migrations
from factkeep.stores.ledger.codec import decoded_key
from factkeep.stores.ledger.database import LEDGER_FILE, THREADS_FILE, make_data_dir, open_database
from factkeep.stores.ledger.jobs import EMBED
from factkeep.stores.ledger.keys import change_key
from factkeep.stores.ledger.schema import ATTACHMENT
from factkeep.stores.ledger.staging import Staging
from factkeep.stores.sqlite_files import detach_index, is_in_use, is_ledger, make_ready, put_in_place, refuse_if_moved
from factkeep.stores.storage import Storage, embed_pending
from factkeep.stores.threads import ThreadRegistry
from factkeep.stores.vectors.generations import INDEX_FOLDER, backend_for
from factkeep.stores.vectors.indexer import Indexer

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

__all__ = ["backup", "migrate", "reindex", "rekey", "restore"]

logger = logging.getLogger("factkeep")

# Threads are copied first. A turn writes to the ledger before its checkpoint, so each copied thread has an owner.
_FILES = (THREADS_FILE, LEDGER_FILE)

# Each round embeds what was written during the one before. The number is fixed, as a busy app never stops writing.
_ROUNDS = 3
_JOB_BATCH_SIZE = 256

_LEFT_OUT = "These users have been erased since the backup, and are left out: %s. A restore to a new folder has them."
_MAY_BE_ERASED = "The backup brings back users that the replaced data lacked: %s. If any were erased, erase them again."


def backup(settings: Settings, archive: Path, *, progress: Progress = no_progress) -> None:
    """Copies the ledger and the threads to a ZIP file. Encrypted data stays encrypted.

    The backup holds every write that was acknowledged before the call.

    Args:
        settings: Where the data is and how to open it, such as `memory.settings`.
        archive: The file to create.
        progress: Called with the step's name, how much of it is done, and the total.

    Raises:
        ConfigurationError: There is no data, or it is in Postgres, which needs `pg_dump`.
        InvalidInputError: `archive` already exists.
        StorageError: The file cannot be written.
    """
    _require_sqlite(settings)
    require_data(settings)
    if archive.exists():
        raise InvalidInputError(f"{archive} exists. Name a new file.")
    names = [name for name in _FILES if (settings.data_dir / name).exists()]
    try:
        with TemporaryDirectory(prefix=".backup-", dir=archive.parent) as scratch:
            for name in names:
                sqlite_files.snapshot(settings.data_dir / name, Path(scratch, name))
            detach_index(Path(scratch, LEDGER_FILE))
            draft = Path(scratch, "draft")
            draft.touch(mode=0o600)
            with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as zipped:
                for done, name in enumerate(names, 1):
                    zipped.write(Path(scratch, name), name)
                    progress("Backing up", done, len(names))
            _fsync(draft)
            draft.replace(archive)
    except OSError as error:
        raise StorageError(f"Cannot write {archive}: {error.strerror}. Choose another place.") from error


def restore(settings: Settings, archive: Path, *, replace: bool = False, progress: Progress = no_progress) -> None:
    """Restores a backup to the data folder. The next process to open it rebuilds the vector index.

    Nothing in the folder changes until the whole backup has been checked. API keys and grants that the replaced data
    has revoked stay revoked, and users that it has erased are left out. A warning names those users, and any who come
    back because it cannot be told whether they were erased.

    Args:
        settings: The settings that name the data folder.
        archive: A file that `backup` made.
        replace: Delete the data that is already in the folder.
        progress: Called with the step's name, how much of it is done, and the total.

    Raises:
        ConfigurationError: The settings name a Postgres database, or lack the encryption key to leave a user out.
        InvalidInputError: The backup is missing or damaged, or the folder holds data and `replace` is not set.
        StorageError: Another process has the folder open, or it cannot be written.
    """
    _require_sqlite(settings)
    folder = settings.data_dir
    if not replace and any((folder / name).exists() for name in _FILES):
        raise InvalidInputError(f"{folder} holds data. Restore to another --data-dir, or pass --replace.")
    make_data_dir(folder)
    try:
        with TemporaryDirectory(prefix=".restore-", dir=folder) as scratch:
            _unpack(archive, Path(scratch), progress)
            if any(is_in_use(folder / name) for name in _FILES):
                raise StorageError(f"Another process has {folder} open. Stop it, and try again.")
            if (folder / LEDGER_FILE).exists():
                _keep_removals(settings, Path(scratch))
            revocations.mark_restored(Path(scratch, LEDGER_FILE))
            shutil.rmtree(folder / INDEX_FOLDER, ignore_errors=True)
            for name in _FILES:
                put_in_place(Path(scratch, name), folder / name)
    except OSError as error:
        raise StorageError(f"Cannot restore to {folder}: {error.strerror}. Check its free space.") from error


def _keep_removals(settings: Settings, scratch: Path) -> None:
    """Repeats in the unpacked backup the erasures and revocations of the data that it replaces."""
    absent = revocations.carry_over(scratch / LEDGER_FILE, settings.data_dir / LEDGER_FILE)
    if absent is None:
        logger.warning("The replaced data could not be read. Repeat the erasures and revocations since the backup.")
    if not (absent and absent.consents):
        return
    with closing(Storage(settings.model_copy(update={"data_dir": scratch}), Embedder(settings.embeddings))) as storage:
        try:
            users = revocations.user_ids(storage.ledger, absent)
        except ConfigurationError as error:
            if absent.were_erased:
                raise ConfigurationError(
                    f"Users who have been erased must be left out of the backup. {error}"
                ) from None
            logger.warning(_MAY_BE_ERASED, f"{len(absent.consents):,}, whom only the backup's encryption key can name")
            return
        if absent.were_erased:
            _erase_again(storage, users)
    logger.warning(_LEFT_OUT if absent.were_erased else _MAY_BE_ERASED, ", ".join(map(repr, sorted(users))))


def _erase_again(storage: Storage, users: Mapping[str, Consent | None]) -> None:
    vaults = VaultSync(storage)
    eraser = Eraser(storage, ThreadRegistry(storage), vaults, Forgetter(storage, vaults))
    for user_id, consent in users.items():
        # The first erasure dealt with their notes folder. What is there now is not the backup's to delete.
        with storage.writing(Scope(user_id)) as tx:
            tx.set_bookmark(ATTACHMENT, None)
        eraser.erase(Scope(user_id))
        if consent and consent != "automatic":
            with storage.writing(Scope(user_id), create=True) as tx:
                tx.set_consent(consent)


def _unpack(archive: Path, scratch: Path, progress: Progress) -> None:
    if not archive.is_file():
        raise InvalidInputError(f"There is no file {archive}. Check the path.")
    try:
        with ZipFile(archive) as zipped:
            names = [name for name in _FILES if name in zipped.namelist()]
            for done, name in enumerate(names, 1):
                copy = Path(zipped.extract(name, scratch))
                make_ready(copy)
                _fsync(copy)
                progress("Restoring", done, len(names))
    # `zipfile` raises RuntimeError for a password, or for a compression method that it lacks.
    except (BadZipFile, EOFError, zlib.error, RuntimeError) as error:
        raise InvalidInputError(f"{archive} is damaged or is no backup ({error}). Use another.") from error
    if LEDGER_FILE not in names or not is_ledger(scratch / LEDGER_FILE):
        raise InvalidInputError(f"{archive} holds no ledger. Use a file that `factkeep backup` made.")


def _require_sqlite(settings: Settings) -> None:
    if settings.database_url:
        raise ConfigurationError("This data is in Postgres. Use `pg_dump` and `pg_restore` on its database.")


def _fsync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def reindex(
    settings: Settings, embeddings: str | Embeddings | None = None, *, progress: Progress = no_progress
) -> bool:
    """Embeds everything again with another embedding model.

    The old model stays in use until the last step. After an interruption, call it again: nothing is embedded twice.

    Args:
        settings: Where the data is and how to open it, such as `memory.settings`.
        embeddings: The new model, as "provider:name" or LangChain `Embeddings`. By default it is the one in `settings`.
        progress: Called with the step's name, how much of it is done, and the total.

    Returns:
        True if the model changed, or False if the data already used it.

    Raises:
        ConfigurationError: There is no data.
        EmbeddingError: The new model failed.
        StorageError: Another `reindex` or `migrate` is running.
    """
    embedder = Embedder(settings.embeddings if embeddings is None else embeddings, settings.embedding_timeout)
    with _open_for_maintenance(settings, embedder) as (ledger, indexer):
        staging = Staging(ledger, embedder)
        changes = not staging.is_current
        if changes:
            for _ in range(_ROUNDS):
                _stage(staging, embedder, progress)
            with indexer.set_aside():
                staging.switch()
        _embed_remaining(ledger, embedder)
        staging.discard_others()
        indexer.sync(wait=True, progress=progress)
        return changes


def _stage(staging: Staging, embedder: Embedder, progress: Progress) -> None:
    remaining = staging.remaining()
    done, total = 0, sum(remaining.values())
    for owner in remaining:
        for page in staging.pages(owner):
            packed = embedder.embed([item for item, _ in page], background=True)
            staging.stage(owner, {(item.key, stamp): data for (item, stamp), data in zip(page, packed, strict=True)})
            done += len(page)
            progress("Embedding", done, max(done, total))


def _embed_remaining(ledger: Ledger, embedder: Embedder) -> None:
    """Runs the embedding jobs that the switch queued. Running processes cannot, since they have the old embedder."""
    for backlog in ledger.jobs.backlogs(EMBED):
        after = 0
        while keys := [job.item for job in ledger.jobs.next(EMBED, backlog, _JOB_BATCH_SIZE, after=after, due=None)]:
            embed_pending(ledger, embedder, backlog.user_id, keys)
            after = keys[-1]


def rekey(settings: Settings, new_key: str, *, progress: Progress = no_progress) -> None:
    """Encrypts the data, or changes its key. After an interruption, call it again with the same key.

    Args:
        settings: Where the data is, with its current `encryption_key` if it has one.
        new_key: 32 bytes in URL-safe base64. Afterwards only this key opens the data.
        progress: Called with the step's name, how much of it is done, and the total.

    Raises:
        ConfigurationError: There is no data, the current key is wrong, or the new one is malformed.
    """
    from factkeep.stores.checkpointers import encryption as encrypting
    from factkeep.stores.checkpointers import open_checkpointer

    require_data(settings)
    old = decoded_key(settings.encryption_key.get_secret_value()) if settings.encryption_key else None
    with closing(open_database(settings)) as db:
        migrations.upgrade(db)
        with db.lock("maintenance", wait=True):
            codec = change_key(db, old, decoded_key(new_key), progress)
            # Opening it creates the tables, if no thread was ever saved.
            open_checkpointer(settings, codec, db).close()
            progress("Encrypting threads", 0, 1)
            if settings.database_url:
                with db.write(long=True) as connection:
                    encrypting.seal_postgres(connection, codec)
            else:
                encrypting.seal_sqlite(settings.data_dir / THREADS_FILE, codec)
            progress("Encrypting threads", 1, 1)


def migrate(
    settings: Settings,
    *,
    store: StoreName | None = None,
    database_url: str | None = None,
    progress: Progress = no_progress,
) -> str:
    """Builds a new vector index from the stored vectors, and optionally moves the data from SQLite to Postgres.

    It does not call the embedder. After an interruption, call it again.

    Args:
        settings: Where the data is and how to open it, such as `memory.settings`.
        store: The vector store to move to. By default the index is rebuilt in the store that is in use.
        database_url: An empty Postgres database to move everything to first. factkeep then refuses to open the old
            SQLite files.
        progress: Called with the step's name, how much of it is done, and the total.

    Returns:
        The name of the vector store that is now in use.

    Raises:
        ConfigurationError: There is no data, or the Postgres database already holds some or is in use.
        StorageError: A store is unreachable, or another `reindex` or `migrate` is running.
    """
    if database_url:
        settings = settings.model_copy(update={"database_url": SecretStr(database_url)})
        _move_to_postgres(settings, store, progress)
    with _open_for_maintenance(settings) as (_, indexer):
        indexer.move(store, progress)
        return indexer.store


def _move_to_postgres(new: Settings, store: StoreName | None, progress: Progress) -> None:
    from factkeep.stores.transfer import transfer

    old = new.model_copy(update={"database_url": None, "store": None})
    # An interrupted run may already have marked the old files as moved.
    with _open_for_maintenance(old, even_moved=True) as (ledger, indexer):
        backend = backend_for(store or new.store or indexer.store, new)
        transfer(old, new, ledger, backend, indexer.set_aside(), progress)


def require_data(settings: Settings, *, even_moved: bool = False) -> None:
    if not even_moved:
        refuse_if_moved(settings)
    if not settings.database_url and not (settings.data_dir / LEDGER_FILE).exists():
        raise ConfigurationError(f"There is no data in {settings.data_dir}. Name its folder with --data-dir.")


@contextmanager
def _open_for_maintenance(
    settings: Settings, embedder: Embedder | None = None, *, even_moved: bool = False
) -> Iterator[tuple[Ledger, Indexer]]:
    """Opens the ledger and the index, and holds the lock that allows one maintenance job at a time."""
    require_data(settings, even_moved=even_moved)
    # An embedder loads on first use, so a job that gives none never loads one.
    with (
        closing(Ledger(settings, embedder or Embedder(settings.embeddings))) as ledger,
        closing(Indexer(ledger, settings)) as indexer,
        ledger.db.lock("maintenance", wait=False) as acquired,
    ):
        if not acquired:
            raise StorageError("Another migrate or reindex is at work on this data. Wait for it to finish.")
        yield ledger, indexer
