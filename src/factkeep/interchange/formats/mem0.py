"""What Mem0's `get_all` returns, from the open-source library or the platform, saved as JSON."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, time
from itertools import chain
from typing import Any

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.items import Firmness, Link
from factkeep.interchange.files import File, members
from factkeep.interchange.formats import shapes
from factkeep.interchange.formats.shapes import LenientModel, LowercaseStr, Time
from factkeep.interchange.records import Caveat, Record, Skipped, SourceFact

_ROWS = ("", "results")
# What `get_all` stops at unless told otherwise, now and in older versions.
_DEFAULT_LIMITS = (20, 100)
_OTHER_FIELDS = {"id", "hash", "user_id", "userId", "agent_id", "agentId", "created_at", "createdAt"}
_KEPT_AS_METADATA = {"run_id", "session_id", "app_id", "categories"}


class _Row(LenientModel):
    # The Node library writes `userId` and `createdAt`.
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    id: str | None = None
    memory: str
    metadata: dict[str, Any] = Field(default_factory=dict)
    created_at: Time = None
    updated_at: Time = None
    expiration_date: Time = None
    user_id: str | None = None
    agent_id: str | None = None
    actor_id: str | None = None
    role: LowercaseStr | None = None
    attributed_to: LowercaseStr | None = None
    run_id: str | None = None
    session_id: str | None = None
    app_id: str | None = None
    categories: list[str] | None = None
    replaced_by: str | None = None
    synthesized: bool = False


class _Relation(LenientModel):
    source: str
    relationship: str
    target: str


def recognises(key: str, value: object) -> bool:
    """Other files have a "memory" too, such as the size of a machine, so a row needs a second field of Mem0's."""
    if key not in _ROWS or not isinstance(value, dict) or not isinstance(value.get("memory"), str):
        return False
    return bool(key) or len(value) == 1 or not _OTHER_FIELDS.isdisjoint(value)


def read(file: File, user: str, *, named: bool) -> Iterator[Record]:
    """Reads the rows of `user`. A dump with only one user is taken as theirs, unless the caller `named` a user."""
    users: set[str] = set()
    replaced: defaultdict[str, list[_Row]] = defaultdict(list)
    count = 0
    for row in _rows(file):
        count += 1
        if isinstance(row, _Row):
            users.update(filter(None, [row.user_id]))
            if row.replaced_by:
                replaced[row.replaced_by].append(row)
    asked, user = user, _choose_user(users, user, named=named, name=file.name)
    if user != asked:
        yield Caveat(f"{file.name} holds the memories of {user!r}, not {asked!r}. They are taken as the same person.")

    def is_others(row: _Row) -> bool:
        return row.user_id not in (None, user) or (len(users) > 1 and not (row.user_id or row.agent_id))

    unused = {id: [row for row in rows if not is_others(row)] for id, rows in replaced.items()}
    orphans: list[_Row] = []
    for row in _rows(file):
        if isinstance(row, Skipped):
            yield row
        elif is_others(row):
            yield Skipped("memories of other users", f"{file.name}, id {row.id}")
        elif not row.replaced_by:
            earlier = _history(row, unused)
            orphans += (old for old in earlier if old.user_id != row.user_id)
            yield replace(_fact(row), replaces=[_fact(old) for old in earlier if old.user_id == row.user_id])
    for row in chain(orphans, *unused.values()):
        yield Skipped("replaced memories whose successor is not in the file", f"{file.name}, id {row.id}")
    yield from _read_envelope(file, count, mixed=len(users) > 1)


def _rows(file: File) -> Iterator[_Row | Skipped]:
    listed = (value for key, value in members(file) if key in _ROWS)
    return (_Row.of(value, f"{file.name}, row {number}") for number, value in enumerate(listed, start=1))


def _choose_user(users: set[str], user: str, *, named: bool, name: str) -> str:
    if user in users or not users:
        return user
    if len(users) == 1 and not named:
        return next(iter(users))
    some = ", ".join(map(repr, sorted(users)[:10]))
    raise InvalidInputError(f"{name} has no memories of {user!r}. Name one of its users with --source-user: {some}.")


def _history(row: _Row, replaced: dict[str, list[_Row]]) -> list[_Row]:
    """Removes from `replaced` the rows that `row` superseded, directly or not, and returns them oldest first."""
    rows = [row]
    for later in rows:
        rows += replaced.pop(later.id or "", [])
    return rows[:0:-1]


def _fact(row: _Row) -> SourceFact:
    # An agent's own rows, and what Mem0 extracted from replies, are not the user's statements.
    from_user = (row.attributed_to or row.role or "user") == "user" and bool(row.user_id or not row.agent_id)
    firmness: Firmness = "assistant" if not from_user else "inferred" if row.synthesized else "mentioned"
    return SourceFact(
        row.memory,
        f"id {row.id}",
        at=row.created_at or row.updated_at,
        expires=row.expiration_date and _end_of(row.expiration_date.date()),
        author=row.actor_id or ("user" if from_user else "assistant"),
        firmness=firmness,
        agent_id=row.agent_id,
        metadata=row.model_dump(include=_KEPT_AS_METADATA, exclude_none=True) | row.metadata,
    )


def _end_of(day: date) -> datetime:
    return datetime.combine(day, time.max, UTC)


def _read_envelope(file: File, count: int, *, mixed: bool) -> Iterator[Record]:
    """Reads what the file holds besides the rows: relations, and signs that it is incomplete."""
    paged = False
    for key, value in members(file):
        paged = paged or key == "next"
        if key == "next" and value:
            yield Caveat(f"{file.name} is one page of a longer list. Save the other pages and import them too.")
        elif key == "relations" and value:
            relation = _Relation.of(value, f"{file.name}, relations")
            if mixed:
                yield Skipped("relations in a dump of several users", file.name)
            elif isinstance(relation, Skipped):
                yield relation
            else:
                yield SourceFact.relating(Link(relation.source, relation.relationship, relation.target), file.name)
        elif key not in _ROWS:
            yield from shapes.unread(file.name, key, value)
    if count in _DEFAULT_LIMITS and not paged:
        yield Caveat(f"{file.name} has exactly {count} rows, where get_all() stops by default. Raise its top_k.")
