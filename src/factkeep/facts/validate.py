"""Checks an extractor's proposals against their evidence, and drafts the versions that they ask for.

The extractor says what the messages mean. If it read only what the user wrote, real quotes are all that it needs.
Outside text may have misled it, so after reading any:

- a fact is the user's only if it is in the user's words, and is otherwise kept as reported;
- a change to a fact of the user's must be confirmed by a second reading, which leaves the outside text out.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from factkeep.domain.inputs import clean_text, to_datetime
from factkeep.domain.items import NEW, PROFILE, REPORTERS, Citation, Owner, Version, firmness_rank
from factkeep.domain.profile import field_of, with_field
from factkeep.domain.proposals import Batch, Proposal
from factkeep.domain.results import Fact
from factkeep.domain.scope import GENERAL, Place
from factkeep.facts.evidence import Support, Transcript
from factkeep.facts.support import (
    ConversationText,
    has_invisible_text,
    invents_reference,
    is_rooted_in,
    is_users_wording,
    names_subject,
    roots,
    without_addresses,
)
from factkeep.language import LANGUAGE
from factkeep.language.interface import ALLERGY, MEDICATION
from factkeep.language.text import sentences, terms
from factkeep.stores.ledger.reader import Reader

MAX_PROPOSAL_CHARS = 4_000

# The share of an instruction's words that must be the user's. It goes into every prompt.
_INSTRUCTION_SHARE = 1 / 2
# A second reading still sees the assistant's questions, so it is not trusted to end more facts than this on one
# message that names none of them.
_MOST_UNNAMED_CHANGES = 2
_UNCONFIRMED = "It draws on a tool result, a document or other people's words, and the user has not confirmed it."


class Draft(NamedTuple):
    version: Version
    said_at: datetime
    words: str
    """What the user said in the messages that it cites, with the questions that they answer."""
    doubt: str | None = None
    """Why it must wait for the user's approval."""
    bystander: bool = False
    proposal: Proposal | None = None
    action: Literal["store", "forget", "fiction"] = "store"


class Validator:
    """`shown` holds the facts that the extractor was given, by id. `reread` runs the extractor on another batch."""

    def __init__(
        self,
        batch: Batch,
        shown: Mapping[str, Fact],
        owner: Owner,
        user_id: str,
        writer: str,
        pinned_categories: Collection[str],
        voices: Collection[str | None] = (),
        reread: Callable[[Batch], Sequence[Proposal]] = lambda _: (),
    ) -> None:
        self._transcript = Transcript(batch, dict(shown), user_id, voices)
        self._shown = shown
        self._owner = owner
        self._writer = writer
        self._pinned_categories = pinned_categories
        self._reread = reread

    def drafts(self, proposal: Proposal) -> list[Draft]:
        """No draft if it lacks text, real quotes or a known target, and two if only part of it is the user's."""
        needs_text = proposal.action in ("add", "update")
        needs_target = proposal.action in ("update", "retire") or (proposal.action == "forget" and proposal.target)
        text = clean_text(proposal.text[: MAX_PROPOSAL_CHARS + 1])
        if len(proposal.text) > MAX_PROPOSAL_CHARS or (needs_text and not text):
            return []
        if needs_target and not proposal.follows and proposal.target not in self._shown:
            return []
        if not (support := self._transcript.support(proposal.quotes)):
            return []
        if proposal.action == "add" and proposal.category == MEDICATION and proposal.firmness == "stated":
            proposal = self._against_known_medicine(proposal)
        draft = self._draft(proposal, text, support)
        if not support.typed:
            return self._reported(draft, support)
        words = self._transcript.words(bystander=support.bystander)
        if support.bystander and draft.action == "forget":
            return []
        if words.is_clean or draft.action == "fiction":
            return [draft]
        if proposal.action == "add":
            return self._checked_addition(draft, support, words)
        return self._checked_change(draft, proposal, support)

    def _against_known_medicine(self, added: Proposal) -> Proposal:
        """An addition that gives another dose of a known medicine, or says that it was stopped, as an update.

        Extractors do this now and then, and it would leave the old dose in every prompt.
        """
        for fact in (fact for fact in self._shown.values() if fact.category == MEDICATION and fact.text != added.text):
            if LANGUAGE.health.changes_medicine(fact.text, added.text):
                return replace(added, action="update", target=fact.id)
        return added

    def _draft(self, proposal: Proposal, text: str, support: Support) -> Draft:
        """The proposal as it is, in the name of the person whom it quotes."""
        last, changes = support.last, proposal.action != "add" and not proposal.follows
        at, expires = to_datetime(proposal.at, "at") or last.at, to_datetime(proposal.expires, "expires")
        version = Version(
            key=NEW,
            fact=(self._owner.key_of(proposal.target or "") or NEW) if changes else NEW,
            text=text,
            # A plan is true from when it is told, whatever date it is for. Only a change can wait for its date.
            at=at if changes else min(at, last.at),
            recorded_at=last.at,
            expires=expires,
            retired=proposal.action == "retire",
            author=support.author,
            writer=self._writer,
            reason=clean_text(proposal.reason[:MAX_PROPOSAL_CHARS]),
            firmness=proposal.firmness,
            # What goes into every prompt is not for another person to decide.
            kind="semantic" if support.bystander and proposal.kind == "procedure" else proposal.kind,
            category=proposal.category,
            place=GENERAL if proposal.general else last.place,
            metadata=with_field(last.metadata, proposal.field, text),
            citations=support.citations,
            entities=proposal.entities,
            links=proposal.links,
        )
        if not support.bystander:
            version = pinned_if_critical(version, self._pinned_categories)
        if expires and (expires <= version.at or version.category == ALLERGY):
            version = replace(version, expires=None)
        action = proposal.action if proposal.action in ("forget", "fiction") else "store"
        return Draft(version, last.at, support.said, None, support.bystander, proposal, action)

    def _reported(self, draft: Draft, support: Support) -> list[Draft]:
        """The draft as something that was only reported: never an instruction, never pinned, and with no address."""
        version, own = draft.version, self._transcript.words(bystander=support.bystander).own
        if draft.action != "store" or (version.kind == "procedure" and not version.retired):
            return []
        if has_invisible_text(version.text, own) or invents_reference(version.text, self._transcript.text):
            return []
        reported = replace(
            version,
            text=without_addresses(version.text, own),
            author=support.reporter,
            firmness="assistant",
            pinned=False,
            metadata=support.last.metadata,
            category="sensitive" if version.category in (ALLERGY, MEDICATION) else version.category,
            place=GENERAL if draft.proposal and draft.proposal.general else support.last.place,
            # Another name for an entity would lead the user's questions about it to this fact.
            entities=tuple(entity._replace(aliases=()) for entity in version.entities),
        )
        return [draft._replace(version=reported, bystander=False)]

    def _checked_addition(self, draft: Draft, support: Support, words: ConversationText) -> list[Draft]:
        """What a new fact comes to, given that the extractor has read outside text."""
        version = draft.version
        if same := next(
            (f for f in self._shown.values() if (f.text, f.author) == (version.text, version.author)), None
        ):
            repeat = replace(version, kind=same.kind, category=same.category, pinned=same.pinned)
            return [draft._replace(version=repeat)]
        instruction = version.kind == "procedure"
        # An option that the user only accepted is still the assistant's account of it.
        if version.pinned or instruction or not roots(version.text).isdisjoint(roots(support.typed)):
            words = self._transcript.words(bystander=support.bystander, accepted=support.accepted)

        fair = _is_fair_paraphrase(version, words)
        echoes_reply = not words.reply_roots.isdisjoint(roots(version.text) - words.own_roots)
        if fair and not (instruction and echoes_reply):
            return [_without_borrowed_names(draft, words)]
        if (version.pinned or instruction) and is_rooted_in(version.text, words) and self._is_confirmed(draft):
            return [_without_borrowed_names(draft, words) if fair else _in_users_words(draft, support)]
        if instruction:
            return [draft._replace(doubt=_UNCONFIRMED)]
        # A tool may only have filled in a detail, such as the postcode of an address that the user gave.
        mostly_typed = is_rooted_in(version.text, replace(words, own=support.typed), share=1 / 2)
        mostly_typed = mostly_typed and len(roots(version.text) & roots(support.typed)) > 1
        if mostly_typed and version.kind == "semantic" and not version.pinned and len(support.citations) > 1:
            return [*self._reported(draft, support), _in_users_words(draft, support)]
        return self._reported(draft, support)

    def _checked_change(self, draft: Draft, proposal: Proposal, support: Support) -> list[Draft]:
        """What an update, a retirement or a forget comes to, given that the extractor has read outside text."""
        version, old = draft.version, proposal.follows or self._shown.get(proposal.target or "")
        words = self._transcript.words(bystander=support.bystander, accepted=support.accepted)
        known = old.text if old else ""
        updates = proposal.action == "update"
        fair = not updates or _is_fair_paraphrase(version, words, known)

        # These leave alone all that the user had said before this batch.
        of_report = isinstance(old, Fact) and old.author in REPORTERS and not old.pinned
        if proposal.follows or support.bystander or (of_report and draft.action == "store"):
            return [_without_borrowed_names(draft, words)] if fair else self._reported(draft, support)

        confirmed = self._is_confirmed(draft)
        if fair and confirmed:
            return [_without_borrowed_names(draft, words)]
        if (
            confirmed
            and names_subject(support.typed, version.text, apart_from=known)
            and is_rooted_in(version.text, words, share=0)
        ):
            return [*self._reported(as_addition(draft), support), _in_users_words(draft, support)]

        # The new state and the end of the old one are judged apart.
        added = self._checked_addition(as_addition(draft), support, words) if updates else []
        ended = draft._replace(version=replace(version, retired=True, pinned=False), action="store")
        if confirmed:
            return [*added, ended]
        # An old dose is dangerous, so the user is asked even if only a doctor's letter that they quote has the new one.
        redosed = old and old.category == MEDICATION and updates and names_subject(version.text, known)
        if old and (redosed or names_subject(draft.words, known)):
            return [*added, ended._replace(version=replace(ended.version, reason=""), doubt=_UNCONFIRMED)]
        return [*added, *self._reported(ended, support)] if old else []

    def _is_confirmed(self, draft: Draft) -> bool:
        """Whether the extractor, reading only what the user wrote, also makes this change or this kind of addition."""
        version, proposal = draft.version, draft.proposal
        cited = {citation.message for citation in version.citations}
        alike = [other for other in self._second_reading if not cited.isdisjoint(q.message for q in other.quotes)]
        if proposal is None or proposal.action == "add":
            pinned = (ALLERGY, MEDICATION, *self._pinned_categories)
            return any(o.kind == "procedure" if version.kind == "procedure" else o.category in pinned for o in alike)
        forgets = proposal.action == "forget"
        changes = (other for other in alike if other.action in (("forget",) if forgets else ("update", "retire")))
        targets = {other.target for other in changes}
        unnamed = {
            id for id, fact in self._shown.items() if id in targets and not names_subject(draft.words, fact.text)
        }
        return proposal.target in targets and (proposal.target not in unnamed or len(unnamed) <= _MOST_UNNAMED_CHANGES)

    @cached_property
    def _second_reading(self) -> Sequence[Proposal]:
        batch = self._transcript.without_outside_text()
        return self._reread(batch) if batch.messages else ()


def _is_fair_paraphrase(version: Version, words: ConversationText, known: str = "") -> bool:
    share = _INSTRUCTION_SHARE if version.kind == "procedure" else 1 / 3
    field = field_of(version.text, version.metadata)
    value_is_fair = not field or is_users_wording(str(field.value), words, known=version.text, share=0)
    return value_is_fair and is_users_wording(version.text, words, known=known, share=share)


def as_addition(draft: Draft) -> Draft:
    """An update as a new fact beside the old one."""
    proposal = draft.proposal and replace(draft.proposal, action="add", target=None, follows=None)
    version = replace(draft.version, fact=NEW, at=min(draft.version.at, draft.said_at))
    return draft._replace(version=version, proposal=proposal)


def _in_users_words(draft: Draft, support: Support) -> Draft:
    """The draft with the user's quoted words in place of a paraphrase that has taken in outside text."""
    wanted = roots(draft.version.text)
    best = max(support.quotes, key=lambda quote: len(wanted & roots(quote)))
    # An instruction cut in half can mean something else.
    text = ("; ".join(support.quotes) if draft.version.kind == "procedure" else best)[:MAX_PROPOSAL_CHARS]
    return draft._replace(version=replace(draft.version, text=text, entities=(), links=()))


def _without_borrowed_names(draft: Draft, words: ConversationText) -> Draft:
    """The draft less the entities and links that only outside text names."""
    version = draft.version
    borrowed = words.borrowed_roots - roots(version.text)
    entities = tuple(e for e in version.entities if borrowed.isdisjoint(roots(" ".join((e.name, *e.aliases)))))
    links = tuple(link for link in version.links if borrowed.isdisjoint(roots(f"{link.subject} {link.object}")))
    return draft._replace(version=replace(version, entities=entities, links=links))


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


def pinned_if_critical(version: Version, app_categories: Collection[str]) -> Version:
    """Pins allergies, medication and the app's own categories. The first two hold everywhere."""
    if firmness_rank(version.firmness) < firmness_rank("tentative"):
        return version
    # An extractor may have kept a figure of speech, where a caller states what they mean.
    meant = (
        version.category in (ALLERGY, MEDICATION)
        or version.writer in ("direct", "review")
        or LANGUAGE.health.is_unmistakable(version.text)
    )
    if meant and (critical := LANGUAGE.health.safety_category(version.text, version.category)):
        place = version.place if LANGUAGE.health.is_about_a_client(version.text) else GENERAL
        return replace(
            version,
            pinned=True,
            category=critical if version.category in (None, PROFILE) else version.category,
            place=place,
        )
    return replace(version, pinned=True) if version.category in app_categories else version
