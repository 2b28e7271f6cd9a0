"""Items as the results that callers see."""

from collections.abc import Mapping
from copy import deepcopy

from factkeep.domain.items import Item, Message, Owner
from factkeep.domain.results import Hit


def hit_of(item: Item, owner: Owner, score: float, reasons: Mapping[str, float]) -> Hit:
    # The item stays in the cache, so the caller gets metadata of their own to change.
    metadata = deepcopy(item.metadata) if item.metadata else {}
    if isinstance(item, Message):
        return Hit(
            id=owner.id_of(item.key),
            text=item.visible,
            score=score,
            kind="message",
            at=item.at,
            metadata=metadata,
            thread_id=item.thread_id,
            source_ids=(item.source_id,),
            author=item.speaker if item.speaker and item.origin == "user" else item.origin,
            reasons=reasons,
        )
    return Hit(
        id=owner.id_of(item.fact),
        text=item.visible,
        score=score,
        kind="fact",
        at=item.at,
        metadata=metadata,
        thread_id=item.citations[-1].thread_id if item.citations else None,
        source_ids=tuple(dict.fromkeys(citation.source_id for citation in item.citations)),
        author=item.author,
        valid_to=item.until,
        reasons=reasons,
    )
