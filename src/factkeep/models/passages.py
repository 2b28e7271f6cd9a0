"""Splits an item into passages, each of which gets a vector.

Stored vectors follow this split, so changing it changes the storage format.
"""

from typing import NamedTuple

from factkeep.domain.items import Item, Message
from factkeep.domain.spans import Span
from factkeep.language.text import sentences


class _Chunking(NamedTuple):
    min_chars: int
    """A shorter passage is extended with the next sentence."""
    max_passages: int
    """Passages are made longer if there would otherwise be more than this many."""
    embedded_chars: int
    """How many characters at the start of each passage are embedded. Keyword search covers the rest."""


# A question usually asks about one sentence of the user's, so those are split finely. Assistant and tool messages are
# much longer and seldom what is wanted, so only samples of them are embedded.
_FINE = _Chunking(min_chars=24, max_passages=128, embedded_chars=1000)
_COARSE = _Chunking(min_chars=200, max_passages=3, embedded_chars=240)


def passages(item: Item) -> list[Span]:
    """Runs of whole sentences that together cover `item.visible`. There is always at least one."""
    return _split(item.visible, _chunking_for(item))


def passage_texts(item: Item) -> list[str]:
    """The text to embed for each passage."""
    return _texts(item.visible, _chunking_for(item))


def user_passage_texts(text: str) -> list[str]:
    """The texts that would be embedded for a user's message with this text."""
    return _texts(text, _FINE)


def _texts(text: str, chunking: _Chunking) -> list[str]:
    return [text[start : min(end, start + chunking.embedded_chars)] for start, end in _split(text, chunking)]


def _split(text: str, chunking: _Chunking) -> list[Span]:
    min_chars = max(chunking.min_chars, -(-len(text) // chunking.max_passages))
    parts: list[Span] = []
    for start, end in sentences(text):
        if parts and parts[-1][1] - parts[-1][0] < min_chars:
            parts[-1] = (parts[-1][0], end)
        else:
            parts.append((start, end))
    return parts or [(0, len(text))]


def _chunking_for(item: Item) -> _Chunking:
    return _COARSE if isinstance(item, Message) and item.origin in ("assistant", "tool") else _FINE
