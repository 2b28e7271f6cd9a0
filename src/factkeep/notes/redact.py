"""Forgetting part of a note: its lines leave every revision, and the rest of the note stays."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.notes import SYSTEM, Note, Write
from factkeep.domain.spans import blank
from factkeep.facts.echoes import Claim, Claims, sentences_that
from factkeep.language.text import sentences
from factkeep.notes.block import Block
from factkeep.notes.front_matter import split
from factkeep.notes.writes import load_filings, save_filings, store_changes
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


class Redaction(NamedTuple):
    """The lines that were cut. They are stored as digests, by which a vault finds them in a file."""

    ours: list[str]
    theirs: list[str]
    """The user wrote these by hand."""


def redaction_of(reader: Reader, revision: int) -> Redaction:
    return Redaction(*(reader.bookmark(_BOOKMARK) or {}).get(str(revision), ([], [])))


def without_lines(reader: Reader, text: str, digests: Collection[str]) -> str:
    """`text` with neither the lines nor the sentences that have these digests."""
    return _without(text, lambda part: _digest(reader, part) in digests) if digests else text


def facts_filed_in(reader: Reader, chosen: Sequence[Item]) -> list[Version]:
    """The facts behind the lines that were filed in those of the items that are sections of notes."""
    sections = _sections(chosen)
    filed = load_filings(reader) if sections else ()
    behind = (f for f in filed for s in sections if f.path == s.metadata["path"] and f.text in s.text)
    return [version for filing in behind for fact in filing.facts for version in reader.history(fact)]


def redact_blocks(tx: Transaction, goes: Callable[[str, str], bool]) -> None:
    """Cuts each sentence that `goes`, given its writer, out of the core blocks. What a person wrote is theirs."""
    # A block that has been deleted still has a history, which the audit trail and old replies show.
    for block in {note.path: note for note in (*notes.deleted_from(tx, SYSTEM), *notes.listed(tx, SYSTEM))}.values():
        history = [] if Block.of(block).read_only else notes.history(tx, block.path)
        writers = {sentence: note.writer for note in reversed(history) for sentence in _sentences(note.text)}
        if gone := {one for one, writer in writers.items() if writer != BY_HAND and goes(one, writer)}:
            _rewrite(tx, history, _without(block.text, gone.__contains__), Redaction([*gone], []), gone)


def redact_notes(tx: Transaction, forgotten: Sequence[Item]) -> None:
    """Cuts out of their notes the sections among the items, and each filed line whose fact has gone."""
    numbers: defaultdict[str, set[int]] = defaultdict(set)
    for section in _sections(forgotten):
        numbers[section.metadata["path"]].update(range(section.metadata["line"] - 1, section.metadata["last_line"]))
    for path, note in notes.current(tx, numbers).items():
        # A section on the first line of front matter stands for all of it.
        head = range(len(_lines(split(note.text)[0].removeprefix("\ufeff"))) if 0 in numbers[path] else 0)
        lines, cut = _lines(note.text), numbers[path].union(head)
        kept = "".join(line for number, line in enumerate(lines) if number not in cut)
        _cut_lines(tx, notes.history(tx, path), lines, kept)

    filed = load_filings(tx)
    existing = tx.items({fact for filing in filed for fact in filing.facts})
    if gone := [f for f in filed if not all(fact in existing or tx.history(fact) for fact in f.facts)]:
        save_filings(tx, [filing for filing in filed if filing not in gone])
    for path in {filing.path for filing in gone}:
        texts = [filing.text for filing in gone if filing.path == path]
        history = notes.history(tx, path)
        if told := {line for note in history for line in _lines(note.text) if any(text in line for text in texts)}:
            _cut_lines(tx, history, told, "".join(line for line in _lines(history[-1].text) if line not in told))


def _cut_lines(tx: Transaction, history: Sequence[Note], lines: Collection[str], kept: str) -> None:
    """Leaves the note as `kept`, and takes those of the lines that are not in it out of every revision."""
    staying = {line.strip() for line in _lines(kept)}
    gone = {line.strip() for line in lines} - staying - {""}
    theirs = {line for line in gone if next(note.writer for note in history if line in note.text) == BY_HAND}
    # An older wording of a line gives it away as well.
    older = {line.strip() for note in history for line in _lines(note.text)} - staying
    doomed = gone.union(filter(Claims(map(Claim, gone)).restated_by, older))
    _rewrite(tx, history, kept, Redaction([*gone - theirs], [*theirs]), doomed)


def _rewrite(tx: Transaction, history: Sequence[Note], kept: str, cut: Redaction, doomed: Collection[str]) -> None:
    """Adds `kept` as the note's next revision, tells the vault of the `cut`, and clears `doomed` out of the past."""
    last = history[-1]
    if not last.deleted and last.text != kept:
        write = Write(last.path, kept, None)
        [new] = store_changes(tx, [write], author=last.author, writer=FORGET, reason="Forget part of a note")
        digests = [[_digest(tx, part) for part in parts] for parts in cut]
        tx.set_bookmark(_BOOKMARK, (tx.bookmark(_BOOKMARK) or {}) | {str(new.revision): digests})
    for note in history:
        if (text := _without(note.text, doomed.__contains__)) != note.text:
            notes.rewrite(tx, replace(note, text=text, reason=""))


def _without(text: str, goes: Callable[[str], bool]) -> str:
    text = "".join(line for line in _lines(text) if not goes(line.strip()))
    head, body = split(text)
    return head + _BLANKED.sub("", blank(body, spans)) if (spans := sentences_that(goes, body)) else text


def _sections(items: Sequence[Item]) -> list[Message]:
    return [item for item in items if isinstance(item, Message) and item.origin == "note"]


def _digest(reader: Reader, part: str) -> str:
    return reader.codec.digest("line", part).hex()


def _lines(text: str) -> list[str]:
    return _LINE.findall(text)


def _sentences(text: str) -> list[str]:
    body = split(text)[1]
    return [body[start:end] for start, end in sentences(body)]
