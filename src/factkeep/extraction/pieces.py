"""Cutting a long text to size with nothing left out."""

from collections.abc import Iterator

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
