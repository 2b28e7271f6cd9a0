"""Ranked items as the results that callers see."""

from factkeep.domain.results import Hit
from factkeep.recall.ranking import Ranked
from factkeep.recall.weights import score_of


def ranked_hit(result: Ranked, text: str | None = None) -> Hit:
    """With `text` in place of the item's whole text."""
    item, source = result.match.reading.item, result.source
    return Hit.of(item, source.owner, score_of(result.total), result.reasons, text=text, space=source.space)
