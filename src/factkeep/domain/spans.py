"""Parts of a text, by position, and blanking them out so that all other positions stay put."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from itertools import accumulate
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


def subtract_spans(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    """What is left of the spans outside the holes."""
    ordered, left = sorted(holes), []
    # For each hole, how far it and those before it reach.
    reach = list(accumulate((high for _, high in ordered), max))
    for start, end in spans:
        for low, high in ordered[bisect_right(reach, start) : bisect_left(ordered, (end,))]:
            left.append((start, low))
            start = max(start, high)
        left.append((start, end))
    return [(start, end) for start, end in left if start < end]


def pieces(excerpt: str) -> list[str]:
    """The runs of text between an excerpt's gaps."""
    return list(filter(None, map(str.strip, excerpt.split(GAP))))


def locate(excerpt: str, text: str) -> tuple[Span, ...]:
    """Where each of the excerpt's pieces is in `text`. Empty if it is all of `text`, or was not cut from it."""
    spans, end = [], 0
    for piece in pieces(excerpt) if excerpt != text else ():
        if (start := text.find(piece, end)) < 0:
            return ()
        spans.append((start, end := start + len(piece)))
    return tuple(spans)


def excerpt_at(text: str, spans: Collection[Span]) -> str:
    """The inverse of `locate`: the readable words at the spans, with a gap for each run that is left out."""
    left_out = subtract_spans([(0, len(text))], spans) if spans else ()
    return readable(blank(text, ((end - len(text[start:end].lstrip()), end) for start, end in left_out)))
