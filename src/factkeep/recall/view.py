"""Which of an owner's items one read may see."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import orjson
from numpy.typing import NDArray

from factkeep.domain.inputs import Metadata
from factkeep.domain.scope import GENERAL, Place
from factkeep.language.interface import Days
from factkeep.recall.arrays import Keys, Mask
from factkeep.recall.catalog import Catalog
from factkeep.recall.query import Query
from factkeep.stores.ledger.rows import micros

_DAY = 86_400 * 10**6
_EPOCH_DAY = 719_163


@dataclass(frozen=True, slots=True)
class View:
    place: Place
    now: datetime
    """What "yesterday" counts back from, in the zone whose days are meant."""
    true_at: datetime
    """Facts are seen as they stood at this time."""
    rewound: bool = False
    """Messages after `true_at` have yet to be said."""
    archived: bool = False
    unasked: bool = False
    """It is for a prompt, and not a search that somebody asked for."""
    origins: Collection[str] | None = None
    """Keeps to messages of these origins, and to facts if "fact" is among them."""
    between: tuple[datetime | None, datetime | None] = (None, None)
    threads: Collection[int] | None = None
    space: str | None = None
    """The shared space that the items are in."""
    where: Callable[[Metadata], bool] | None = None
    thread: int = 0
    window: Collection[str] = ()
    """The caller's ids of the messages of `thread` that are left out, along with the facts drawn from them."""

    def allowed(self, catalog: Catalog, query: Query) -> Mask:
        seen = self._in_reach(catalog) & (self._current(catalog) | self._asked_about(catalog, query))
        if query.days and not query.text:
            days = self.day_numbers(catalog.at)
            seen &= np.any([(days >= d.first.toordinal()) & (days <= d.last.toordinal()) for d in query.days], axis=0)
        seen &= self._narrowed(catalog)
        if self.where is not None:
            where = self.where
            seen &= catalog.metadatas.passing(lambda data: where(orjson.loads(data)))[catalog.metadata]
        if self.window:
            in_thread = np.flatnonzero(catalog.thread == self.thread)
            held = np.zeros(len(catalog), np.bool_)
            held[in_thread] = list(map(set(map(hash, self.window)).__contains__, catalog.source_id[in_thread].tolist()))
            seen &= ~(held | held[catalog.source])
        return seen

    def true(self, catalog: Catalog) -> Mask:
        """What holds in this place at this time, whatever the read filters for."""
        return self._in_reach(catalog) & self._current(catalog)

    def standing(self, catalog: Catalog) -> list[int]:
        """The keys of the pinned facts and standing instructions: safety facts, other pins, the rest; newest first."""
        keys = np.flatnonzero(self.true(catalog) & (catalog.pinned | catalog.instruction))
        order = np.lexsort((keys, catalog.at[keys], catalog.pinned[keys], catalog.safety[keys]))
        return list(keys[order[::-1]].tolist())

    def ended(self, catalog: Catalog) -> Mask:
        """The versions that were once true and no longer are."""
        return (catalog.until <= micros(self.true_at)) & (catalog.at < catalog.until)

    def day_numbers(self, instants: NDArray[np.int64]) -> Keys:
        """The `date.toordinal` of each time, on the reader's calendar."""
        return (instants + self._offset()) // _DAY + _EPOCH_DAY

    def _narrowed(self, catalog: Catalog) -> Mask | np.bool_:
        kept: Mask | np.bool_ = ~catalog.on_demand if self.unasked else np.True_
        if self.origins is not None:
            kept = kept & catalog.kinds.passing(self.origins.__contains__)[catalog.kind]
        if self.threads is not None:
            kept = kept & np.isin(catalog.thread, list(self.threads))
        for bound, holds in zip(self.between, (np.greater_equal, np.less_equal), strict=True):
            if bound:
                kept = kept & holds(catalog.at, micros(bound))
        return kept

    def _in_reach(self, catalog: Catalog) -> Mask:
        seen = catalog.visible if self.archived else catalog.visible & ~catalog.archived
        if self.place == GENERAL:
            return seen
        return seen & catalog.places.passing(lambda place: self.place.sees(Place(*place)))[catalog.place]

    def _current(self, catalog: Catalog) -> Mask:
        instant = micros(self.true_at)
        begun = catalog.at <= instant
        return (begun if self.rewound else begun | ~catalog.is_fact) & (catalog.until > instant)

    def _asked_about(self, catalog: Catalog, query: Query) -> Mask | np.bool_:
        """What is no longer true is seen only by a question about the past."""
        if self.rewound or not (query.cues.asks_past or query.past_days):
            return np.False_
        ended = self.ended(catalog)
        if query.cues.asks_past:
            return ended
        start, end = self._span(query.past_days[0])
        return ended & (catalog.at < end) & (catalog.until > start)

    def _span(self, days: Days) -> tuple[int, int]:
        start, end = days.first.toordinal() - _EPOCH_DAY, days.last.toordinal() + 1 - _EPOCH_DAY
        return start * _DAY - self._offset(), end * _DAY - self._offset()

    def _offset(self) -> int:
        offset = self.now.utcoffset()
        return int(offset.total_seconds()) * 10**6 if offset else 0
