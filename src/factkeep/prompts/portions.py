"""Cutting a long text, or a long list, into what one prompt holds, with nothing left out."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")
_BREAKS = (("\n", ". ", "! ", "? ", "。"), (", ", "; ", "，"), (" ",))


def pieces(text: str, limit: int) -> Iterator[str]:
    """`text` in parts of at most `limit` characters, cut after a sentence, else a clause or a word."""
    start = 0
    while start < len(text):
        end = start + limit
        if end < len(text):
            cuts = (max(text.rfind(mark, start + limit // 2, end) for mark in marks) + 1 for marks in _BREAKS)
            end = next(filter(None, cuts), end)
        if part := text[start:end].strip():
            yield part
        start = end


def portions(items: Iterable[_T], size: Callable[[_T], int], limit: int) -> list[list[_T]]:
    """The items in order, as many together as keep within `limit`. One that is larger goes alone."""
    found: list[list[_T]] = []
    left = 0
    for item in items:
        if (needed := size(item)) > left or not found:
            found.append([])
            left = limit
        found[-1].append(item)
        left -= needed
    return found
