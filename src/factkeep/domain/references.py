"""The record of what memory gave the model for a reply.

It holds references and no text, so that whatever is forgotten, erased or expired leaves it with no further step.
"""

from collections.abc import Iterable
from itertools import chain, groupby
from operator import attrgetter
from typing import Literal, NamedTuple, Self, TypeAlias, get_args

import orjson

from factkeep.domain.results import Hit
from factkeep.domain.spans import Span

PROFILE, RECALLED, BLOCKS, VAULT = PROMPT_PARTS = ("profile", "recalled", "blocks", "vault")
"""The parts of a prompt that memory fills. Whatever else it gives comes through a tool."""

Kind: TypeAlias = Literal["fact", "message", "passage", "section", "note", "block", "project", "outline"]
"""A kind is stored as its position here, so a new one goes last."""
_KINDS = get_args(Kind)


class Reference(NamedTuple):
    via: str
    """One of `PROMPT_PARTS`, or a tool's name."""
    kind: Kind
    space: str | None = None
    earlier: bool = False
    """A tool gave it in an earlier turn, whose result was still in the window."""
    key: int = 0
    """The key in an item's id, or a note's revision. For the outline, the latest revision of any note."""
    version: int = 0
    """For a fact, the key of the version."""
    size: int = 0
    """For the outline, its budget in tokens. For a note or a block, the length of the text that `spans` lie in."""
    spans: tuple[Span, ...] = ()
    """The parts that were given. Empty for all of it."""

    @classmethod
    def to_hit(cls, via: str, hit: Hit) -> Self:
        key = int(hit.id.partition("-")[2])
        kind = "section" if hit.kind == "note" else hit.kind
        return cls(via, kind, hit.space, key=key, version=hit.revision, spans=hit.spans)


def pack(references: Iterable[Reference]) -> str:
    """As one string, which costs nothing to decode for the many readers of a reply that do not want it.

    Neighbours share `via`, `space` and `earlier`. The rest of each is a list of numbers, without its closing zeros.
    """
    groups = groupby(references, key=attrgetter("via", "space", "earlier"))
    return orjson.dumps([[*shared, *map(_numbers, group)] for shared, group in groups]).decode()


def unpack(packed: str) -> list[Reference]:
    references = []
    for via, space, earlier, *group in orjson.loads(packed):
        for numbers in group:
            kind, key, version, size, *ends = numbers + [0] * (4 - len(numbers))
            spans = tuple(zip(ends[::2], ends[1::2], strict=True))
            references.append(Reference(via, _KINDS[kind], space, earlier, key, version, size, spans))
    return references


def _numbers(reference: Reference) -> list[int]:
    numbers = [_KINDS.index(reference.kind), reference.key, reference.version, reference.size, *chain(*reference.spans)]
    while not reference.spans and numbers[-1:] == [0]:
        numbers.pop()
    return numbers
