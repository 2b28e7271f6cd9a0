"""`memory.operator`: what the people who run a service for many users need."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import EmbeddingError, ExtractionError, FactkeepError, InvalidInputError, NotFoundError
from factkeep.domain.inputs import checked_count, checked_id, clean_text
from factkeep.domain.operations import FailedJobs, Health, Retried, Usage, UserSummary
from factkeep.domain.scope import OPERATOR, SPACE_MARK, Scope
from factkeep.privacy.keys import Keys
from factkeep.privacy.spaces import PublicSpaces
from factkeep.stores.ledger import overview
from factkeep.stores.storage import Storage

if TYPE_CHECKING:
    from prometheus_client.registry import Collector

MAX_USERS_PER_PAGE = 10_000

# A batch starts within a minute or so of its last message, so a wait this long means that no worker is keeping up.
_LONG_WAIT = timedelta(minutes=15)


class Operator:
    """Calls that span all users. Nothing here checks who is asking, so never offer it to a user or to an agent.

    Attributes:
        keys: Users' API keys.
        spaces: The spaces that every user can read.
    """

    def __init__(self, storage: Storage, flush: Callable[[str], None]) -> None:
        self._storage = storage
        self._flush = flush
        self.keys = Keys(storage)
        self.spaces = PublicSpaces(storage)

    def users(self, find: str = "", *, limit: int = 100, offset: int = 0) -> list[UserSummary]:
        """Lists the users.

        Args:
            find: List only those whose id contains this, in any letter case. An exact match comes first.
            limit: The most users to return, up to 10,000.
            offset: How many to skip, for paging.

        Returns:
            The users in the order of their ids, each with counts of what is stored and of failed jobs.
        """
        if checked_count(limit, "limit") > MAX_USERS_PER_PAGE:
            raise InvalidInputError(f"limit is at most {MAX_USERS_PER_PAGE:,}. Use offset for the rest.")
        ledger, wanted = self._storage.ledger, clean_text(find, "find").casefold()
        # Ids may be encrypted, so they are matched here and not in SQL.
        found = [user_id for user_id in ledger.user_ids() if wanted in user_id.casefold()]
        found.sort(key=lambda user_id: (user_id != find, user_id.casefold() != wanted, user_id.casefold()))
        return overview.summaries(ledger, found[checked_count(offset, "offset") :][:limit])

    def record_look(self, *, user_id: str) -> None:
        """Notes in a user's audit trail that an operator has opened their memory.

        Args:
            user_id: The user whose memory is being opened.

        Raises:
            NotFoundError: There is no such user.
        """
        with self._storage.writing(Scope(user_id)) as tx:
            if not tx.owner.key:
                raise NotFoundError("user", user_id)
            tx.log(OPERATOR, "look")

    def failed_jobs(self, *, user_id: str | None = None, limit: int = 100, offset: int = 0) -> list[FailedJobs]:
        """Lists the jobs whose last attempt failed. Their messages are saved, and the worker retries them by itself.

        Args:
            user_id: List only this user's.
            limit: The most rows to return.
            offset: How many rows to skip, for paging.

        Returns:
            One row for each user and kind of job, those with the most jobs first.
        """
        page = checked_count(limit, "limit"), checked_count(offset, "offset")
        return overview.failed_jobs(self._storage.ledger, _owner(user_id, None), *page)

    def retry(self, *, user_id: str | None = None, space: str | None = None, wait: bool = True) -> Retried:
        """Retries failed jobs now, without waiting for their next turn.

        Args:
            user_id: Retry only this user's.
            space: Retry only this shared space's.
            wait: Run them in this call. With False it returns at once, and leaves them to the workers.

        Returns:
            How many jobs there were, and how many of them have not succeeded yet.
        """
        ledger, owner = self._storage.ledger, _owner(user_id, space)
        owners, count = overview.make_due(ledger, owner)
        for name in owners if wait else ():
            # The queue keeps the error, and one user's failure must not stop the others' retries.
            with suppress(ExtractionError, EmbeddingError):
                self._flush(name)
        return Retried(count, min(overview.count_failed(ledger, owner), count))

    def costs(self, *, limit: int = 100, offset: int = 0) -> list[Usage]:
        """Lists what each user's memory has cost in model calls. The agent's own calls are not counted.

        Args:
            limit: The most users to return.
            offset: How many to skip, for paging.

        Returns:
            The users who have cost anything, those with the most tokens first.
        """
        return overview.costs(self._storage.ledger, checked_count(limit, "limit"), checked_count(offset, "offset"))

    def is_ready(self) -> bool:
        """Returns whether the ledger answers. It makes one small query, so a load balancer can ask often."""
        return self._ledger_problem() is None

    def health(self) -> Health:
        """Checks the ledger, the embedder, the vector store and the queue. It may embed one short text.

        Returns:
            Whether this process is `ready`, and its `problems`, each with what to do about it.
        """
        if problem := self._ledger_problem():
            return Health(False, {"ledger": problem})
        checks = {"embedder": self._check_embedder, "index": self._check_index, "jobs": self._check_jobs}
        return Health(True, {part: problem for part, check in checks.items() if (problem := _problem_of(check))})

    def collector(self) -> Collector:
        """Returns the metrics as a collector, to register with an app's own `prometheus_client` registry."""
        from factkeep.memory.metrics import LedgerCollector

        return LedgerCollector(self._storage)

    def metrics(self) -> str:
        """Returns the metrics in Prometheus's text format. They hold no user's id or words."""
        from prometheus_client import generate_latest

        return generate_latest(self.collector()).decode()

    ausers = async_method(users)
    arecord_look = async_method(record_look)
    afailed_jobs = async_method(failed_jobs)
    aretry = async_method(retry)
    acosts = async_method(costs)
    ais_ready = async_method(is_ready)
    ahealth = async_method(health)
    ametrics = async_method(metrics)

    def _ledger_problem(self) -> str | None:
        def read() -> None:
            self._storage.ledger.owner(OPERATOR)

        return _problem_of(read)

    def _check_embedder(self) -> None:
        # A text that was embedded before would come from the cache, and prove nothing.
        self._storage.embedder.query(f"A health check at {datetime.now(UTC).isoformat()}")
        self._storage.ledger.check_embedder()

    def _check_index(self) -> None:
        self._storage.indexer.sync(wait=True)

    def _check_jobs(self) -> str | None:
        queues, now = overview.totals(self._storage.ledger).queues, datetime.now(UTC)
        if failed := sum(queue.failed for queue in queues.values()):
            return f"{failed:,} of the jobs failed. `factkeep jobs` lists them by user, and `--retry` runs them again."
        waited = max(now - (queue.oldest or now) for queue in queues.values())
        if waited > _LONG_WAIT and self._storage.settings.policy != "on_request":
            return f"A job has waited for {waited // timedelta(minutes=1):,} minutes. Run `factkeep worker`."
        return None


def _problem_of(check: Callable[[], str | None]) -> str | None:
    try:
        return check()
    except FactkeepError as error:
        return str(error)


def _owner(user_id: str | None, space: str | None) -> str | None:
    """The ledger's name for the user or the space, or None for all of them."""
    if space is None:
        return None if user_id is None else checked_id(user_id, "user_id")
    if user_id is not None:
        raise InvalidInputError("Give a user_id or a space, and not both.")
    return SPACE_MARK + checked_id(space, "space")
