"""Lines that were filed in a note from a conversation, and the facts that stand behind them.

Once a line is filed the note has the last word: changing the line there ends its facts, so that what was first
said is not recalled against the correction.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from factkeep.domain.notes import Note
from factkeep.gate import versions
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction

_BOOKMARK = "vault.filed"


class Filing(NamedTuple):
    path: str
    text: str
    facts: list[int]
    corrected: bool = False


def filings(reader: Reader) -> list[Filing]:
    return [Filing(*filing) for filing in reader.bookmark(_BOOKMARK) or ()]


def save(ledger: Transaction, all_filings: Sequence[Filing]) -> None:
    ledger.set_bookmark(_BOOKMARK, [list(filing) for filing in all_filings] or None)


def follow(ledger: Transaction, revisions: Sequence[Note]) -> None:
    """Keeps up with notes that have just been moved or rewritten."""
    before = after = filings(ledger)
    for note in revisions if before else ():
        words = " ".join(note.text.split())
        after = [_followed(ledger, f, note, words) if f.path == (note.moved_from or note.path) else f for f in after]
    if after != before:
        save(ledger, after)


def _followed(ledger: Transaction, filing: Filing, note: Note, words: str) -> Filing:
    if filing.corrected or note.deleted or filing.text in words:
        return filing._replace(path=note.path)
    for history in filter(None, map(ledger.history, filing.facts)):
        if not (last := history[-1]).retired and not last.pinned:
            ended = replace(last, retired=True, at=max(ledger.owner.now, last.at), citations=(), writer=note.writer)
            versions.append(ledger, history, replace(ended, reason=f"It was changed in {note.path}."))
    return filing._replace(path=note.path, corrected=True)
