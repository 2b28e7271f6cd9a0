"""Files a project's decisions and lessons in its note, each with a fact behind it that quotes the user."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from factkeep.domain.items import Version
from factkeep.domain.notes import Write
from factkeep.domain.spans import overlaps
from factkeep.gate import filings
from factkeep.gate.admission import admit
from factkeep.gate.drafts import Draft
from factkeep.gate.notes import store
from factkeep.stores.ledger import notes
from factkeep.stores.ledger.transaction import Transaction
from factkeep.vault.naming import is_read_only

WRITER = "sleeptime"

_HEADINGS = {"decision": "Decisions", "lesson": "Lessons"}
_FENCE = re.compile(r"\s*(?:```|~~~)")
_HEADING = re.compile(r"#{1,6} +(.*)")


class Filed(NamedTuple):
    path: str
    kind: str
    """Either "decision" or "lesson"."""
    text: str


def file(ledger: Transaction, user_id: str, path: str, found: Sequence[tuple[str, Draft]]) -> list[Filed]:
    """Adds those that the note lacks and the gate admits, as one revision. It makes the note if there is none."""
    note = notes.current(ledger, [path]).get(path)
    text = note.text if note else f"# {path.rpartition('/')[2].removesuffix('.md')}\n"
    if is_read_only(path, text):
        return []
    known, filed = filings.filings(ledger), []
    for kind, draft in found:
        line = " ".join(draft.version.text.split())
        if line.casefold().rstrip(".") in " ".join(text.casefold().split()):
            continue
        if facts := _facts(ledger, draft):
            text = with_line(text, _HEADINGS[kind], f"- {draft.said_at.date()}: {line}")
            known.append(filings.Filing(path, line, facts))
            filed.append(Filed(path, kind, line))
    if filed:
        filings.save(ledger, known)
        reason = f"File {' and '.join(sorted({f'{one.kind}s' for one in filed}))} from the chat"
        store(ledger, [Write(path, text, None)], author=user_id, writer=WRITER, reason=reason)
    return filed


def with_line(text: str, heading: str, line: str) -> str:
    """`text` with `line` at the end of the section under `heading`, which is added if it is missing."""
    lines, fenced, start = text.split("\n"), False, None
    end = len(lines)
    for number, one in enumerate(lines):
        fenced ^= bool(_FENCE.match(one))
        if not fenced and (title := _HEADING.match(one)):
            if start is not None:
                end = number
                break
            if heading.casefold().removesuffix("s") in title[1].casefold() and one.startswith("##"):
                start = number
    while end and not lines[end - 1].strip():
        end -= 1
    added = ["", f"## {heading}", "", line] if start is None else ["", line] if end == start + 1 else [line]
    return "\n".join([*lines[:end], *added, *(lines[end:] or [""])])


def _facts(ledger: Transaction, draft: Draft) -> list[int]:
    """The facts that already quote these words, else a new one."""
    [cited] = draft.version.citations
    quoting = [
        item
        for item in ledger.resting_on([cited.message])
        if isinstance(item, Version)
        and any(
            c.message == cited.message and overlaps((c.start, c.end), (cited.start, cited.end)) for c in item.citations
        )
    ]
    if quoting:
        return sorted({version.fact for version in quoting if version.holds_at(ledger.owner.now)})
    admitted = admit(ledger, draft)
    return [admitted.fact] if isinstance(admitted, Version) else []
