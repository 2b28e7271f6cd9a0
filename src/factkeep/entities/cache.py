"""Keeps the graph that was built last, since whoever looks at one goes on to look around it."""

from datetime import datetime
from typing import NamedTuple

from factkeep.domain.scope import Place
from factkeep.entities.graph import Graph
from factkeep.stores.ledger.namings import namings, next_change
from factkeep.stores.ledger.reader import Reader

# Facts that name two entities each take 290, by tracemalloc. The rest is for links.
_BYTES_A_FACT = 400


class _Kept(NamedTuple):
    of: tuple[int, int, Place]
    since: datetime
    until: datetime | None
    graph: Graph


class LastGraph:
    """Safe to share between threads. It holds names, and no fact's text."""

    _kept: _Kept | None = None

    def drop(self) -> None:
        self._kept = None

    def read(self, reader: Reader, place: Place, when: datetime, room: int) -> Graph:
        """The graph of what is true at `when`. It is kept if it takes no more than `room` bytes."""
        kept, of = self._kept, (reader.owner.key, reader.owner.version, place)
        if kept and kept.of == of and kept.since <= when and (kept.until is None or when < kept.until):
            return kept.graph
        kept = self._kept = None
        graph = Graph(namings(reader, place, when))
        if 0 < len(graph.all) * _BYTES_A_FACT <= room:
            self._kept = _Kept(of, when, next_change(reader, when), graph)
        return graph
