"""`memory.vault.doctor`: checks a user's notes and the stores, and repairs what is safe to repair."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import partial

from factkeep.domain.errors import FactkeepError, StorageError
from factkeep.domain.notes import Note, role_of
from factkeep.domain.scope import Scope
from factkeep.language.text import terms
from factkeep.models.prompting import tokens_in
from factkeep.notes import front_matter
from factkeep.notes.block import Block, core_memory
from factkeep.notes.notes import Notes
from factkeep.notes.vault.files import is_note
from factkeep.notes.vault.links import links_in, relinked
from factkeep.notes.vault.naming import Names, folded, is_read_only
from factkeep.notes.vault.projects import Project, projects_in
from factkeep.notes.vault.state import VaultStatus
from factkeep.notes.vault.sync import VaultSync
from factkeep.recall import Recall
from factkeep.recall.context import CONTEXT_TOKENS
from factkeep.stores.ledger import accounts, overview
from factkeep.stores.ledger.jobs import EMBED
from factkeep.stores.sqlite_files import leftover_file_warnings

SYSTEM_TOKENS = 3000
"""A little more than two blocks at their default limit."""
STALE_DAYS = 60

_MIN_DUPLICATE_TERMS = 3
_NOT_IN_FOLDER = "It is not in the folder, which takes only Markdown files that are not hidden. Rename it."
_ATTACHMENT = re.compile(r"\.(?!md$|markdown$)[a-z][a-z0-9]{1,9}$", re.IGNORECASE)
_CONFLICT = re.compile(r" \(conflict \d+\)\.\w+$")


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    """One of: duplicate, conflict, link, system, finished, stale, area, project, file, store."""
    path: str
    message: str
    """What is wrong, and what to do about it."""
    fixable: bool = False
    fixed: bool = False


@dataclass(frozen=True, slots=True)
class Checkup:
    findings: tuple[Finding, ...]
    notes: int
    system_tokens: int
    """What the notes under system/ add to every prompt."""


def duplicates(notes: Sequence[Note]) -> Iterator[Finding]:
    """Notes with the same words in the same order, whatever their case, markup and front matter."""
    first: dict[tuple[str, ...], str] = {}
    for note in sorted(notes, key=lambda note: (len(note.path), note.path)):
        if _CONFLICT.search(note.path):
            yield Finding("conflict", note.path, "The other text of a note changed on both sides. Merge and delete it.")
        elif role_of(note.path) != "archives":
            body = re.sub(r"\A\s*# .*", "", front_matter.split(note.text)[1])
            words = tuple(re.findall(r"\w+", body.casefold()))
            if len(terms(body[:200])) >= _MIN_DUPLICATE_TERMS and first.setdefault(words, note.path) != note.path:
                yield Finding("duplicate", note.path, f"It says the same as {first[words]}. Keep one.")


def broken_links(notes: Sequence[Note], moves: Mapping[str, str]) -> Iterator[tuple[Note, str, str | None]]:
    """Yields each broken link as its note, its name, and the target's new path if there is exactly one candidate."""
    names, former = Names(note.path for note in notes), Names(moves)
    for note in notes:
        for name in links_in(note.text) if role_of(note.path) != "archives" else ():
            if names.resolve_link(name, note.path) or _ATTACHMENT.search(name):
                continue
            gone = former.ending_with(name)
            now = [moves[path] for path in gone] or names.ending_with(name.rpartition("/")[2])
            yield note, name, now[0] if len(now) == 1 and names.exact(now[0]) else None


def _mended(text: str | None, name: str, path: str) -> str:
    target = path.removesuffix(".md") if folded(name) == name.casefold() else path
    return relinked(text or "", name, target)


def moves_in(revisions: Sequence[Note]) -> dict[str, str]:
    """Maps each path that a note was moved from to the last path that it was moved to."""
    formerly: defaultdict[str, list[str]] = defaultdict(list)
    for note in revisions:
        if note.moved_from:
            formerly[note.path] = [*formerly.pop(note.moved_from, ()), note.moved_from]
    return {old: path for path, olds in formerly.items() for old in olds}


def system_cost(notes: Sequence[Note]) -> tuple[int, list[Finding]]:
    blocks = [Block.of(note) for note in notes if role_of(note.path) == "system"]
    costs = {block.path: tokens_in(block.text) for block in blocks}
    findings = [
        Finding("system", b.path, f"It has {len(b.text):,} characters and its limit is {b.limit:,}. Shorten it.")
        for b in blocks
        if len(b.text) > b.limit
    ]
    if (total := tokens_in(core_memory(blocks))) > SYSTEM_TOKENS:
        path = max(costs, key=costs.__getitem__)
        message = (
            f"system/ adds {total:,} tokens to every prompt, {costs[path]:,} from here. Move details to Resources."
        )
        findings.append(Finding("system", path, message))
    return total, findings


def misfiled(notes: Sequence[Note], last_changed: Callable[[Note], datetime], now: datetime) -> Iterator[Finding]:
    """Finds projects that are finished, stale or without an end date, and areas that have an end date."""
    for project in projects_in(notes):
        path, idle = project.note.path, (now - max(map(last_changed, project.notes))).days
        if why := why_finished(project, now.date()):
            yield Finding("finished", path, f"{why} Archive it, if it is over.")
        elif not project.end:
            yield Finding("area", path, "It has no end date. Give it a `due:`, or move it to Areas.")
        if not why and idle >= STALE_DAYS:
            yield Finding("stale", path, f"It has not changed for {idle} days. Take it up again, or archive it.")
    for area in projects_in(notes, "areas"):
        # A note whose title is only a date, such as "2025-03-01", is a journal entry and not a deadline.
        if area.stated_end and re.search(r"[^\W\d]{3}", area.name.replace(area.stated_end, "")):
            yield Finding("project", area.note.path, f"It has an end ({area.stated_end}). Move it to Projects.")


def why_finished(project: Project, today: date) -> str | None:
    if project.is_finished:
        return "It is marked as finished."
    if project.is_ticked_off:
        return "All of its tasks are ticked."
    return f"It was due on {project.due}." if project.due and project.due < today else None


class Doctor:
    """Runs the checks. `flush` runs a user's queued jobs."""

    def __init__(self, vaults: VaultSync, notes: Notes, recall: Recall, flush: Callable[[str], None]) -> None:
        self._storage = vaults.storage
        self._vaults = vaults
        self._notes = notes
        self._recall = recall
        self._flush = flush

    def run(self, user_id: str, *, fix: bool) -> Checkup:
        notes, status = self._notes.list(user_id=user_id), self._vaults.sync(user_id)
        tokens, system_findings = system_cost(notes)
        findings = (
            *([Finding("store", "", status.paused)] if status.paused else ()),
            *self._check_stores(user_id, fix=fix),
            *(Finding("file", path, _sentence(why)) for path, why in sorted(status.problems.items())),
            *(Finding("file", n.path, _NOT_IN_FOLDER) for n in notes if status.folder and not is_note(n.path)),
            *system_findings,
            *self._check_pinned_facts(user_id),
            *misfiled(notes, partial(_last_changed, status), datetime.now().astimezone()),
            *duplicates(notes),
            *self._check_links(notes, user_id, fix=fix),
        )
        return Checkup(findings, len(notes), tokens)

    def _check_pinned_facts(self, user_id: str) -> Iterator[Finding]:
        if omitted := self._recall.context(Scope(user_id), "", max_tokens=CONTEXT_TOKENS, now=None).omitted:
            message = f"{omitted:,} of the pinned facts and standing instructions do not fit the prompt. Unpin some."
            yield Finding("store", "", message)

    def _check_links(self, found: Sequence[Note], user_id: str, *, fix: bool) -> Iterator[Finding]:
        for note, name, path in broken_links(found, moves_in(self._notes.changes(user_id=user_id))):
            if path is None:
                yield Finding("link", note.path, f"[[{name}]] leads nowhere. Write that note, or change the link.")
                continue
            finding = Finding(
                "link", note.path, f"[[{name}]] is now {path}.", fixable=not is_read_only(note.path, note.text)
            )
            if fix and finding.fixable:
                repair = partial(_mended, name=name, path=path)
                self._notes.edit(note.path, repair, user_id=user_id, writer="doctor", reason=f"Mend the link to {path}")
            yield replace(finding, fixed=fix and finding.fixable)

    def _check_stores(self, user_id: str, *, fix: bool) -> Iterator[Finding]:
        before = after = accounts.status(self._storage.ledger, user_id)
        stuck = self._embedding_has_failed(user_id)
        if fix and (before.failed or stuck):
            # What still fails is reported below.
            with suppress(FactkeepError):
                self._flush(user_id)
            after = accounts.status(self._storage.ledger, user_id)
        if before.failed:
            message = f"Extraction failed for {before.failed:,} of the messages. {after.last_error or ''}".strip()
            yield Finding("store", "", message, fixable=True, fixed=not after.failed)
        if stuck:
            message = f"The embedder failed, so only keywords find {before.unembedded:,} of the items."
            yield Finding("store", "", message, fixable=True, fixed=not after.unembedded)
        ledger = self._storage.ledger
        if others := overview.count_failed(ledger, None) - overview.count_failed(ledger, user_id):
            message = f"{others:,} of other users' jobs failed. An operator can list them with `factkeep jobs`."
            yield Finding("store", "", message)
        try:
            self._storage.indexer.sync(wait=True)
        except StorageError as error:
            yield Finding("store", "", str(error))
        yield from (Finding("store", "", reminder) for reminder in leftover_file_warnings(self._storage.settings))

    def _embedding_has_failed(self, user_id: str) -> bool:
        """Tells failed jobs from ones that are only waiting. Jobs run oldest first, so it checks only the oldest."""
        jobs = self._storage.ledger.jobs
        oldest = (
            job for backlog in jobs.backlogs(EMBED, user_id) for job in jobs.next(EMBED, backlog, 1, after=0, due=None)
        )
        return any(job.attempts for job in oldest)


def _last_changed(vault: VaultStatus, note: Note) -> datetime:
    """When a note last changed. A file that predates the vault is older than its first revision says."""
    if vault.folder:
        with suppress(OSError):
            return min(note.at, datetime.fromtimestamp((vault.folder / note.path).lstat().st_mtime, UTC))
    return note.at


def _sentence(why: str) -> str:
    return why if why.endswith(".") else f"It is not in step: {why}."
