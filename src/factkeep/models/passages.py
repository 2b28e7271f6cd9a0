"""The parts of an item that each get a vector. Stored vectors follow this order, so it is a format."""

from typing import NamedTuple

from factkeep.domain.items import Item, Message
from factkeep.domain.spans import Span
from factkeep.language.text import sentences


class _Grain(NamedTuple):
    shortest: int
    """A part with fewer characters takes in the next sentence."""
    most: int
    """Parts grow so that there are no more than this."""
    embedded: int
    """How many characters at the start of each part the model reads. Keywords cover the rest."""


# A sentence of the user's is the unit that a question asks about. Replies are several times as long and seldom
# what is sought, so they are sampled.
_FINE = _Grain(shortest=24, most=128, embedded=1000)
_COARSE = _Grain(shortest=200, most=3, embedded=240)


def passages(item: Item) -> list[Span]:
    """Runs of whole sentences that together cover `item.visible`. There is always at least one."""
    return _split(item.visible, _grain(item))


def passage_texts(item: Item) -> list[str]:
    """What the model reads of each passage."""
    return _texts(item.visible, _grain(item))


def spoken_passage_texts(text: str) -> list[str]:
    """What the model would read of a user's message with this text."""
    return _texts(text, _FINE)


def _texts(text: str, grain: _Grain) -> list[str]:
    return [text[start : min(end, start + grain.embedded)] for start, end in _split(text, grain)]


def _split(text: str, grain: _Grain) -> list[Span]:
    shortest = max(grain.shortest, -(-len(text) // grain.most))
    parts: list[Span] = []
    for start, end in sentences(text):
        if parts and parts[-1][1] - parts[-1][0] < shortest:
            parts[-1] = (parts[-1][0], end)
        else:
            parts.append((start, end))
    return parts or [(0, len(text))]


def _grain(item: Item) -> _Grain:
    return _COARSE if isinstance(item, Message) and item.origin in ("assistant", "tool") else _FINE
