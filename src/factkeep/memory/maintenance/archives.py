"""`backup` and `restore`, for data in SQLite. A backup is a zip of the ledger and the threads."""

import os
import shutil
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from factkeep.domain.errors import ConfigurationError, InvalidInputError, StorageError
from factkeep.domain.progress import Progress, unreported
from factkeep.memory.maintenance.opening import require_data
from factkeep.settings import Settings
from factkeep.stores import snapshots
from factkeep.stores.ledger.database import LEDGER_FILE, THREADS_FILE, make_data_dir
from factkeep.stores.vectors.generations import INDEX_FOLDER

# Threads first: a turn reaches the ledger before its checkpoint, so every thread in a backup has its owner.
_FILES = (THREADS_FILE, LEDGER_FILE)


def backup(settings: Settings, archive: Path, *, progress: Progress = unreported) -> None:
    """Writes a new file that holds every write acknowledged before the call. Encrypted data stays encrypted."""
    _require_sqlite(settings)
    require_data(settings)
    if archive.exists():
        raise InvalidInputError(f"{archive} exists. Name a new file.")
    names = [name for name in _FILES if (settings.data_dir / name).exists()]
    try:
        with TemporaryDirectory(prefix=".backup-", dir=archive.parent) as scratch:
            for name in names:
                snapshots.snapshot(settings.data_dir / name, Path(scratch, name))
            snapshots.detach_index(Path(scratch, LEDGER_FILE))
            draft = Path(scratch, "draft")
            draft.touch(mode=0o600)
            with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as zipped:
                for done, name in enumerate(names, 1):
                    zipped.write(Path(scratch, name), name)
                    progress("Backing up", done, len(names))
            _flush(draft)
            draft.replace(archive)
    except OSError as error:
        raise StorageError(f"Cannot write {archive}: {error.strerror}. Choose another place.") from error


def restore(settings: Settings, archive: Path, *, replace: bool = False, progress: Progress = unreported) -> None:
    """Puts a backup in the data folder, which must hold no data unless `replace` is given.

    Nothing there changes until the whole backup has been checked. The next process builds the index.
    """
    _require_sqlite(settings)
    folder = settings.data_dir
    if not replace and any((folder / name).exists() for name in _FILES):
        raise InvalidInputError(f"{folder} holds data. Restore to another --data-dir, or pass --replace.")
    make_data_dir(folder)
    try:
        with TemporaryDirectory(prefix=".restore-", dir=folder) as scratch:
            _unpack(archive, Path(scratch), progress)
            if any(snapshots.is_in_use(folder / name) for name in _FILES):
                raise StorageError(f"Another process has {folder} open. Stop it, and try again.")
            shutil.rmtree(folder / INDEX_FOLDER, ignore_errors=True)
            for name in _FILES:
                snapshots.put_in_place(Path(scratch, name), folder / name)
    except OSError as error:
        raise StorageError(f"Cannot restore to {folder}: {error.strerror}. Check its free space.") from error


def _unpack(archive: Path, scratch: Path, progress: Progress) -> None:
    if not archive.is_file():
        raise InvalidInputError(f"There is no file {archive}. Check the path.")
    try:
        with ZipFile(archive) as zipped:
            names = [name for name in _FILES if name in zipped.namelist()]
            for done, name in enumerate(names, 1):
                copy = Path(zipped.extract(name, scratch))
                snapshots.make_ready(copy)
                _flush(copy)
                progress("Restoring", done, len(names))
    # The last is how `zipfile` refuses a password or a compression that it lacks.
    except (BadZipFile, EOFError, zlib.error, RuntimeError) as error:
        raise InvalidInputError(f"{archive} is damaged or is no backup ({error}). Use another.") from error
    if LEDGER_FILE not in names or not snapshots.is_ledger(scratch / LEDGER_FILE):
        raise InvalidInputError(f"{archive} holds no ledger. Use a file that `factkeep backup` made.")


def _require_sqlite(settings: Settings) -> None:
    if settings.database_url:
        raise ConfigurationError("This data is in Postgres. Use `pg_dump` and `pg_restore` on its database.")


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
