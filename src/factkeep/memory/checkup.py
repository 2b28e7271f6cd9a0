"""`memory.vault.doctor`: runs the rules over a user's notes, looks at the stores, and mends what is safe to."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from factkeep.domain.errors import FactkeepError, StorageError
from factkeep.domain.notes import Note
from factkeep.domain.scope import Scope
from factkeep.memory.notes import Notes
from factkeep.memory.parts import Parts
from factkeep.memory.turns import CONTEXT_TOKENS
from factkeep.stores.ledger import accounts
from factkeep.stores.ledger.jobs import EMBED
from factkeep.stores.transfer.source import left_behind
from factkeep.vault import doctor
from factkeep.vault.doctor import Checkup, Finding
from factkeep.vault.naming import is_read_only
from factkeep.vault.state import Standing


def checkup(parts: Parts, notes: Notes, user_id: str, *, fix: bool) -> Checkup:
    found, now = notes.list(user_id=user_id), parts.vaults.sync(user_id)
    tokens, costly = doctor.system_cost(found)
    findings = (
        *([Finding("store", "", now.paused)] if now.paused else ()),
        *_stores(parts, user_id, fix=fix),
        *(Finding("file", path, _sentence(why)) for path, why in sorted(now.problems.items())),
        *costly,
        *_overfull(parts, user_id),
        *doctor.misfiled(found, partial(_changed, now), datetime.now().astimezone()),
        *doctor.duplicates(found),
        *_links(notes, found, user_id, fix=fix),
    )
    return Checkup(findings, len(found), tokens)


def _overfull(parts: Parts, user_id: str) -> Iterator[Finding]:
    if omitted := parts.recall.context(Scope(user_id), "", max_tokens=CONTEXT_TOKENS, now=None).omitted:
        message = f"{omitted:,} of the pinned facts and standing instructions do not fit the prompt. Unpin some."
        yield Finding("store", "", message)


def _links(notes: Notes, found: Sequence[Note], user_id: str, *, fix: bool) -> Iterator[Finding]:
    for note, name, path in doctor.broken_links(found, doctor.moves_in(notes.changes(user_id=user_id))):
        if path is None:
            yield Finding("link", note.path, f"[[{name}]] leads nowhere. Write that note, or change the link.")
            continue
        finding = Finding(
            "link", note.path, f"[[{name}]] is now {path}.", fixable=not is_read_only(note.path, note.text)
        )
        if fix and finding.fixable:
            mend = partial(doctor.relinked, name=name, path=path)
            notes.edit(note.path, mend, user_id=user_id, writer="doctor", reason=f"Mend the link to {path}")
        yield replace(finding, fixed=fix and finding.fixable)


def _stores(parts: Parts, user_id: str, *, fix: bool) -> Iterator[Finding]:
    before = after = accounts.status(parts.ledger, user_id)
    stuck = _embedding_has_failed(parts, user_id)
    if fix and (before.failed or stuck):
        # What still fails is reported below.
        with suppress(FactkeepError):
            parts.worker.flush(user_id)
        after = accounts.status(parts.ledger, user_id)
    if before.failed:
        message = f"Extraction failed for {before.failed:,} of the messages. {after.last_error or ''}".strip()
        yield Finding("store", "", message, fixable=True, fixed=not after.failed)
    if stuck:
        message = f"The embedder failed, so only keywords find {before.unembedded:,} of the items."
        yield Finding("store", "", message, fixable=True, fixed=not after.unembedded)
    try:
        parts.indexer.sync(wait=True)
    except StorageError as error:
        yield Finding("store", "", str(error))
    yield from (Finding("store", "", reminder) for reminder in left_behind(parts.settings))


def _embedding_has_failed(parts: Parts, user_id: str) -> bool:
    """Items that only wait their turn are no fault. They are embedded oldest first, so the oldest tells."""
    jobs = parts.ledger.jobs
    oldest = (
        job for backlog in jobs.backlogs(EMBED, user_id) for job in jobs.next(EMBED, backlog, 1, after=0, due=None)
    )
    return any(job.attempts for job in oldest)


def _changed(vault: Standing, note: Note) -> datetime:
    """A file that was brought along is older than its first revision."""
    if vault.folder:
        with suppress(OSError):
            return min(note.at, datetime.fromtimestamp((vault.folder / note.path).lstat().st_mtime, UTC))
    return note.at


def _sentence(why: str) -> str:
    return why if why.endswith(".") else f"It is not in step: {why}."
