"""A thread in brief: how it opened, the facts that were drawn from it, and how it ended.

A digest is chosen from the thread's items whenever it is read. So it needs no model of its own and no storage, and
whatever is forgotten or superseded is gone from it at once.
"""

import numpy as np

from factkeep.language import LANGUAGE
from factkeep.recall.arrays import Keys, Mask
from factkeep.recall.matching import AnalyzedItem
from factkeep.recall.user_index import UserIndex
from factkeep.recall.view import View

_MOST_FACTS = 6
_MOST_MESSAGES = 5
# In terms. A shorter message is a greeting or a yes.
_SHORTEST_MESSAGE = 3


def previous_thread(index: UserIndex, view: View) -> list[AnalyzedItem]:
    """The digest of the latest conversation other than the one under way."""
    with index.lock:
        catalog, usable = index.catalog, view.currently_true(index.catalog)
        said = np.flatnonzero(usable & catalog.is_user_message & ~view.from_messages(catalog, view.window))
        # A thread that only asked "What did we talk about last time?" is not what the user means.
        for key in said[np.lexsort((said, catalog.at[said]))[::-1]][: _MOST_MESSAGES * 4].tolist():
            text = getattr(index.load_items([key]).get(key), "text", "")
            if catalog.length[key] >= _SHORTEST_MESSAGE and not LANGUAGE.queries.cues_in(text).asks_last_time:
                return _digest(index, usable, usable & (catalog.session == catalog.session[key]))
    return []


def thread_digest(index: UserIndex, view: View, thread: int) -> list[AnalyzedItem]:
    with index.lock:
        usable = view.currently_true(index.catalog)
        return _digest(index, usable, usable & (index.catalog.thread == thread))


def _digest(index: UserIndex, usable: Mask, messages: Mask) -> list[AnalyzedItem]:
    """In the order said. A message that gave a fact is told by that fact."""
    catalog = index.catalog
    facts = _spread(np.flatnonzero(usable & messages[catalog.source]), _MOST_FACTS)
    spoken = np.flatnonzero(messages & catalog.is_user_message & (catalog.length >= _SHORTEST_MESSAGE))
    others = _spread(spoken[~np.isin(spoken, catalog.source[facts])], _MOST_MESSAGES)
    replies = np.flatnonzero(messages & catalog.is_reply & (catalog.length >= _SHORTEST_MESSAGE))
    keys = {*facts.tolist(), *others.tolist(), *spoken[:1].tolist(), *replies[-1:].tolist()}
    return list(index.load_items(sorted(keys, key=lambda key: (catalog.source[key] or key, key))).values())


def _spread(keys: Keys, count: int) -> Keys:
    """The first, the last, and others evenly between."""
    return keys if len(keys) <= count else keys[np.linspace(0, len(keys) - 1, count).round().astype(int)]
