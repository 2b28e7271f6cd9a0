"""Checks an extractor's proposal against the batch that it came from, and drafts the version that it asks for."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from factkeep.domain.inputs import clean_text, to_datetime
from factkeep.domain.items import NEW, Citation, Message, Owner, Version, firmness_rank
from factkeep.domain.proposals import Batch, Proposal
from factkeep.domain.results import Fact
from factkeep.domain.scope import GENERAL, Place
from factkeep.domain.spans import BLANK, GAP, Span, blank
from factkeep.facts.support import (
    ConversationText,
    borrows_names,
    is_about_same_fact,
    is_mostly_supported,
    is_other_person,
    is_supported_by_user,
    split_by_author,
)
from factkeep.language import LANGUAGE
from factkeep.language.pastes import pasted
from factkeep.language.text import sentences, terms
from factkeep.stores.ledger.reader import Reader

MAX_PROPOSAL_CHARS = 4_000

# One character for one, so that positions in the folded text are positions in the message.
_PLAIN = str.maketrans("‘’‚`´“”„«»–—İ", "'''''\"\"\"\"\"--i")
# What a model wraps a quote in, or closes it with.
_TRIM = " \t\r\n\"'.,;:!?…。"


class Draft(NamedTuple):
    version: Version
    said_at: datetime
    words: str
    """The user's new messages that it cites, for judging whether they are an outright correction."""
    doubt: str | None = None
    """Why it may not be the user who is speaking. Then only the user's approval lets it in."""
    bystander: bool = False
    """Said under a name that is not known to be the user's."""
    proposal: Proposal | None = None


class Validator:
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
        self._speakers = {message.speaker for message in spoken if message.origin == "user"}
        self._user_id = user_id
        self._pasted = {message.key: pasted(message.text) for message in spoken if message.origin == "user"}
        self._everyones = split_by_author(
            (m.origin == "user", m.text) for m in spoken if m.origin == "user" or m.tainted
        )
        self._users = self._users_words(spoken, shown.values())
        self._sources = {message.key: QuoteFinder(message) for message in spoken}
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
        if not any(terms(self._sources[c.message].message.text[c.start : c.end]) for c in citations):
            return None
        if any(low <= c.start and c.end <= high for c in citations for low, high in self._pasted.get(c.message, ())):
            return None

        from_user = [message for message in cited if message.origin == "user"]
        if not from_user and proposal.kind == "procedure":
            return None
        last = (from_user or cited)[-1]
        bystander = bool(from_user) and is_other_person(last.speaker, self._user_id)
        among_others = bystander and len(self._speakers) > 1
        expires = to_datetime(proposal.expires, "expires")
        version = Version(
            key=NEW,
            fact=fact,
            text=text,
            # A plan is true from when it is told, whatever date it is for.
            at=min(to_datetime(proposal.at, "at") or last.at, last.at),
            recorded_at=last.at,
            expires=expires,
            retired=retires,
            author=last.speaker or last.origin,
            writer=self._writer,
            reason=clean_text(proposal.reason[:MAX_PROPOSAL_CHARS]),
            firmness=proposal.firmness if from_user else "assistant",
            kind="semantic" if among_others and proposal.kind == "procedure" else proposal.kind,
            category=proposal.category,
            place=GENERAL if proposal.general else last.place,
            metadata=last.metadata,
            citations=tuple(dict.fromkeys(citations)),
            entities=proposal.entities,
            links=proposal.links,
        )
        # What is pinned is in every prompt, and that is not another person's to decide.
        if not among_others:
            version = pinned_if_critical(version, self._pinned_categories)
        if expires and (expires <= version.at or version.category == "allergy"):
            version = replace(version, expires=None)
        words = "\n".join(blank(message.text, self._pasted[message.key]) for message in from_user)
        doubt = self._doubt(proposal, self._everyones if bystander else self._users)
        if bystander and version.kind == "procedure":
            doubt = f"{last.speaker} said it, and is not known to be the user."
        return Draft(version, last.at, words, doubt, bystander, proposal)

    def _users_words(self, spoken: Sequence[Message], shown: Iterable[Fact]) -> ConversationText:
        """All that the extractor read, with other people's messages and facts, and the replies to them, as foreign."""
        others = {speaker for speaker in self._speakers if is_other_person(speaker, self._user_id)}
        theirs = [f.text for f in shown if f.author != "assistant" and is_other_person(f.author, self._user_id)]
        if not (others or theirs):
            return self._everyones
        heard = (m for m in spoken if m.origin == "user" or m.tainted or others)
        said = ((m.origin == "user" and m.speaker not in others, m.text) for m in heard)
        return split_by_author([(True, self._user_id), *said, *((False, text) for text in theirs)])

    def _key_of(self, id: str | None) -> int | None:
        return self._owner.key_of(id) if id and id in self._shown else None

    def _doubt(self, proposal: Proposal, words: ConversationText) -> str | None:
        if not words.foreign.strip():
            return None
        old = None if proposal.action == "add" else proposal.follows or self._shown.get(proposal.target or "")
        if proposal.action == "retire":
            # A retirement has no text of its own to check, so the fact that it ends must be in the user's words.
            sound = is_supported_by_user(old.text if old else proposal.text, words.own, words.foreign)
        elif proposal.kind == "procedure" or (old and old.kind == "procedure"):
            sound = is_supported_by_user(proposal.text, words.own, words.foreign)
        else:
            sound = is_mostly_supported(proposal.text, words, known=old.text if old else "")
        if proposal.action == "update" and old:
            sound = sound and is_about_same_fact(old.text, proposal.text, words)
        names = [name for entity in proposal.entities for name in (entity.name, *entity.aliases)]
        names += (end for link in proposal.links for end in (link.subject, link.object))
        if sound and not borrows_names(" ".join(set(names).difference(proposal.text.split())), words):
            return None
        return "It draws on a tool result, a document or other people's words, and the user has not confirmed it."


def tool_draft(
    reader: Reader, place: Place, proposal: Proposal, version: Version, thread_id: str | None, words: str
) -> Draft:
    """A draft for what an agent's tool asks. It cites the sentences of the user's last message that it draws on."""
    key = reader.last_from_user(thread_id) if thread_id is not None else None
    written = set(terms(version.text))
    citations = tuple(
        Citation(message.key, start, end, message.source_id, thread_id)
        for message in reader.messages([key or NEW]).values()
        for start, end in sentences(message.text)
        if written.intersection(terms(message.text[start:end]))
    )
    version = replace(
        version,
        fact=NEW if proposal.action == "add" else reader.history_in(place, proposal.target or "")[0].fact,
        at=reader.owner.now,
        retired=proposal.action == "retire",
        reason=proposal.reason,
        kind=proposal.kind,
        place=GENERAL if proposal.general else version.place,
        citations=citations,
    )
    return Draft(version, version.at, words)


class QuoteFinder:
    """A message as something to quote from. Its hidden words cannot be quoted."""

    def __init__(self, message: Message) -> None:
        self.message = message

    def cite(self, quote: str | None) -> Citation | None:
        """Where the quote is, whatever its case, spacing and quotation marks. None quotes the whole message."""
        message = self.message
        span = (0, len(message.text)) if quote is None else self._find(quote)
        if span is None or not any(map(str.isalnum, self._text[span[0] : span[1]])):
            return None
        return Citation(message.key, *span, message.source_id, message.thread_id)

    @cached_property
    def _text(self) -> str:
        return _folded(blank(self.message.text, self.message.hidden))

    def _find(self, quote: str) -> Span | None:
        exact = _folded(quote).strip()
        if (start := self._text.find(exact)) >= 0:
            return start, start + len(exact)
        words = exact.replace(GAP, " ").strip(_TRIM).split()
        found = re.search(rf"[\s{BLANK}]+".join(map(re.escape, words)), self._text)
        return found.span() if found else None


def _folded(text: str) -> str:
    return text.translate(_PLAIN).lower()


def pinned_if_critical(version: Version, app_categories: Collection[str]) -> Version:
    """Pins allergies, medication and the app's own categories. The first two hold everywhere."""
    if firmness_rank(version.firmness) < firmness_rank("tentative"):
        return version
    if critical := LANGUAGE.health.safety_category(version.text, version.category):
        place = version.place if LANGUAGE.health.is_about_a_client(version.text) else GENERAL
        return replace(version, pinned=True, category=version.category or critical, place=place)
    return replace(version, pinned=True) if version.category in app_categories else version
