"""Parts of a text, by position, and blanking them out so that all other positions stay put."""

import re
from collections.abc import Iterable
from typing import TypeAlias

Span: TypeAlias = tuple[int, int]

# Input never holds NUL, so a run of it can only be a blank.
BLANK = "\x00"
GAP = "[…]"
_BLANKS = re.compile(r"\x00[\x00\s]*")


def blank(text: str, spans: Iterable[Span]) -> str:
    """`text` at the same length, with the spans overwritten."""
    ordered = sorted(spans)
    if not ordered:
        return text
    parts, done = [], 0
    for start, end in ordered:
        start = max(start, done)
        if end > start:
            parts += [text[done:start], BLANK * (end - start)]
            done = end
    return "".join([*parts, text[done:]])


def readable(text: str) -> str:
    """`text` with each blank shown as a gap, or "" if no word is left."""
    if BLANK not in text:
        return text
    return _BLANKS.sub(f"{GAP} ", text).strip() if any(map(str.isalnum, text)) else ""


def overlaps(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    """What is left of the spans outside the holes."""
    left = list(spans)
    for low, high in holes:
        pieces = (piece for start, end in left for piece in ((start, min(end, low)), (max(start, high), end)))
        left = [(start, end) for start, end in pieces if start < end]
    return left
