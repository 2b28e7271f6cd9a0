"""Brings a user's history in from another product, or from an export of ours."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import Any, Literal, get_args

from factkeep.domain.errors import InvalidInputError, NotFoundError
from factkeep.domain.imports import ImportReport
from factkeep.domain.inputs import checked_id
from factkeep.domain.items import Consent, Held
from factkeep.domain.notes import Note
from factkeep.domain.progress import Progress, unreported
from factkeep.domain.scope import Scope
from factkeep.gate.filings import Filing
from factkeep.gate.imports.filer import Filer
from factkeep.gate.imports.importer import Importer, Terms
from factkeep.gate.imports.restorer import Entry, Restorer, Stored
from factkeep.interchange import sources
from factkeep.interchange.files import File
from factkeep.interchange.formats import own
from factkeep.interchange.records import Chat, Record, Skipped
from factkeep.interchange.writer import BATCH_CHARS, BATCH_RECORDS, Writer
from factkeep.memory import Memory
from factkeep.stores.ledger import accounts
from factkeep.stores.ledger.documents import Documents

_LOCKS = 64


def import_from(
    memory: Memory,
    source: sources.Source,
    *,
    user_id: str,
    dry_run: bool = False,
    use_model: bool = False,
    source_user: str | None = None,
    threads: Collection[str] | Literal["all"] = (),
    progress: Progress = unreported,
) -> ImportReport:
    """Imports a file, folder or ZIP, or the threads of a checkpointer or of the Postgres at a URL.

    All is searchable on return, and extraction follows as it does after `add`. An extractor that calls a model
    reads the messages only with `use_model`, in this run or a later one. Running it again adds only what is new.

    Of a source with several users, it takes the one named `source_user`, or else `user_id`. A checkpointer's
    threads that name no user are taken only if `threads` lists them or is "all".
    """
    scope = Scope(user_id)
    if isinstance(threads, str) and threads != "all":
        raise InvalidInputError('threads must be a list of thread ids, or "all".')
    user = user_id if source_user is None else checked_id(source_user, "source_user")
    free = memory.extractor.name == "verbatim"
    report = ImportReport()
    with (
        sources.opened(source, sources.Choice(user, source_user is not None, threads), progress) as parts,
        memory.ledger.db.lock(f"import-{memory.ledger.codec.short(user_id) % _LOCKS}", wait=True),
    ):
        report.format = ", ".join(dict.fromkeys(part.format for part in parts if part.format))
        terms = Terms(dry_run, free, agreed=use_model and not free)
        for format, records in parts:
            importer = Importer(memory.gate, scope, terms, report)
            try:
                if isinstance(records, File):
                    _restore(memory, importer, records, progress)
                else:
                    Writer(importer, format).write(_claimed(memory, importer, records))
            except InvalidInputError as error:
                if report.new and not dry_run:
                    raise InvalidInputError(f"{error} Part of it is imported, and running again is safe.") from error
                raise
        importer.finish()
    if (report.notes or report.blocks) and not dry_run:
        # This writes them to the user's vault folder, if there is one.
        memory.vault.status(user_id=user_id)
    if (days := memory.settings.message_days) and report.messages:
        report.warnings.append(
            f"Messages are kept for {days} days from their own dates, so older ones will be removed."
        )
    return report


def _claimed(memory: Memory, importer: Importer, records: Iterable[Record]) -> Iterator[Record]:
    """Makes the user the owner of each thread that can go on, so that nobody else can continue it."""
    for record in records:
        if isinstance(record, Chat) and record.live and not _claim(memory, importer, record.thread_id):
            yield Skipped("threads of other users", f"thread {record.thread_id}")
        else:
            yield record


def _claim(memory: Memory, importer: Importer, thread_id: str) -> bool:
    user_id = importer.scope.user_id
    if importer.terms.dry_run:
        return Documents(memory.ledger).user_of(thread_id) in (None, user_id)
    try:
        accounts.claim_thread(memory.ledger, user_id, thread_id)
    except NotFoundError:
        return False
    return True


def _restore(memory: Memory, importer: Importer, file: File, progress: Progress) -> None:
    consent: Consent = "automatic"
    for line in own.read(file):
        consent = line.consent if isinstance(line, own.Header) else consent
        progress("Checking", file.position, file.size)
    # First, since a running app extracts as the messages arrive. Memory that is off would refuse them.
    _tighten(importer, "ask_always" if consent == "off" else consent)
    restorer, filer = Restorer(importer), Filer(importer)
    rest: defaultdict[type, list[Any]] = defaultdict(list)
    for batch in _batches(own.read(file)):
        if isinstance(batch[0], Entry):
            restorer.entries(batch)
        elif isinstance(batch[0], Note):
            filer.revisions(batch)
        else:
            rest[type(batch[0])] += batch
        progress("Importing", file.position, file.size)
    restorer.link()
    restorer.reviews(rest[Held])
    restorer.filings(rest[Filing])
    if not importer.terms.dry_run:
        private = [thread_id for (thread_id,) in rest[own.Private] if _claim(memory, importer, thread_id)]
        with importer.writing() as ledger:
            for thread_id in private:
                ledger.make_private(thread_id)
    _tighten(importer, consent)


def _tighten(importer: Importer, consent: Consent) -> None:
    """An old export must not undo a stricter choice."""
    if not importer.terms.dry_run:
        with importer.writing() as ledger:
            ledger.set_consent(max(consent, ledger.owner.consent, key=get_args(Consent).index))


def _batches(lines: Iterable[own.Line]) -> Iterator[list[Any]]:
    """Runs of lines that go to the gate together."""
    for _, run in groupby(lines, key=lambda line: isinstance(line, Entry) or type(line)):
        batch: list[own.Line] = []
        chars = 0
        for line in run:
            batch.append(line)
            chars += len(getattr(line.message if isinstance(line, Stored) else line, "text", ""))
            if len(batch) == BATCH_RECORDS or chars >= BATCH_CHARS:
                yield batch
                batch, chars = [], 0
        if batch:
            yield batch
