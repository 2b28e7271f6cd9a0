"""Checks an extractor's proposal against the batch that it came from, and drafts the version that it asks for."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from factkeep.domain.inputs import clean_text, moment
from factkeep.domain.items import Citation, Owner, Version
from factkeep.domain.proposals import Batch, Proposal
from factkeep.domain.results import Fact
from factkeep.domain.scope import GENERAL, Place
from factkeep.domain.spans import blank
from factkeep.domain.text import sentences, terms
from factkeep.gate.pinning import pinned_if_critical
from factkeep.gate.quotes import Source
from factkeep.gate.trust import mostly_vouched, pasted, vouched, words_of
from factkeep.stores.ledger.reader import Reader

NEW = 0
"""In a draft, stands for a key that the ledger has yet to give."""

MAX_PROPOSAL_CHARS = 4_000


class Draft(NamedTuple):
    version: Version
    said_at: datetime
    words: str
    """The user's new messages that it cites, for judging whether they are an outright correction."""
    doubt: str | None = None
    """Why it may not be the user who is speaking. Then only the user's approval lets it in."""
    bystander: bool = False
    """Said by one of several people in the chat, who is not known to be the user."""
    proposal: Proposal | None = None


class Drafter:
    """`shown` holds the facts that the extractor was given, by id."""

    def __init__(
        self,
        batch: Batch,
        shown: Mapping[str, Fact],
        owner: Owner,
        user_id: str,
        writer: str,
        pinned_categories: Collection[str],
    ) -> None:
        spoken = [m for m in (*batch.earlier, *batch.messages) if m.origin in ("user", "assistant")]
        speakers = {message.speaker for message in spoken if message.origin == "user"}
        self._bystanders = {s for s in speakers if s and s.casefold() != user_id.casefold() and len(speakers) > 1}
        self._pasted = {message.key: pasted(message.text) for message in spoken if message.origin == "user"}
        self._words = words_of((m.origin == "user", m.text) for m in spoken if m.origin == "user" or m.tainted)
        self._sources = {message.key: Source(message) for message in spoken}
        self._new = {message.key for message in batch.messages}
        self._shown = shown
        self._owner = owner
        self._writer = writer
        self._pinned_categories = pinned_categories

    def draft(self, proposal: Proposal) -> Draft | None:
        """None if the proposal lacks text, real evidence or a target that the extractor was shown."""
        retires = proposal.action == "retire"
        fact = NEW if proposal.action == "add" or proposal.follows else self._key_of(proposal.target)
        text = clean_text(proposal.text[: MAX_PROPOSAL_CHARS + 1])
        if fact is None or len(proposal.text) > MAX_PROPOSAL_CHARS or not (text or retires):
            return None

        found = [source.cite(q.text) if (source := self._sources.get(q.message)) else None for q in proposal.quotes]
        citations = [citation for citation in found if citation]
        cited = [self._sources[key].message for key in sorted({c.message for c in citations} & self._new)]
        if len(citations) < len(found) or not cited:
            return None
        if any(low <= c.start and c.end <= high for c in citations for low, high in self._pasted.get(c.message, ())):
            return None

        from_user = [message for message in cited if message.origin == "user"]
        if not from_user and proposal.kind == "procedure":
            return None
        last = (from_user or cited)[-1]
        bystander = last.speaker in self._bystanders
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
            kind="semantic" if bystander and proposal.kind == "procedure" else proposal.kind,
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
        words = "\n".join(blank(message.text, self._pasted[message.key]) for message in from_user)
        return Draft(version, last.at, words, self._doubt(proposal), bystander, proposal)

    def _key_of(self, id: str | None) -> int | None:
        return self._owner.key_of(id) if id and id in self._shown else None

    def _doubt(self, proposal: Proposal) -> str | None:
        words = self._words
        if not words.foreign.strip():
            return None
        # A retirement has no text of its own to check, so the fact that it ends is looked for in the foreign text.
        ended = proposal.follows or self._shown.get(proposal.target or "")
        text = ended.text if proposal.action == "retire" and ended else proposal.text
        strict = proposal.kind == "procedure" or proposal.action == "retire"
        if vouched(text, words.own, words.foreign) if strict else mostly_vouched(text, words):
            return None
        return "It draws on a tool result, a document or pasted text, and the user has not confirmed it."


def tool_draft(
    ledger: Reader, place: Place, proposal: Proposal, version: Version, thread_id: str | None, words: str
) -> Draft:
    """A draft for what an agent's tool asks. It cites the sentences of the user's last message that it draws on."""
    key = ledger.last_from_user(thread_id) if thread_id is not None else None
    written = set(terms(version.text))
    citations = tuple(
        Citation(message.key, start, end, message.source_id, thread_id)
        for message in ledger.messages([key or NEW]).values()
        for start, end in sentences(message.text)
        if written.intersection(terms(message.text[start:end]))
    )
    version = replace(
        version,
        fact=NEW if proposal.action == "add" else ledger.history_in(place, proposal.target or "")[0].fact,
        at=ledger.owner.now,
        retired=proposal.action == "retire",
        reason=proposal.reason,
        kind=proposal.kind,
        place=GENERAL if proposal.general else version.place,
        citations=citations,
    )
    return Draft(version, version.at, words)
