"""Brings a user's history in from another product, or from an export of ours."""

from collections.abc import Collection
from typing import Literal

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.imports import ImportReport
from factkeep.domain.inputs import checked_id
from factkeep.domain.progress import Progress, unreported
from factkeep.domain.scope import Scope
from factkeep.gate.imports.importer import Importer, Terms
from factkeep.interchange import sources
from factkeep.interchange.drafting import write
from factkeep.interchange.files import File
from factkeep.interchange.restoring import restore
from factkeep.memory import Memory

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
            importer = Importer(memory.gate, memory.ledger, scope, terms, report)
            try:
                if isinstance(records, File):
                    restore(memory, importer, records, progress)
                else:
                    write(importer, format, records)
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
