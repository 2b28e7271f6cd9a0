"""Lets a LangChain document compressor reorder the best results."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from factkeep.models.deadlines import CircuitBreaker
from factkeep.recall.ranking import Ranked

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor

logger = logging.getLogger(__name__)

RERANKED = 30
"""The fewest results that a reranker is given, if there are so many."""
_POSITION = "factkeep_position"
_TIMEOUT_SECONDS = 5


def reranked(
    reranker: BaseDocumentCompressor, breaker: CircuitBreaker, query: str, ranked: Sequence[Ranked]
) -> list[Ranked]:
    """The results that the reranker keeps, in its order. If it fails or is slow, the order stands.

    Rerankers share no scale, so the first result takes the best of our scores, the second the next, and so on.
    """
    from langchain_core.documents import Document

    documents = [Document(r.match.reading.text, metadata={_POSITION: i}) for i, r in enumerate(ranked)]
    try:
        answer = breaker.call(lambda: reranker.compress_documents(documents, query), _TIMEOUT_SECONDS)
        order = dict.fromkeys(document.metadata[_POSITION] for document in answer)
        kept = [ranked[position] for position in order]
    except Exception as error:  # noqa: BLE001 - A provider may raise anything, and its message may quote a memory.
        logger.warning("The reranker failed with %s. Results keep their own order.", type(error).__name__)
        return list(ranked)
    return [
        result._replace(total=place.total, reasons={**result.reasons, "reranker": place.total - result.total})
        for result, place in zip(kept, ranked, strict=False)
    ]
