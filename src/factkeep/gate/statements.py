"""Facts that a caller states or changes outright. They need no evidence, and no review."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from factkeep.domain.errors import ConflictError, InvalidInputError
from factkeep.domain.inputs import Metadata, checked_count, checked_id, clean_metadata, moment, statement
from factkeep.domain.items import Version, standing
from factkeep.domain.safety import safety_category
from factkeep.domain.scope import Scope
from factkeep.gate import versions
from factkeep.gate.rewording import carried_over
from factkeep.stores.ledger.transaction import Transaction

# A version that starts this near to when it was recorded was given no date of its own.
_UNDATED = timedelta(hours=1)


class Change(NamedTuple):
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
            statement(given["text"]),
            None if metadata is None else clean_metadata(metadata),
            moment(given.get("at"), "at"),
            None if pinned is None else bool(pinned),
            None if revision is None else checked_count(revision, "revision"),
        )


def state(ledger: Transaction, draft: Version) -> Version:
    """A new fact, or the one that already says this, with any metadata, kind or category that is new."""
    if not (same := versions.repeated(ledger, draft)):
        return versions.append(ledger, [], draft)
    version = versions.reinforce(ledger, same, draft)
    restated = replace(
        version,
        metadata={**version.metadata, **draft.metadata},
        kind=version.kind if draft.kind == "semantic" else draft.kind,
        category=draft.category or version.category,
    )
    if restated == version:
        return version
    restated = replace(restated, writer=draft.writer)
    return versions.append(ledger, ledger.history(version.fact), restated)


def change(ledger: Transaction, scope: Scope, given: Change, draft: Version) -> Version:
    """Adds the draft as the version of the fact that is true from `given.at`."""
    history = ledger.history_in(scope.place, given.id)
    last = history[-1]
    if given.revision is None and scope.space is not None:
        raise InvalidInputError("In a shared space, pass revision=fact.revision, so that a clash can be caught.")
    if given.revision not in (None, last.key) and given.revision != standing(history, ledger.owner.now).key:
        raise ConflictError(f"{last.author} changed fact {given.id} since you read it. Read it again, then update.")
    current = standing(history, ledger.owner.now)
    if (
        given.at is None
        and draft.gist == current.gist
        and (current.holds_at(ledger.owner.now) or given.pinned is not None)
    ):
        return _amend(ledger, history, current, given, draft)
    # A fact that the user unpinned stays so, unless its new words make it a safety fact.
    pinned = last.pinned or (draft.pinned and not safety_category(last.text, last.category))
    draft = replace(
        versions.succeeding(last, draft),
        at=given.at or ledger.owner.now,
        kind=last.kind,
        pinned=pinned if given.pinned is None else given.pinned,
        metadata=last.metadata if given.metadata is None else draft.metadata,
    )
    if draft.at < last.at and abs(last.recorded_at - last.at) < _UNDATED:
        history = _backdated(ledger, history, draft.at)
    return versions.append(ledger, history, carried_over(last, draft))


def _amend(ledger: Transaction, history: list[Version], current: Version, given: Change, draft: Version) -> Version:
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
    return versions.append(ledger, history, replace(by_whom, writer=draft.writer, reason=""))


def _backdated(ledger: Transaction, history: list[Version], at: datetime) -> list[Version]:
    """A change that is dated last March ends what was merely assumed to hold from the day it was recorded."""
    for version in reversed(history):
        if version.at <= at or abs(version.recorded_at - version.at) >= _UNDATED:
            break
        ledger.replace(version, replace(version, at=at))
    versions.close_up(ledger, history[0].fact)
    return ledger.history(history[0].fact)
