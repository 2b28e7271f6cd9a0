"""Cuts Markdown, text and code into parts that are small enough to recall, and that know their place."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from factkeep.domain import front_matter

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MARKDOWN = frozenset({".md", ".markdown", ".mdx"})
# A part ends at the first paragraph past the shorter length, and so an edit seldom moves the later parts' bounds.
_ENOUGH = 400
_LONGEST = 1200
_LONGEST_HEADING = 120
_LINE_END = re.compile(r"\r\n?|\n")
_PIECE = re.compile(rf".{{1,{_LONGEST}}}\Z|.{{{_ENOUGH},{_LONGEST - 1}}}[\s。]|.{{{_LONGEST}}}")


class Section(NamedTuple):
    text: str
    heading: str
    """The headings above it, outermost first, joined by " > "."""
    line: int
    last_line: int


def sections(text: str, path: str = "") -> list[Section]:
    """The parts of the file at `path`, in order. Markdown is cut at its headings, and loses its front matter."""
    if PurePosixPath(path).suffix.lower() not in MARKDOWN:
        lines = _LINE_END.split(text.removeprefix("\ufeff"))
        return list(_packed(lines, range(len(lines)), ""))
    head, body = front_matter.split(text)
    lines = [""] * len(_LINE_END.findall(head)) + _LINE_END.split(body)
    starts = [(0, 0, ""), *_headings(lines), (len(lines), 0, "")]
    found = []
    for (line, first, heading), (end, _, following) in pairwise(starts):
        under = list(_packed(lines, range(first, end), heading))
        # A heading with nothing under it may be all that the writer had to say.
        bare = heading and not under and not following.startswith(f"{heading} > ")
        found += [Section("", heading, line + 1, first)] if bare else under
    return found


def _headings(lines: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Each heading's line, the line after it, and its trail."""
    trail: dict[str, str] = {}
    for token, title in pairwise(_parser().parse("\n".join(lines))):
        if token.type == "heading_open" and token.level == 0 and token.map and len(title.content) <= _LONGEST_HEADING:
            trail = {tag: text for tag, text in trail.items() if tag < token.tag} | {token.tag: title.content}
            yield token.map[0], token.map[1], " > ".join(trail.values())


def _packed(lines: Sequence[str], numbers: range, heading: str) -> Iterator[Section]:
    text, first, last = "", 0, 0
    for number in numbers:
        for piece in filter(str.strip, _PIECE.findall(lines[number])):
            opens_paragraph = number > last + 1 and not piece[0].isspace()
            if text and (len(text) + len(piece) > _LONGEST or (opens_paragraph and len(text) >= _ENOUGH)):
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
