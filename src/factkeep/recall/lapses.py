"""Keeps a passing state that has expired from coming back through the message that told of it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from factkeep.domain.items import Message, Version
from factkeep.recall.matches import match
from factkeep.recall.ranking import Ranked
from factkeep.recall.readings import Reading
from factkeep.recall.shelf import Shelf
from factkeep.recall.view import View


def without_lapsed(shelf: Shelf, view: View, ranked: Sequence[Ranked]) -> list[Ranked]:
    """The results less the words behind expired facts. The shelf's lock must be held."""
    catalog = shelf.catalog
    ended = np.flatnonzero(view.ended(catalog) & catalog.visible)
    if not len(ended):
        return list(ranked)
    ended = ended[np.isin(catalog.source[ended], [result.match.reading.item.key for result in ranked])]
    facts = (reading.item for reading in shelf.readings(ended.tolist()).values())
    lapsed = [c for fact in facts if isinstance(fact, Version) and fact.expires == fact.until for c in fact.citations]
    kept = []
    for result in ranked:
        message = result.match.reading.item
        spans = [(citation.start, citation.end) for citation in lapsed if citation.message == message.key]
        if not spans or not isinstance(message, Message):
            kept.append(result)
        elif (rest := Reading(replace(message, hidden=(*message.hidden, *spans)))).text:
            rematched = match(rest, result.match.meaning, result.match.keywords, [], result.source.keywords)
            kept.append(result._replace(match=rematched))
    return kept
