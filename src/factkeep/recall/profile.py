"""Chooses the facts that say who the user is. They go into every prompt, since a task seldom names what it needs.

The choice does not depend on the message, so that the start of a prompt stays the same from turn to turn.
"""

from itertools import chain, zip_longest

import numpy as np

from factkeep.domain.items import PROFILE, REPORTERS, Version
from factkeep.language import LANGUAGE
from factkeep.language.text import term_hash
from factkeep.recall.arrays import Keys, Mask
from factkeep.recall.catalog import Catalog
from factkeep.recall.user_index import UserIndex
from factkeep.recall.view import View

FEW_FACTS = 24
"""A user with no more facts than this gets them all, if they fit."""

_MOST_FACTS = 20
# Two, so that with no model a change comes together with what it changed.
_FACTS_A_TOPIC = 2
# Name, home, work and diet come before all else.
_NEEDED_TOPICS = 4
_MARKED_FACTS = 10
_NEWEST_FACTS = 5
# In terms. A longer sentence that has a topic's word is seldom about that topic.
_LONGEST_ON_TOPIC = 14
_TOPICS = [list(map(term_hash, terms)) for terms in LANGUAGE.profile.TOPICS]


def profile_facts(index: UserIndex, view: View, user_id: str) -> tuple[list[Version], bool]:
    """The facts of the profile, the most needed first, and whether they are all that the user has.

    Pinned facts and instructions have their own place. Facts from the messages in the model's window are left out.
    """
    with index.lock:
        catalog = index.catalog
        usable = view.currently_true(catalog) & catalog.is_fact & ~catalog.pinned & ~catalog.instruction
        usable &= ~view.from_messages(catalog, view.window)
        keys = np.flatnonzero(usable)
        keys = keys[_in_users_name(catalog, keys, user_id)]
        newest = keys[np.lexsort((keys, catalog.at[keys]))[::-1]]
        few = len(newest) <= FEW_FACTS
        chosen = list(dict.fromkeys(_by_need(catalog, newest)))[: FEW_FACTS if few else _MOST_FACTS]
        loaded = index.load_items(chosen)
    items = (loaded[key].item for key in chosen if key in loaded)
    return [item for item in items if isinstance(item, Version) and not item.is_reported], few


def _by_need(catalog: Catalog, newest: Keys) -> list[int]:
    """The most needed topics, the facts that a model has marked, the latest news, the other topics, and the rest."""
    if not len(newest):
        return []
    marked = catalog.labels.mask_where(lambda labels: labels[1] == PROFILE)[catalog.label[newest]]
    short = newest[catalog.length[newest] <= _LONGEST_ON_TOPIC]
    lasting = short[catalog.labels.mask_where(lambda labels: labels[0] != "episode")[catalog.label[short]]]
    topic_of = np.zeros(len(catalog), np.uint16)
    found = iter(catalog.postings.items_with([term for terms in _TOPICS for term in terms]))
    for number, terms in enumerate(_TOPICS):
        topic_of[np.concatenate([next(found) for _ in terms])] |= 1 << number
    topics = topic_of[short]
    on_topic = [short[topics & (1 << number) > 0][:_FACTS_A_TOPIC].tolist() for number in range(len(_TOPICS))]
    needed, rest = on_topic[:_NEEDED_TOPICS], on_topic[_NEEDED_TOPICS:]
    return [
        *chain(*needed),
        *newest[marked][:_MARKED_FACTS].tolist(),
        *lasting[:_NEWEST_FACTS].tolist(),
        *filter(None, chain(*zip_longest(*rest))),
        *lasting[:FEW_FACTS].tolist(),
        *(newest.tolist() if len(newest) <= FEW_FACTS else ()),
    ]


def _in_users_name(catalog: Catalog, facts: Keys, user_id: str) -> Mask:
    """Which facts the user said: under no name, their id, or a name that is its thread's only voice.

    If no thread has the user alone, the memory is a group's, and all who speak in it are the user.
    """
    known = catalog.speakers.mask_where(
        lambda name: not name or name.casefold() in ("user", "human", user_id.casefold())
    )
    named = ~known & catalog.speakers.mask_where(lambda name: name not in REPORTERS)
    own: Mask = known[catalog.speaker[facts]]
    if (unsure := named[catalog.speaker[facts]] & (catalog.source[facts] > 0)).any():
        said = np.flatnonzero(catalog.visible & catalog.is_user_message)
        said = said[np.argsort(catalog.thread[said], kind="stable")]
        threads, speakers = catalog.thread[said], catalog.speaker[said]
        groups = threads[1:][(threads[1:] == threads[:-1]) & (speakers[1:] != speakers[:-1])]
        is_groups = not known[speakers].any() and np.isin(threads, groups).all()
        own |= unsure & (is_groups | ~np.isin(catalog.thread[catalog.source[facts]], groups))
    return own
