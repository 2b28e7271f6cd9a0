"""Ranked items as the results that callers see."""

from copy import deepcopy
from dataclasses import replace

from factkeep.domain.items import Item, Owner
from factkeep.domain.results import Hit
from factkeep.recall.ranking import Ranked
from factkeep.recall.weights import score_of


def ranked_hit(result: Ranked) -> Hit:
    source = result.source
    return _detached(
        Hit.of(result.match.reading.item, source.owner, score_of(result.total), result.reasons), source.space
    )


def standing_hit(item: Item, owner: Owner) -> Hit:
    """It is there whatever the query, so it has no reasons."""
    return _detached(Hit.of(item, owner), None)


def _detached(hit: Hit, space: str | None) -> Hit:
    # The item stays in the cache, and the caller may change the metadata that they are given.
    return replace(hit, metadata=deepcopy(hit.metadata), space=space)
