"""Archives the facts that replies have long done without."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from factkeep.consolidation.desk import Desk
from factkeep.domain.items import Version
from factkeep.gate import consolidating
from factkeep.stores.ledger.entries import Entries
from factkeep.stores.ledger.tidying import recalling_replies

# Time alone shows nothing: the user may have been away, and `search` and `context` leave no record of use.
REPLIES_WITHOUT = 20
# Keeps each transaction short, since a reply may be waiting for the owner's lock.
_AT_ONCE = 100


def archive_unused(desk: Desk, after: timedelta) -> None:
    with desk.ledger.read(desk.user_id) as reader:
        replies = sorted(recalling_replies(reader))
        if len(replies) < REPLIES_WITHOUT:
            return
        cutoff = min(reader.owner.now - after, replies[-REPLIES_WITHOUT].at)
    in_use = {key for reply in replies if reply.at >= cutoff for key in reply.used}
    old = [f for f in desk.facts() if f.recorded_at < cutoff and f.fact not in in_use]
    idle = [fact for fact in old if not consolidating.is_protected(fact)]
    for start in range(0, len(idle), _AT_ONCE):
        if facts := _not_said_lately(desk, desk.current(idle[start : start + _AT_ONCE]), cutoff, in_use):
            _archive(desk, facts)


def _not_said_lately(desk: Desk, facts: Sequence[Version], cutoff: datetime, in_use: set[int]) -> list[Version]:
    with desk.ledger.read(desk.user_id) as reader:
        sources = reader.messages({citation.message for fact in facts for citation in fact.citations})
    live = {key for key, message in sources.items() if message.at >= cutoff or key in in_use}
    return [fact for fact in facts if live.isdisjoint(citation.message for citation in fact.citations)]


def _archive(desk: Desk, facts: Sequence[Version]) -> None:
    # The archived version has the same words, and so takes the stored vector.
    texts = {fact.key: fact.visible for fact in facts}
    vectors = {texts[key]: data for page in Entries(desk.ledger).vectors(desk.owner, list(texts)) for key, data in page}
    with desk.writing(facts, vectors) as ledger:
        if ledger:
            consolidating.archive(ledger, facts)
            for fact in facts:
                desk.note("archived", [fact])
