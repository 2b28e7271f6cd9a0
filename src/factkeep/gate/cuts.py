"""Forgetting part of a note: its lines leave every revision, and the rest of the note stays."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from factkeep.domain.front_matter import split
from factkeep.domain.items import Item, Message, Version
from factkeep.domain.notes import Note, Write
from factkeep.gate import filings
from factkeep.gate.echoes import Claim
from factkeep.gate.notes import store
from factkeep.stores.ledger import notes
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction

BY_HAND = "vault"
"""The writer of a revision that copies a file in the user's folder."""
FORGET = "forget"
"""The writer of the revision that a cut leaves."""

_BOOKMARK = "vault.cuts"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Cut(NamedTuple):
    """The digests of the lines that were cut, by which a vault finds them in a file."""

    ours: list[str]
    theirs: list[str]
    """The user wrote these by hand."""


def cut_of(reader: Reader, revision: int) -> Cut:
    return Cut(*(reader.bookmark(_BOOKMARK) or {}).get(str(revision), ([], [])))


def line_digest(reader: Reader, line: str) -> str:
    return reader.codec.digest("line", line.strip()).hex()


def without(reader: Reader, text: str, digests: Collection[str]) -> str:
    if not digests:
        return text
    return "".join(line for line in _lines(text) if line_digest(reader, line) not in digests)


def filed_in(reader: Reader, chosen: Sequence[Item]) -> list[Version]:
    """The facts behind the lines that were filed in those of the items that are sections of notes."""
    sections = _sections(chosen)
    filed = filings.filings(reader) if sections else ()
    behind = (f for f in filed for s in sections if f.path == s.metadata["path"] and f.text in s.text)
    return [version for filing in behind for fact in filing.facts for version in reader.history(fact)]


def follow(ledger: Transaction, forgotten: Sequence[Item]) -> None:
    """Cuts out of their notes the sections among the items, and each filed line whose fact has gone."""
    numbers: defaultdict[str, set[int]] = defaultdict(set)
    for section in _sections(forgotten):
        numbers[section.metadata["path"]].update(range(section.metadata["line"] - 1, section.metadata["last_line"]))
    for path, note in notes.current(ledger, numbers).items():
        # A section on the first line of front matter stands for all of it.
        head = range(len(_lines(split(note.text)[0].removeprefix("\ufeff"))) if 0 in numbers[path] else 0)
        lines, cut = _lines(note.text), numbers[path].union(head)
        kept = "".join(line for number, line in enumerate(lines) if number not in cut)
        _cut(ledger, path, [line for number, line in enumerate(lines) if number in cut], kept)
    _cut_filed(ledger)


def _sections(items: Sequence[Item]) -> list[Message]:
    return [item for item in items if isinstance(item, Message) and item.origin == "note"]


def _cut_filed(ledger: Transaction) -> None:
    before = filings.filings(ledger)
    standing = ledger.items({fact for filing in before for fact in filing.facts})
    gone = [f for f in before if not all(fact in standing or ledger.history(fact) for fact in f.facts)]
    if not gone:
        return
    filings.save(ledger, [filing for filing in before if filing not in gone])
    for path in {filing.path for filing in gone}:
        texts = [filing.text for filing in gone if filing.path == path]
        history = notes.history(ledger, path)
        if lines := {line for note in history for line in _lines(note.text) if any(text in line for text in texts)}:
            _cut(ledger, path, lines, "".join(line for line in _lines(history[-1].text) if line not in lines))


def _cut(ledger: Transaction, path: str, lines: Collection[str], kept: str) -> None:
    history = notes.history(ledger, path)
    staying = {line.strip() for line in _lines(kept)}
    gone = {line.strip() for line in lines} - staying - {""}
    theirs = {line for line in gone if _first_writer(history, line) == BY_HAND}
    # An older wording of a line gives it away as well.
    claims = [Claim(line) for line in gone]
    older = {line.strip() for note in history for line in _lines(note.text)} - staying - gone
    doomed = gone | {line for line in older if any(claim.restated_by(line) for claim in claims)}
    if not history[-1].deleted and history[-1].text != kept:
        write = Write(path, kept, None, mirrored=True)
        [new] = store(ledger, [write], author=history[-1].author, writer=FORGET, reason="Forget part of a note")
        digests = [[line_digest(ledger, line) for line in some] for some in (gone - theirs, theirs)]
        ledger.set_bookmark(_BOOKMARK, (ledger.bookmark(_BOOKMARK) or {}) | {str(new.revision): digests})
    for note in history:
        text = "".join(line for line in _lines(note.text) if line.strip() not in doomed)
        if text != note.text:
            notes.rewrite(ledger, replace(note, text=text, reason=""))


def _first_writer(history: Sequence[Note], line: str) -> str:
    return next(note.writer for note in history if line in note.text)


def _lines(text: str) -> list[str]:
    return _LINE.findall(text)
