"""Decides which results deserve a place in the prompt. Often none does."""

from collections.abc import Sequence

from factkeep.recall.query import Query
from factkeep.recall.ranking import Ranked

WITHIN = 4.0


def relevant(query: Query, ranked: Sequence[Ranked]) -> list[Ranked]:
    return [result for result in ranked if result.total >= ranked[0].total - WITHIN]
