"""An operator's queries, which span all users: who they are, whose jobs have failed, and what they have cost."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, case, func, select, update

from factkeep.domain.operations import FailedJobs, Usage, UserSummary
from factkeep.domain.scope import SPACE_MARK
from factkeep.stores.ledger import rows
from factkeep.stores.ledger.accounts import ITEM_COUNTS, owned
from factkeep.stores.ledger.jobs import CATALOG, EMBED, EXTRACT
from factkeep.stores.ledger.ledger import Ledger
from factkeep.stores.ledger.schema import items, jobs, owners

# A catalog is only a copy, so no user is missing anything while its job fails.
_FAILED = (jobs.c.attempts > 0) & (jobs.c.kind != CATALOG)
# Their turns wait while their rows are locked.
_OWNERS_PER_WRITE = 200
_USAGE = owners.c["calls", "input_tokens", "output_tokens"]


class Queue(NamedTuple):
    queued: int
    failed: int
    oldest: datetime | None
    """When the oldest job that has not been tried yet was queued."""


class Totals(NamedTuple):
    users: int
    calls: int
    input_tokens: int
    output_tokens: int
    queues: dict[str, Queue]


def summaries(ledger: Ledger, user_ids: Sequence[str]) -> list[UserSummary]:
    """A summary of each of these users who exists, in the same order."""
    digests = {ledger.codec.digest("user", user_id): user_id for user_id in user_ids}
    chosen = select(owners.c.key).where(owners.c.digest.in_(digests))
    latest = func.max(case((items.c.body.is_not(None), func.coalesce(items.c.recorded_at, items.c.at))))
    stored = (
        select(items.c.owner, *ITEM_COUNTS, latest.label("latest"))
        .where(items.c.owner.in_(chosen))
        .group_by(items.c.owner)
        .subquery()
    )
    failed = select(func.count()).where(jobs.c.owner == owners.c.key, _FAILED).scalar_subquery()
    statement = (
        select(owners.c.digest, stored.c.facts, stored.c.messages, stored.c.latest, failed, owners.c.consent)
        .outerjoin(stored, stored.c.owner == owners.c.key)
        .where(owners.c.digest.in_(digests))
    )
    with ledger.db.read() as connection:
        found = {
            digest: UserSummary(digests[digest], facts or 0, messages or 0, _time(at), failures, consent)
            for digest, facts, messages, at, failures, consent in connection.execute(statement)
        }
    return [found[digest] for digest in digests if digest in found]


def costs(ledger: Ledger, limit: int, offset: int) -> list[Usage]:
    """The users who have cost anything, most tokens first."""
    statement = (
        select(owners.c.name, *_USAGE)
        .where(owners.c.kind == "user", owners.c.calls > 0)
        .order_by((owners.c.input_tokens + owners.c.output_tokens).desc(), owners.c.key)
    )
    with ledger.db.read() as connection:
        found = connection.execute(statement.limit(limit).offset(offset)).all()
    return [Usage(rows.decode_json(name, ledger.codec), *usage) for name, *usage in found]


def failed_jobs(ledger: Ledger, owner: str | None, limit: int | None, offset: int) -> list[FailedJobs]:
    """Failed jobs by owner and kind, most jobs first."""
    groups = (
        select(jobs.c.owner, jobs.c.kind, func.count().label("size"), func.max(jobs.c.attempts), func.min(jobs.c.due))
        .where(_FAILED, owned(ledger, jobs, owner))
        .group_by(jobs.c.owner, jobs.c.kind)
        .order_by(func.count().desc(), jobs.c.owner, jobs.c.kind)
        .limit(limit)
        .offset(offset)
        .subquery()
    )
    in_group = (jobs.c.owner == groups.c.owner, jobs.c.kind == groups.c.kind, _FAILED)
    error = select(jobs.c.error).where(*in_group).order_by(jobs.c.due.desc()).limit(1).scalar_subquery()
    statement = (
        select(owners.c.name, error, groups)
        .join(groups, groups.c.owner == owners.c.key)
        .order_by(groups.c.size.desc(), groups.c.owner, groups.c.kind)
    )
    with ledger.db.read() as connection:
        found = connection.execute(statement).all()
    failures = []
    for name, why, _, kind, size, attempts, due in found:
        name, why = rows.decode_json(name, ledger.codec), rows.decode_json(why, ledger.codec)
        user_id, space = (None, name.removeprefix(SPACE_MARK)) if name.startswith(SPACE_MARK) else (name, None)
        failures.append(
            FailedJobs(
                user_id, space, "embed" if kind == EMBED else "extract", size, attempts, why, rows.from_micros(due)
            )
        )
    return failures


def count_failed(ledger: Ledger, owner: str | None) -> int:
    with ledger.db.read() as connection:
        return connection.execute(select(func.count()).where(_FAILED, owned(ledger, jobs, owner))).scalar_one()


def make_due(ledger: Ledger, owner: str | None) -> tuple[list[str], int]:
    """Ends the wait of the failed jobs. Returns the names of their owners, and how many jobs there are."""
    failing = owners.c.key.in_(select(jobs.c.owner).where(_FAILED, owned(ledger, jobs, owner)))
    with ledger.db.read() as connection:
        found = connection.execute(select(owners.c.key, owners.c.name).where(failing).order_by(owners.c.key)).all()
    due, count = update(jobs).values(due=rows.micros(datetime.now(UTC))).where(_FAILED), 0
    for start in range(0, len(found), _OWNERS_PER_WRITE):
        keys = [key for key, _ in found[start : start + _OWNERS_PER_WRITE]]
        with ledger.db.write() as connection:
            # Lock the owners' rows first, as every writer does, so that two writers cannot deadlock on jobs.
            connection.execute(select(owners.c.key).where(owners.c.key.in_(keys)).order_by("key").with_for_update())
            count += connection.execute(due.where(jobs.c.owner.in_(keys))).rowcount
    return [rows.decode_json(name, ledger.codec) for _, name in found], count


def totals(ledger: Ledger) -> Totals:
    """Reads no items, so it is cheap enough for every scrape of the metrics."""
    kinds: dict[str, ColumnElement[bool]] = {"extract": jobs.c.kind.startswith(EXTRACT), "embed": jobs.c.kind == EMBED}
    queue = select(func.count(), func.count().filter(_FAILED), func.min(jobs.c.due).filter(~_FAILED))
    everyone = select(func.count().filter(owners.c.kind == "user"), *map(func.sum, _USAGE))
    with ledger.db.read() as connection:
        users, calls, input_tokens, output_tokens = (int(n or 0) for n in connection.execute(everyone).one())
        found = {name: connection.execute(queue.where(kind)).one() for name, kind in kinds.items()}
    queues = {name: Queue(queued, failed, _time(oldest)) for name, (queued, failed, oldest) in found.items()}
    return Totals(users, calls, input_tokens, output_tokens, queues)


def _time(micros: int | None) -> datetime | None:
    return None if micros is None else rows.from_micros(micros)
