"""The audit of a user's notes. Each rule reads them and returns findings; none changes anything."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from factkeep.domain import front_matter
from factkeep.domain.blocks import Block
from factkeep.domain.layout import role_of
from factkeep.domain.notes import Note
from factkeep.domain.text import terms
from factkeep.prompts.paging import core_memory
from factkeep.recall.packing import tokens_in
from factkeep.vault.naming import Names, folded, links_in
from factkeep.vault.projects import Project, projects_in

SYSTEM_TOKENS = 3000
"""A little more than two blocks at their default limit."""
STALE_DAYS = 60

_FEWEST_TERMS = 3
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
            if len(terms(body[:200])) >= _FEWEST_TERMS and first.setdefault(words, note.path) != note.path:
                yield Finding("duplicate", note.path, f"It says the same as {first[words]}. Keep one.")


def broken_links(notes: Sequence[Note], moves: Mapping[str, str]) -> Iterator[tuple[Note, str, str | None]]:
    """Each link that leads nowhere as it is written, with where its note has gone if that is certain."""
    names, former = Names(note.path for note in notes), Names(moves)
    for note in notes:
        for name in links_in(note.text) if role_of(note.path) != "archives" else ():
            if names.written(name, note.path) or _ATTACHMENT.search(name):
                continue
            gone = former.ending(name)
            now = [moves[path] for path in gone] or names.ending(name.rpartition("/")[2])
            yield note, name, now[0] if len(now) == 1 and names.exact(now[0]) else None


def relinked(text: str | None, name: str, path: str) -> str:
    target = path.removesuffix(".md") if folded(name) == name.casefold() else path
    return re.sub(rf"(?<=\[\[) *{re.escape(name)} *(?=\\?[\]|#^])", lambda _: target, text or "")


def moves_in(revisions: Sequence[Note]) -> dict[str, str]:
    """For each path that a note has left, the last that it went to."""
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


def misfiled(notes: Sequence[Note], changed: Callable[[Note], datetime], now: datetime) -> Iterator[Finding]:
    """Projects that are over, asleep or endless, and areas that have an end."""
    for project in projects_in(notes):
        path, idle = project.note.path, (now - max(map(changed, project.notes))).days
        if why := why_finished(project, now.date()):
            yield Finding("finished", path, f"{why} Archive it, if it is over.")
        elif not project.end:
            yield Finding("area", path, "It has no end date. Give it a `due:`, or move it to Areas.")
        if not why and idle >= STALE_DAYS:
            yield Finding("stale", path, f"It has not changed for {idle} days. Take it up again, or archive it.")
    for area in projects_in(notes, "areas"):
        # A dated title such as "2025-03-01" is a journal's.
        if area.stated_end and re.search(r"[^\W\d]{3}", area.name.replace(area.stated_end, "")):
            yield Finding("project", area.note.path, f"It has an end ({area.stated_end}). Move it to Projects.")


def why_finished(project: Project, today: date) -> str | None:
    if project.is_finished:
        return "It is marked as finished."
    if project.is_ticked_off:
        return "All of its tasks are ticked."
    return f"It was due on {project.due}." if project.due and project.due < today else None
