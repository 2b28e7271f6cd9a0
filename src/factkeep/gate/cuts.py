"""Forgetting part of a note: its lines leave every revision, and the rest of the note stays."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from factkeep.domain.blocks import Block
from factkeep.domain.front_matter import split
from factkeep.domain.items import Item, Message, Version
from factkeep.domain.notes import SYSTEM, Note, Write
from factkeep.domain.spans import blank
from factkeep.domain.text import sentences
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
_BLANKED = re.compile(r"^\x00[\x00 ]*\r?\n|\x00+ ?", re.MULTILINE)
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
    """`text` with neither the lines nor the sentences that have these digests."""
    if not digests:
        return text
    text = "".join(line for line in _lines(text) if line_digest(reader, line) not in digests)
    return _without_sentences(text, {s for s in _sentences(text) if line_digest(reader, s) in digests})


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


def from_blocks(ledger: Transaction, claims: Sequence[Claim]) -> None:
    """Takes forgotten claims out of every revision of the core blocks. What a person wrote in a file is theirs."""
    for block in notes.listed(ledger, SYSTEM) if claims else ():
        history = notes.history(ledger, block.path)
        writers = {sentence: note.writer for note in reversed(history) for sentence in _sentences(note.text)}
        doomed = {s for s, writer in writers.items() if writer != BY_HAND and any(c.restated_by(s) for c in claims)}
        if doomed and not Block.of(block).read_only:
            if (kept := _without_sentences(block.text, doomed)) != block.text:
                _store(ledger, block, kept, doomed, ())
            for note in history:
                notes.rewrite(ledger, replace(note, text=_without_sentences(note.text, doomed)))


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
        _store(ledger, history[-1], kept, gone - theirs, theirs)
    for note in history:
        text = "".join(line for line in _lines(note.text) if line.strip() not in doomed)
        if text != note.text:
            notes.rewrite(ledger, replace(note, text=text, reason=""))


def _store(ledger: Transaction, note: Note, kept: str, ours: Collection[str], theirs: Collection[str]) -> None:
    write = Write(note.path, kept, None)
    [new] = store(ledger, [write], author=note.author, writer=FORGET, reason="Forget part of a note")
    digests = [[line_digest(ledger, line) for line in some] for some in (ours, theirs)]
    ledger.set_bookmark(_BOOKMARK, (ledger.bookmark(_BOOKMARK) or {}) | {str(new.revision): digests})


def _first_writer(history: Sequence[Note], line: str) -> str:
    return next(note.writer for note in history if line in note.text)


def _lines(text: str) -> list[str]:
    return _LINE.findall(text)


def _sentences(text: str) -> list[str]:
    body = split(text)[1]
    return [body[start:end] for start, end in sentences(body)]


def _without_sentences(text: str, doomed: Collection[str]) -> str:
    head, body = split(text)
    spans = [(start, end) for start, end in sentences(body) if body[start:end] in doomed]
    return head + _BLANKED.sub("", blank(body, spans)) if spans else text
