"""Tells a fact's versions together with the words behind them."""

from collections.abc import Sequence

from factkeep.domain.items import Version
from factkeep.domain.results import Evidence, Revision
from factkeep.domain.scope import GENERAL, Place
from factkeep.domain.spans import readable
from factkeep.stores.ledger.reader import Reader


def revisions(reader: Reader, versions: Sequence[Version], place: Place = GENERAL) -> list[Revision]:
    """A general fact may have been said in a project that `place` cannot see. Those words are left out."""
    messages = reader.messages({citation.message for version in versions for citation in version.citations})

    def evidence(version: Version) -> tuple[Evidence, ...]:
        return tuple(
            Evidence(quote, message.source_id, message.thread_id, message.at)
            for key, start, end, *_ in version.citations
            if (message := messages.get(key))
            and place.sees(message.place)
            and (quote := readable(message.text[start:end]))
        )

    return [
        Revision(
            text=version.text,
            valid_from=version.at,
            valid_to=version.until,
            created_at=version.recorded_at,
            retired=version.retired,
            author=version.author,
            writer=version.writer,
            reason=version.reason,
            firmness=version.firmness,
            metadata=version.metadata,
            evidence=evidence(version),
            parent_ids=tuple(map(reader.owner.id_of, version.parents)),
        )
        for version in versions
    ]
