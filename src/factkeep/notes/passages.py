"""Splits notes and documents into passages, and updates the stored passages when the text changes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from factkeep.domain.items import Message, Origin
from factkeep.domain.scope import GENERAL, Place
from factkeep.notes import front_matter
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MARKDOWN = frozenset({".md", ".markdown", ".mdx"})
# A passage ends at the first paragraph break after the target length, so an edit seldom moves later boundaries.
_TARGET_CHARS = 400
_MAX_CHARS = 1200
MAX_HEADING_CHARS = 120
_LINE_END = re.compile(r"\r\n?|\n")
_PIECE = re.compile(rf".{{1,{_MAX_CHARS}}}\Z|.{{{_TARGET_CHARS},{_MAX_CHARS - 1}}}[\s。]|.{{{_MAX_CHARS}}}")


class Section(NamedTuple):
    text: str
    heading: str
    """The headings above it, outermost first, joined by " > "."""
    line: int = 0
    last_line: int = 0
    page: int = 0
    cell: int = 0
    """A text file has lines, a PDF has pages and a notebook has cells. Each counts from 1, and is 0 elsewhere."""


def sections(text: str, path: str = "") -> list[Section]:
    """The parts of the file at `path`, in order. Markdown is cut at its headings, and loses its front matter."""
    if PurePosixPath(path).suffix.lower() not in MARKDOWN:
        lines = _LINE_END.split(text.removeprefix("\ufeff"))
        return list(_pack_lines(lines, range(len(lines)), ""))
    head, body = front_matter.split(text)
    lines = [""] * len(_LINE_END.findall(head)) + _LINE_END.split(body)
    starts = [(0, 0, ""), *_headings(lines), (len(lines), 0, "")]
    found = []
    for (line, first, heading), (end, _, following) in pairwise(starts):
        under = list(_pack_lines(lines, range(first, end), heading))
        # A heading with nothing under it may be all that the writer had to say.
        bare = heading and not under and not following.startswith(f"{heading} > ")
        found += [Section("", heading, line + 1, first)] if bare else under
    return found


def without_fences(body: str) -> str:
    """Markdown without its fenced code, in which a line may look like a heading, a task or prose."""
    if "```" not in body and "~~~" not in body:
        return body
    lines = _LINE_END.split(body)
    fences = (token.map for token in _parser().parse("\n".join(lines)) if token.type == "fence" and token.map)
    code = {number for fence in fences for number in range(*fence)}
    return "\n".join(line for number, line in enumerate(lines) if number not in code)


def _headings(lines: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Yields each heading's line number, the number of the line after it, and its path, such as "Trip > Hotels"."""
    trail: dict[str, str] = {}
    for token, title in pairwise(_parser().parse("\n".join(lines))):
        if token.type == "heading_open" and token.level == 0 and token.map and len(title.content) <= MAX_HEADING_CHARS:
            trail = {tag: text for tag, text in trail.items() if tag < token.tag} | {token.tag: title.content}
            yield token.map[0], token.map[1], " > ".join(trail.values())


def _pack_lines(lines: Sequence[str], numbers: range, heading: str) -> Iterator[Section]:
    text, first, last = "", 0, 0
    for number in numbers:
        for piece in filter(str.strip, _PIECE.findall(lines[number])):
            opens_paragraph = number > last + 1 and not piece[0].isspace()
            if text and (len(text) + len(piece) > _MAX_CHARS or (opens_paragraph and len(text) >= _TARGET_CHARS)):
                yield Section(text.rstrip(), heading, first + 1, last + 1)
                text = ""
            first = first if text else number
            text += "\n" * min(number - last, 2) + piece if text else piece
            last = number
    if text:
        yield Section(text.rstrip(), heading, first + 1, last + 1)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").disable(["inline", "text_join", "reference"])


def draft_passages(
    origin: Origin, path: str, sections: Sequence[Section], at: datetime, place: Place = GENERAL
) -> list[Message]:
    """A file's sections as items. Each starts with a line that cites it: the file's name, its headings and its page."""
    file = PurePosixPath(path)
    name = file.stem if file.suffix.lower() in MARKDOWN else file.name
    drafts = []
    for number, (text, heading, line, last_line, page, cell) in enumerate(sections, start=1):
        title = heading if heading.partition(" > ")[0].casefold() == name.casefold() else f"{name} > {heading}"
        title = title.removesuffix(" > ") + (f", page {page}" if page else f", cell {cell}" if cell else "")
        position = {"line": line, "last_line": last_line, "page": page, "cell": cell}
        drafts.append(
            Message(
                key=0,
                text=f"{title}\n{text}".strip(),
                at=at,
                origin=origin,
                source_id=f"{path}:{line or number}",
                thread_id=_thread_id(origin, path, place),
                place=place,
                metadata={"path": path, "heading": heading} | {key: n for key, n in position.items() if n},
            )
        )
    return drafts


def stored_passages(reader: Reader, origin: Origin, path: str, place: Place = GENERAL) -> list[Message]:
    return [
        item for item in reader.thread(_thread_id(origin, path, place), since=0, limit=None) if item.origin == origin
    ]


def new_passages(old: Sequence[Message], new: Sequence[Message]) -> list[Message]:
    """The drafts whose text is not stored yet, and so needs embedding."""
    known = {item.text for item in old}
    return [draft for draft in new if draft.text not in known]


def replace_passages(tx: Transaction, old: Sequence[Message], new: Sequence[Message]) -> bool:
    """Replaces `old` with `new`, and returns whether they differ. An unchanged passage keeps its id and date."""
    unmatched: dict[str, list[Message]] = defaultdict(list)
    for item in sorted(old, key=lambda item: -item.metadata.get("line", 0)):
        unmatched[item.text].append(item)
    added, moved = [], False
    for draft in new:
        if not unmatched[draft.text]:
            added.append(replace(draft, key=tx.new_key()))
        elif (same := unmatched[draft.text].pop()) != (placed := replace(draft, key=same.key, at=same.at)):
            tx.replace(same, placed)
            moved = True
    gone = [item for items in unmatched.values() for item in items]
    tx.remove(gone)
    tx.insert(added)
    return bool(moved or added or gone)


def _thread_id(origin: Origin, path: str, place: Place) -> str:
    """The thread id that groups a file's passages. It includes the scope, so each project's copy is independent."""
    return f"{origin}:{path}" if place == GENERAL else f"{origin}:{path} {tuple(place)}"
