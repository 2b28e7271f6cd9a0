"""Checks an extractor's proposal against the batch that it came from, and drafts the version that it asks for."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from factkeep.domain.inputs import clean_text, moment
from factkeep.domain.items import Version
from factkeep.domain.proposals import Batch, Proposal
from factkeep.domain.scope import GENERAL
from factkeep.gate.pinning import pinned_if_critical
from factkeep.gate.quotes import Source

NEW = 0
"""In a draft, stands for a key that the ledger has yet to give."""

MAX_PROPOSAL_CHARS = 4_000


class Draft(NamedTuple):
    version: Version
    said_at: datetime
    words: str
    """The user's new messages that it cites, for judging whether they are an outright correction."""


class Drafter:
    """`shown` maps the id of each fact that the extractor was given to its key."""

    def __init__(self, batch: Batch, shown: Mapping[str, int], writer: str, pinned_categories: Collection[str]) -> None:
        spoken = (m for m in (*batch.earlier, *batch.messages) if m.origin in ("user", "assistant"))
        self._sources = {message.key: Source(message) for message in spoken}
        self._new = {message.key for message in batch.messages}
        self._shown = shown
        self._writer = writer
        self._pinned_categories = pinned_categories

    def draft(self, proposal: Proposal) -> Draft | None:
        """None if the proposal lacks text, real evidence or a target that the extractor was shown."""
        retires = proposal.action == "retire"
        fact = NEW if proposal.action == "add" else self._shown.get(proposal.target or "")
        text = clean_text(proposal.text[: MAX_PROPOSAL_CHARS + 1])
        if fact is None or len(proposal.text) > MAX_PROPOSAL_CHARS or not (text or retires):
            return None

        found = [source.cite(q.text) if (source := self._sources.get(q.message)) else None for q in proposal.quotes]
        citations = [citation for citation in found if citation]
        cited = [self._sources[key].message for key in sorted({c.message for c in citations} & self._new)]
        if len(citations) < len(found) or not cited:
            return None

        from_user = [message for message in cited if message.origin == "user"]
        if not from_user and proposal.kind == "procedure":
            return None
        last = (from_user or cited)[-1]
        expires = moment(proposal.expires, "expires")
        version = Version(
            key=NEW,
            fact=fact,
            text=text,
            # A plan is true from when it is told, whatever date it is for.
            at=min(moment(proposal.at, "at") or last.at, last.at),
            recorded_at=last.at,
            expires=expires,
            retired=retires,
            author=last.speaker or last.origin,
            writer=self._writer,
            reason=clean_text(proposal.reason[:MAX_PROPOSAL_CHARS]),
            firmness=proposal.firmness if from_user else "assistant",
            kind=proposal.kind,
            category=proposal.category,
            place=GENERAL if proposal.general else last.place,
            metadata=last.metadata,
            citations=tuple(dict.fromkeys(citations)),
            entities=proposal.entities,
            links=proposal.links,
        )
        version = pinned_if_critical(version, self._pinned_categories)
        if expires and (expires <= version.at or version.category == "allergy"):
            version = replace(version, expires=None)
        return Draft(version, last.at, "\n".join(message.text for message in from_user))
