"""Facts that a caller or an agent's tool states or edits, and the history of a fact with its evidence."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple, Self

from factkeep.domain.errors import ConflictError, InvalidInputError
from factkeep.domain.inputs import Metadata, checked_count, checked_id, clean_metadata, fact_text, to_datetime
from factkeep.domain.items import NEW, Owner, PendingReview, Version, current_version
from factkeep.domain.proposals import Proposal
from factkeep.domain.results import Evidence, Fact, Revision
from factkeep.domain.scope import GENERAL, Place, Scope
from factkeep.domain.spans import readable
from factkeep.facts import consent, versions
from factkeep.facts.reconcile import reconcile
from factkeep.facts.rewording import carried_over
from factkeep.facts.validate import pinned_if_critical, tool_draft
from factkeep.language import LANGUAGE
from factkeep.language.names import entities_in
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.storage import Storage

# A version that starts this near to when it was recorded was given no date of its own.
_UNDATED = timedelta(hours=1)
_WAS_WRONG = "The earlier words were wrong."


class FactEdit(NamedTuple):
    """A caller's change to a fact. None keeps the metadata and the pin, and dates new words now."""

    id: str
    text: str
    metadata: Metadata | None = None
    at: datetime | None = None
    pinned: bool | None = None
    revision: int | None = None
    """The `Fact.revision` that the caller last saw."""

    @classmethod
    def read(cls, given: object) -> Self:
        if not isinstance(given, Mapping) or not {"id", "text"} <= given.keys() <= set(cls._fields):
            raise InvalidInputError(
                "Each change is a dict of `id` and `text`, and optionally `metadata`, `at`, `pinned` and `revision`."
            )
        metadata, pinned, revision = map(given.get, ("metadata", "pinned", "revision"))
        return cls(
            checked_id(given["id"], "id"),
            fact_text(given["text"]),
            None if metadata is None else clean_metadata(metadata),
            to_datetime(given.get("at"), "at"),
            None if pinned is None else bool(pinned),
            None if revision is None else checked_count(revision, "revision"),
        )


class FactWriter:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def remember(self, scope: Scope, draft: Version, *, dated: bool) -> Fact:
        draft = as_stated(self._storage, scope, draft)
        with self._storage.writing(scope, [draft], create=True) as tx:
            consent.require_memory_on(tx.owner)
            return Fact.of(_state_fact(tx, draft if dated else replace(draft, at=tx.owner.now)), tx.owner)

    def update(self, scope: Scope, edits: Sequence[FactEdit]) -> list[Fact]:
        """Makes every edit, or none."""
        now = datetime.now().astimezone()
        texts = (Version(NEW, NEW, edit.text, now, now, metadata=edit.metadata or {}) for edit in edits)
        drafts = [as_stated(self._storage, scope, draft) for draft in texts]
        with self._storage.writing(scope, drafts) as tx:
            return [Fact.of(_edit_fact(tx, scope, *pair), tx.owner) for pair in zip(edits, drafts, strict=True)]

    def correct(self, scope: Scope, edit: FactEdit) -> Fact:
        now = datetime.now().astimezone()
        draft = as_stated(self._storage, scope, Version(NEW, NEW, edit.text, now, now))
        with self._storage.writing(scope, [draft]) as tx:
            return Fact.of(_correct_fact(tx, _history_to_change(tx, scope, edit.id, edit.revision), draft), tx.owner)

    def retire(self, scope: Scope, id: str, at: datetime | None, revision: int | None) -> Fact:
        with self._storage.writing(scope) as tx:
            history = _history_to_change(tx, scope, id, revision, at)
            _retire_fact(tx, history, at, author="user" if scope.space is None else scope.user_id)
            return fact_from(tx.history_since(history[0].fact, tx.owner.now), tx.owner)

    def propose(
        self, scope: Scope, proposal: Proposal, *, thread_id: str | None, words: str, doubt: str | None = None
    ) -> Fact | str:
        """Reconciles a change that an agent's tool asks for, as if an extractor had. `words` are the user's latest.

        With a `doubt` it is held for review. Returns the fact, or a sentence for the model on why it has not changed.
        """
        now = datetime.now().astimezone()
        version = Version(NEW, NEW, proposal.text, now, now, place=scope.place, writer="tool")
        version = as_stated(self._storage, scope, version)
        with self._storage.writing(scope, [version], create=proposal.action == "add") as tx:
            if not consent.allows(tx, thread_id):
                return consent.MEMORY_OFF
            draft = tool_draft(tx, scope.place, proposal, version, thread_id, words)
            outcome = reconcile(tx, draft._replace(doubt=doubt))
        if isinstance(outcome, PendingReview):
            return f"It waits for the user's approval. {outcome.why}"
        return Fact.of(outcome, tx.owner) if outcome else "The user has rejected this before, so it is not stored."


def as_stated(storage: Storage, scope: Scope, draft: Version) -> Version:
    """The draft as it is stored when stated outright: masked, with its author and entities, and pinned if need be."""
    draft = storage.masked(draft)
    author = draft.author if scope.space is None else scope.user_id
    draft = replace(draft, author=author, entities=draft.entities or entities_in(draft.text))
    return pinned_if_critical(draft, storage.settings.pinned_categories)


def _state_fact(tx: Transaction, draft: Version) -> Version:
    """A new fact, or the one that already says this, with any metadata, kind or category that is new."""
    if not (same := versions.find_repeated(tx, draft)):
        return versions.append_version(tx, [], draft)
    version = versions.add_evidence(tx, same, draft)
    restated = replace(
        version,
        metadata={**version.metadata, **draft.metadata},
        kind=version.kind if draft.kind == "semantic" else draft.kind,
        category=draft.category or version.category,
    )
    if restated == version:
        return version
    restated = replace(restated, writer=draft.writer)
    return versions.append_version(tx, tx.history_since(version.fact, version.at), restated)


def fact_from(history: Sequence[Version], owner: Owner) -> Fact:
    """The fact as it stands or last stood. If it was retired, the revision is that of its end."""
    return replace(Fact.of(current_version(history, owner.now), owner), revision=_revision(history, owner.now))


def _revision(history: Sequence[Version], now: datetime) -> int:
    return next((version for version in reversed(history) if version.at <= now), current_version(history, now)).key


def _history_to_change(
    tx: Transaction, scope: Scope, id: str, revision: int | None, at: datetime | None = None
) -> list[Version]:
    """As much of the fact's history as a change dated `at` needs, unless it has changed since `revision` was read."""
    history = tx.history_in(scope.place, id, since=min(at or tx.owner.now, tx.owner.now))
    if revision is None and scope.space is not None:
        raise InvalidInputError("In a shared space, pass revision=fact.revision, so that a clash can be caught.")
    if revision not in (None, history[-1].key, _revision(history, tx.owner.now)):
        raise ConflictError(f"{history[-1].author} changed fact {id} since you read it. Read it again, then update.")
    return history


def _edit_fact(tx: Transaction, scope: Scope, given: FactEdit, draft: Version) -> Version:
    """Adds the draft as the version of the fact that is true from `given.at`."""
    history = _history_to_change(tx, scope, given.id, given.revision, given.at)
    last, current = history[-1], current_version(history, tx.owner.now)
    # A fact that has yet to start is not brought forward by an edit.
    now = max(tx.owner.now, current.at)
    if given.at is None and draft.gist == current.gist and (current.holds_at(now) or given.pinned is not None):
        return _amend(tx, history, current, given, draft)
    draft = _reworded(last, replace(draft, at=given.at or now), given.metadata, given.pinned)
    if draft.at < last.at and _is_undated(last):
        history = _redated(tx, history, takewhile(_is_undated, reversed(history)), draft.at)
    if draft.at >= current.at or _is_undated(current):
        _settle_disputes(tx, current)
    return versions.append_version(tx, history, draft)


def _reworded(old: Version, draft: Version, metadata: Metadata | None = None, pinned: bool | None = None) -> Version:
    if pinned is None:
        # A fact that the user unpinned stays so, unless its new words make it a safety fact.
        pinned = old.pinned or (draft.pinned and not LANGUAGE.health.safety_category(old.text, old.category))
    kept = old.metadata if metadata is None else draft.metadata
    return carried_over(old, replace(versions.next_version(old, draft), kind=old.kind, pinned=pinned, metadata=kept))


def _correct_fact(tx: Transaction, history: list[Version], draft: Version) -> Version:
    """The draft takes over all the time for which the fact had its present words, so those were never true."""
    current = current_version(history, tx.owner.now)
    if draft.text == current.text:
        return current
    history = tx.history_back_to(
        current.fact, lambda v: (v.at, v.key) < (current.at, current.key) and v.gist != current.gist
    )
    so_far = history[history.index(current) :: -1]
    wrong = list(takewhile(lambda version: version.gist == current.gist and not version.retired, so_far))
    right = _reworded(current, replace(draft, at=wrong[-1].at, reason=_WAS_WRONG))
    # Only the words were wrong, so the end date stays.
    right = replace(right, expires=current.expires)
    right = versions.append_version(tx, _redated(tx, history, wrong, right.at), right)
    # A change spares what the user has said since its date. Here that was wrong too.
    versions.hide_superseded(tx, current, replace(right, at=tx.owner.now))
    _settle_disputes(tx, current)
    return right


def _retire_fact(tx: Transaction, history: list[Version], at: datetime | None, author: str) -> None:
    current = current_version(history, tx.owner.now)
    at = at or max(tx.owner.now, current.at)
    if current.until is not None and current.until <= min(at, tx.owner.now):
        return
    if at < current.at:
        if not _is_undated(current):
            raise InvalidInputError(f"The fact only became true on {current.at.date()}, so it cannot end before that.")
        history = _redated(tx, history, takewhile(_is_undated, history[history.index(current) :: -1]), at)
    end = Version(NEW, NEW, current.text, at, tx.owner.now, retired=True, author=author)
    versions.append_version(tx, history, versions.next_version(current, end))
    _settle_disputes(tx, current)


def _settle_disputes(tx: Transaction, fact: Version) -> None:
    """The user has said what is true, so the changes that waited for their word need it no more."""
    tx.remove_reviews([held for held in tx.reviews_about(fact) if held.is_dispute])


def _amend(tx: Transaction, history: list[Version], current: Version, given: FactEdit, draft: Version) -> Version:
    """The fact says what it said, so it keeps its date. It gets a version only if something about it differs."""
    amended = replace(
        current,
        text=draft.text,
        pinned=current.pinned if given.pinned is None else given.pinned,
        metadata=current.metadata if given.metadata is None else draft.metadata,
        archived=False,
    )
    if amended == current:
        return current
    creator = current.creator or current.author
    by_whom = replace(amended, author=draft.author, creator=creator if creator != draft.author else None)
    return versions.append_version(tx, history, replace(by_whom, writer=draft.writer, reason=""))


def _is_undated(version: Version) -> bool:
    """Whether it was merely assumed to hold from when it was recorded. A change with an earlier date ends it too."""
    return abs(version.recorded_at - version.at) < _UNDATED


def _redated(tx: Transaction, history: list[Version], moved: Iterable[Version], at: datetime) -> list[Version]:
    """The history once the `moved` versions start no later than `at`."""
    if not (later := [version for version in moved if version.at > at]):
        return history
    for version in later:
        tx.replace(version, replace(version, at=at))
    versions.rechain(tx, history[0].fact)
    return tx.history(history[0].fact)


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
            corrects=version.reason == _WAS_WRONG,
            kind=version.kind,
            category=version.category,
            pinned=version.pinned,
            agent_id=version.place.agent_id,
            project_id=version.place.project_id,
        )
        for version in versions
    ]
