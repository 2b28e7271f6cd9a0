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
from factkeep.recall.catalog import Catalog, checksum
from factkeep.recall.query import Query
from factkeep.stores.ledger.rows import micros

_MICROS_PER_DAY = 86_400 * 10**6
_EPOCH_ORDINAL = 719_163

DAYS_AROUND_AN_EVENT = (4, 7)
"""People plan a day shortly before it, and talk about it for a while after. These are the days before and after."""


@dataclass(frozen=True, slots=True)
class View:
    place: Place
    now: datetime
    """The time that relative dates count from. Its time zone decides where days begin."""
    true_at: datetime
    """Facts are seen as they stood at this time."""
    point_in_time: bool = False
    """Whether messages after `true_at` are hidden too, as in a search with `as_of`."""
    archived: bool = False
    for_prompt: bool = False
    """Whether this is automatic recall for a prompt, which leaves out on-demand items, rather than a search."""
    origins: Collection[str] | None = None
    """Limits the read to messages of these origins, and to facts if "fact" is among them."""
    fact_kind: str | None = None
    category: str | None = None
    between: tuple[datetime | None, datetime | None] = (None, None)
    threads: Collection[int] | None = None
    space: str | None = None
    """The shared space that the items are in."""
    where: Callable[[Metadata], bool] | None = None
    thread: int = 0
    window: Collection[str] = ()
    """The caller's ids of the messages of `thread` that the model can see. They and their facts are not recalled."""
    abandoned: Collection[str] = ()
    """The ids of the messages on branches that the thread has left. Their facts do not hold here, even if pinned."""

    def allowed(self, catalog: Catalog, query: Query) -> Mask:
        mask = self._in_scope(catalog) & (self._current(catalog) | self._past_versions_asked_for(catalog, query))
        if query.days and not query.text:
            days = self.day_numbers(catalog.at)
            before, after = (0, 0) if query.cues.asks_words or query.cues.asks_reply else DAYS_AROUND_AN_EVENT
            spans = ((span.first.toordinal() - before, span.last.toordinal() + after) for span in query.days)
            mask &= np.any([(days >= first) & (days <= last) for first, last in spans], axis=0)
        mask &= self._passes_filters(catalog)
        if self.where is not None:
            where = self.where
            mask &= catalog.metadatas.mask_where(lambda data: where(orjson.loads(data)))[catalog.metadata]
        return mask & ~self.from_messages(catalog, self.window)

    def from_messages(self, catalog: Catalog, ids: Collection[str]) -> Mask:
        """The messages of `thread` that have these ids, and the facts that were last drawn from them."""
        found = np.zeros(len(catalog), np.bool_)
        if not ids:
            return found
        in_thread = np.flatnonzero(catalog.thread == self.thread)
        found[in_thread] = list(map(set(map(checksum, ids)).__contains__, catalog.source_id[in_thread].tolist()))
        with_facts: Mask = found | found[catalog.source]
        return with_facts

    def currently_true(self, catalog: Catalog) -> Mask:
        """The items that are in scope and true at `true_at`, ignoring the read's filters."""
        return self._in_scope(catalog) & self._current(catalog)

    def pinned_and_instructions(self, catalog: Catalog) -> list[int]:
        """The keys of the pinned facts and standing instructions: safety facts, other pins, the rest; newest first."""
        keys = np.flatnonzero(self.currently_true(catalog) & (catalog.pinned | catalog.instruction))
        order = np.lexsort((keys, catalog.at[keys], catalog.pinned[keys], catalog.safety[keys]))
        return list(keys[order[::-1]].tolist())

    def ended(self, catalog: Catalog) -> Mask:
        """The versions that were once true and no longer are."""
        return (catalog.until <= micros(self.true_at)) & (catalog.at < catalog.until)

    def day_numbers(self, instants: NDArray[np.int64]) -> Keys:
        """The `date.toordinal` of each time, on the reader's calendar."""
        return (instants + self._utc_offset_micros()) // _MICROS_PER_DAY + _EPOCH_ORDINAL

    def _passes_filters(self, catalog: Catalog) -> Mask | np.bool_:
        kept: Mask | np.bool_ = ~catalog.on_demand if self.for_prompt else np.True_
        if self.origins is not None:
            kept = kept & catalog.kinds.mask_where(self.origins.__contains__)[catalog.kind]
        if self.fact_kind or self.category:
            wanted = catalog.labels.mask_where(
                lambda has: self.fact_kind in (None, has[0]) and self.category in (None, has[1])
            )
            kept = kept & wanted[catalog.label]
        if self.threads is not None:
            kept = kept & np.isin(catalog.thread, list(self.threads))
        for bound, compare in zip(self.between, (np.greater_equal, np.less_equal), strict=True):
            if bound:
                kept = kept & compare(catalog.at, micros(bound))
        return kept

    def _in_scope(self, catalog: Catalog) -> Mask:
        mask = catalog.visible if self.archived else catalog.visible & ~catalog.archived
        if self.abandoned:
            mask = mask & ~self.from_messages(catalog, self.abandoned)
        if self.place == GENERAL:
            return mask
        return mask & catalog.places.mask_where(lambda place: self.place.sees(Place(*place)))[catalog.place]

    def _current(self, catalog: Catalog) -> Mask:
        instant = micros(self.true_at)
        begun = catalog.at <= instant
        return (begun if self.point_in_time else begun | ~catalog.is_fact) & (catalog.until > instant)

    def _past_versions_asked_for(self, catalog: Catalog, query: Query) -> Mask | np.bool_:
        """The versions that have ended, which only a question about the past may see."""
        if self.point_in_time or not (query.cues.asks_past or query.past_days):
            return np.False_
        ended = self.ended(catalog)
        if query.cues.asks_past:
            return ended
        start, end = self._micros_range(query.past_days[0])
        return ended & (catalog.at < end) & (catalog.until > start)

    def _micros_range(self, days: Days) -> tuple[int, int]:
        start, end = days.first.toordinal() - _EPOCH_ORDINAL, days.last.toordinal() + 1 - _EPOCH_ORDINAL
        return start * _MICROS_PER_DAY - self._utc_offset_micros(), end * _MICROS_PER_DAY - self._utc_offset_micros()

    def _utc_offset_micros(self) -> int:
        offset = self.now.utcoffset()
        return int(offset.total_seconds()) * 10**6 if offset else 0
