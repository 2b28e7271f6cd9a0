"""The queue of background work. A job is created and finished in the transaction of the change it belongs to."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Executable, bindparam, case, func, or_, select, update

from factkeep.stores.ledger import rows
from factkeep.stores.ledger.codec import Codec
from factkeep.stores.ledger.database import Database
from factkeep.stores.ledger.schema import jobs, owners

EMBED = "embed"
CATALOG = "catalog"
PURGE = "purge"
EXTRACT = "extract:"

# After this many failures a job is set aside: it is still retried, but no longer blocks its owner's later jobs.
MAX_BLOCKING_ATTEMPTS = 5
_FIRST_RETRY_DELAY = timedelta(seconds=5)
_MAX_RETRY_DELAY = timedelta(hours=6)
# While a service is down, the pause is a minute and a twenty-fifth of the outage so far.
_OUTAGE_RETRY_DELAY = timedelta(minutes=1)
_OUTAGE_GROWTH = 1.04
_END_OF_TIME = 2**62

# These run at every poll and every flush, and building one costs more than running it.
_OF_KIND = jobs.c.kind == bindparam("kind")
_FRESH = jobs.c.attempts == 0
_NOW = bindparam("now", type_=jobs.c.due.type)
_BACKLOGS = (
    select(jobs.c.owner, owners.c.name, func.max(jobs.c.item))
    .join(owners, owners.c.key == jobs.c.owner)
    .where(_OF_KIND)
    .group_by(jobs.c.owner, owners.c.name)
    .order_by(func.min(jobs.c.due))
)
_BACKLOG_OF_USER = _BACKLOGS.where(owners.c.digest == bindparam("digest"))
_BACKING_OFF = ~_FRESH & (jobs.c.attempts < MAX_BLOCKING_ATTEMPTS) & (jobs.c.due > _NOW)
_READY = _BACKLOGS.having(
    func.count(case((_BACKING_OFF, 1))) == 0,
    or_(
        func.count(case((_FRESH, 1))) >= bindparam("enough"),
        func.max(case((_FRESH, jobs.c.due))) <= bindparam("quiet_since"),
        func.min(case((~_FRESH, jobs.c.due))) <= _NOW,
    ),
)
_NEXT = (
    select(jobs.c.item, jobs.c.attempts)
    .where(_OF_KIND, jobs.c.owner == bindparam("owner"), _FRESH | (jobs.c.due <= _NOW))
    .where(jobs.c.item > bindparam("after"), jobs.c.item <= bindparam("last"))
    .order_by(jobs.c.item)
    .limit(bindparam("most"))
)


class Job(NamedTuple):
    item: int
    attempts: int


class Backlog(NamedTuple):
    """One owner's jobs of one kind."""

    owner: int
    user_id: str
    last: int
    """The newest item among them when the queue was read."""


class Jobs:
    def __init__(self, db: Database, codec: Codec) -> None:
        self._db = db
        self._codec = codec

    def backlogs(self, kind: str, user_id: str | None = None) -> list[Backlog]:
        """The backlog of each owner who has jobs of this kind, longest waiting first. `user_id` limits it to one."""
        if user_id is None:
            return self._backlogs(_BACKLOGS, kind=kind)
        return self._backlogs(_BACKLOG_OF_USER, kind=kind, digest=self._codec.digest("user", user_id))

    def ready(self, kind: str, now: datetime, *, quiet: timedelta, enough: int) -> list[Backlog]:
        """The backlogs that are ready to run.

        A backlog is ready if it has `enough` new jobs, has had no new job for `quiet`, or has a retry due, and none of
        its jobs is backing off after a failure.
        """
        return self._backlogs(
            _READY, kind=kind, now=rows.micros(now), quiet_since=rows.micros(now - quiet), enough=enough
        )

    def next(self, kind: str, backlog: Backlog, limit: int, *, after: int, due: datetime | None) -> list[Job]:
        """The backlog's oldest jobs after the item `after`. With `due`, skips those whose retry is later than that."""
        if after >= backlog.last:
            return []
        now = rows.micros(due) if due else _END_OF_TIME
        values = {"kind": kind, "owner": backlog.owner, "after": after, "last": backlog.last, "now": now, "most": limit}
        with self._db.read() as connection:
            return [Job(*row) for row in connection.execute(_NEXT, values)]

    def fail(
        self, kind: str, owner: int, failed: Collection[Job], error: str, now: datetime, *, outage: bool = False
    ) -> None:
        """Records the failure and schedules a retry, with exponential backoff that is much gentler in an `outage`."""
        attempts = max(job.attempts for job in failed) + 1
        wait = min(_FIRST_RETRY_DELAY * 4 ** min(attempts - 1, 10), _MAX_RETRY_DELAY)
        if outage:
            wait = min(wait, _OUTAGE_RETRY_DELAY * _OUTAGE_GROWTH ** min(attempts, 200))
        with self._db.write() as connection:
            # Lock the owner's row first, as every writer does, so that two writers cannot deadlock on jobs.
            connection.execute(select(owners.c.key).where(owners.c.key == owner).with_for_update())
            connection.execute(
                update(jobs)
                .where(jobs.c.kind == kind, jobs.c.owner == owner, jobs.c.item.in_([job.item for job in failed]))
                .values(attempts=attempts, due=rows.micros(now + wait), error=rows.encode_json(error, self._codec))
            )

    def _backlogs(self, statement: Executable, **values: object) -> list[Backlog]:
        with self._db.read() as connection:
            found = connection.execute(statement, values).all()
        return [Backlog(owner, rows.decode_json(name, self._codec), last) for owner, name, last in found]
