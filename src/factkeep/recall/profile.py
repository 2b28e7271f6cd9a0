"""Chooses the facts that say who the user is. They go into every prompt, since a task seldom names what it needs.

The choice does not depend on the message, so that the start of a prompt stays the same from turn to turn.
"""

from collections.abc import Sequence
from itertools import chain, islice, zip_longest

import numpy as np

from factkeep.domain.items import PROFILE, REPORTERS, Version
from factkeep.language import LANGUAGE
from factkeep.language.interface import Topic
from factkeep.language.text import plain, term_hash
from factkeep.recall.arrays import Keys, Mask
from factkeep.recall.catalog import Catalog
from factkeep.recall.matching import AnalyzedItem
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
# In terms. A fact that is not short must state its topic in so many words, since it may have a topic's term by chance.
_SHORT_FACT, _LONGEST_FACT = 14, 26
# Of the facts that have one of a topic's terms, this many of the newest are read.
_READ_A_TOPIC = 12
# With more facts than this, the newest are too small a part of them to be worth their room for being new alone.
_SOME_FACTS = 60
_TOPICS = [list(map(term_hash, topic.terms)) for topic in LANGUAGE.profile.TOPICS]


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
        # Any change to a fact raises its stamp, so this tells whether the last choice still stands.
        candidates = (hash(newest.tobytes()), int(catalog.stamp[newest].max(initial=0)))
        if index.profile is None or index.profile[0] != candidates:
            needed = list(dict.fromkeys(_by_need(index, newest)))
            index.profile = candidates, needed[: FEW_FACTS if few else _MOST_FACTS]
        chosen = index.profile[1]
        loaded = index.load_items(chosen)
    items = (loaded[key].item for key in chosen if key in loaded)
    return [item for item in items if isinstance(item, Version) and not item.is_reported], few


def _by_need(index: UserIndex, newest: Keys) -> list[int]:
    """The most needed topics, the facts that a model has marked, the latest news, the other topics, and the rest."""
    if not len(newest):
        return []
    catalog = index.catalog
    marked = catalog.labels.mask_where(lambda labels: labels[1] == PROFILE)[catalog.label[newest]]
    lasts = catalog.labels.mask_where(lambda labels: labels[0] != "episode")[catalog.label[newest]]
    lasting = newest[lasts & (catalog.length[newest] <= _SHORT_FACT)][:FEW_FACTS].tolist()
    with_terms = _with_topic_terms(catalog, newest[catalog.length[newest] <= _LONGEST_FACT])
    read = index.load_items([*chain(*with_terms), *lasting])
    on_topic = [
        list(islice((key for key in keys if key in read and _is_on_topic(catalog, read[key], topic)), _FACTS_A_TOPIC))
        for topic, keys in zip(LANGUAGE.profile.TOPICS, with_terms, strict=True)
    ]
    chat = _chat_among([read[key] for key in lasting if key in read])
    return [
        *chain(*on_topic[:_NEEDED_TOPICS]),
        *newest[marked][:_MARKED_FACTS].tolist(),
        *(key for key in lasting[:_NEWEST_FACTS] if key not in chat or _is_news(read[key])),
        *filter(None, chain(*zip_longest(*on_topic[_NEEDED_TOPICS:]))),
        *(key for key in lasting if key not in chat or len(newest) <= _SOME_FACTS),
        *(newest.tolist() if len(newest) <= FEW_FACTS else ()),
    ]


def _with_topic_terms(catalog: Catalog, facts: Keys) -> list[list[int]]:
    """For each topic, the first of the facts that have one of its terms."""
    topic_of = np.zeros(len(catalog), np.uint16)
    found = iter(catalog.postings.items_with([term for terms in _TOPICS for term in terms]))
    for number, terms in enumerate(_TOPICS):
        topic_of[np.concatenate([next(found) for _ in terms])] |= 1 << number
    facts = facts[topic_of[facts] > 0]
    topics = topic_of[facts]
    return [facts[topics & (1 << number) > 0][:_READ_A_TOPIC].tolist() for number in range(len(_TOPICS))]


def _is_on_topic(catalog: Catalog, fact: AnalyzedItem, topic: Topic) -> bool:
    if fact.is_quoted_fact:
        return bool(topic.own_words.search(plain(fact.text))) and LANGUAGE.profile.stands_alone(fact.text)
    return bool(catalog.length[fact.item.key] <= _SHORT_FACT)


def _chat_among(facts: Sequence[AnalyzedItem]) -> set[int]:
    """The keys of those that may be mere chat: no model chose them, and they are in a language that can be judged."""
    # A very short sentence cannot be told from one in another language, so go by most of them.
    in_english = 2 * sum(fact.in_english for fact in facts) > len(facts)
    return {fact.item.key for fact in facts if in_english and fact.is_quoted_fact}


def _is_news(fact: AnalyzedItem) -> bool:
    """Whether it says something particular of its speaker, with a name or a number."""
    particular = any(passage.names for passage in fact.passages) or not fact.lacks_number
    return particular and LANGUAGE.queries.is_first_person(fact.text) and LANGUAGE.profile.stands_alone(fact.text)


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
