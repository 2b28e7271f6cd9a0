"""Runs queued jobs: on background threads as they come due, and all at once for `flush` and `close`."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Protocol

from factkeep.domain.errors import EmbeddingError, ExtractionError, FactkeepError
from factkeep.domain.forks import BACKGROUND_WORK
from factkeep.facts.consolidation.steps import Consolidator
from factkeep.models.deadlines import CircuitBreaker, is_outage
from factkeep.privacy.retention import Retention
from factkeep.stores.ledger.jobs import EMBED, MAX_BLOCKING_ATTEMPTS, Backlog, Job
from factkeep.stores.storage import Storage, embed_pending

logger = logging.getLogger("factkeep")

# Polling, and not a signal from each write, also finds other processes' work and gathers writes into batches.
_POLL_SECONDS = 1.0
_IDLE_SECONDS = 300.0
_REPLY_WAITS_SECONDS = 20.0
_CLOSING_SECONDS = 10.0
# A model call that is under way has been paid for, and the next process would only pay for it again.
_LAST_CALL_SECONDS = 60.0
# Owners share this many locks, which keeps each owner's jobs in order without a lock file apiece.
_LOCKS = 64
_LOCK_POLL_SECONDS = 0.02


class Task(Protocol):
    kind: str
    size: int
    """The most jobs that go together."""
    quiet: timedelta
    enough: int
    """Background work starts when no new job has come for `quiet`, or when this many are waiting."""

    def choose(self, backlog: Backlog, jobs: Sequence[Job]) -> Sequence[Job]:
        """The first of the jobs, and those after it that can be done in the same step."""

    def run(self, backlog: Backlog, jobs: Sequence[Job]) -> None:
        """Does the jobs and takes them off the queue, or raises and leaves them."""


class EmbeddingJob:
    kind, size, quiet, enough = EMBED, 64, timedelta(0), 1

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def choose(self, backlog: Backlog, jobs: Sequence[Job]) -> Sequence[Job]:
        return jobs

    def run(self, backlog: Backlog, jobs: Sequence[Job]) -> None:
        embed_pending(self._storage.ledger, self._storage.embedder, backlog.user_id, [job.item for job in jobs])


class Worker:
    """Extraction has `threads` threads. Embedding and indexing have their own, so a slow model delays neither."""

    def __init__(self, storage: Storage, extracting: Task, cataloguing: Task, consolidator: Consolidator) -> None:
        self._cataloguing = cataloguing
        self._storage = storage
        self._extracting = extracting
        self._embedding = EmbeddingJob(storage)
        self._retention = Retention(storage)
        self._consolidator = consolidator
        self._deadline: float | None = None
        self._finishing = False
        self._breaker = CircuitBreaker()
        self._running: dict[int, Sequence[Job]] = {}
        self._extractors: list[_Loop] = []
        self._upkeep: list[_Loop] = []
        self._idlers: list[_Loop] = []

    def start(self) -> None:
        """Starts the threads. A forked child calls it again, since it has none of its parent's."""
        settings, self._running = self._storage.settings, {}
        threads = 0 if settings.policy == "on_request" else settings.workers
        # The threads poll at different moments, so that an idle process needs only one connection.
        offsets = [_POLL_SECONDS * number / (threads + 1) for number in range(1, threads + 1)]
        self._extractors = [_Loop("factkeep-extract", self._extract, _POLL_SECONDS, offset) for offset in offsets]
        self._upkeep = [_Loop("factkeep-upkeep", self._maintain, _POLL_SECONDS)]
        if threads and settings.consolidate_on_idle:
            step = partial(
                self._consolidator.run_idle, lambda: self._deadline is not None or BACKGROUND_WORK.fork_is_waiting
            )
            self._idlers = [_Loop("factkeep-idle", step, _IDLE_SECONDS)]

    def flush(self, user_id: str | None) -> None:
        """Runs every job that is queued now, failed ones too, and raises the first failure at the end."""
        extraction, embedding = self._run_all(self._extracting, user_id), self._run_all(self._embedding, user_id)
        if extraction:
            raise ExtractionError(
                f"Extraction failed: {_described(extraction)}\nThe messages are saved and searchable. "
                "Mend the cause and call flush() again; it is also retried in the background."
            ) from extraction
        if embedding:
            raise EmbeddingError(
                f"{_described(embedding)}\nEverything is saved and found by keywords. "
                "Call flush() again when the embedder is back; it is also retried in the background."
            ) from embedding
        if user_id is None:
            self._retention.apply(forced=True)
            self._run_all(self._cataloguing, None)
            self._storage.ledger.db.sweep(now=True)
            self._storage.indexer.sync(wait=True)

    def flush_for_reply(self, user_id: str) -> None:
        """`flush`, for as long as a reply can wait. What is slower or fails goes on in the background."""
        try:
            self._breaker.call(partial(self.flush, user_id), _REPLY_WAITS_SECONDS)
        except (ExtractionError, EmbeddingError, TimeoutError) as error:
            logger.warning("The reply goes on without the latest facts: %s.", type(error).__name__)

    def close(self, *, finish: bool) -> None:
        """Stops the threads, after one more round with `finish`. What takes too long is left in the queue."""
        self._finishing = finish
        for loop in self._idlers:
            loop.stop(once_more=False)
        for loops in (self._extractors, self._upkeep):
            self._deadline = time.monotonic() + _CLOSING_SECONDS
            for loop in loops:
                loop.stop(once_more=finish)
            for loop in loops:
                loop.join(self._deadline - time.monotonic())
            if loops is self._extractors:
                self._finish_running()
        self._deadline = 0

    def _finish_running(self) -> None:
        """Waits for the extractions that have begun. One that takes too long counts as failed, so that it shows."""
        until = time.monotonic() + _LAST_CALL_SECONDS
        for loop in self._extractors:
            loop.join(until - time.monotonic())
        for owner, jobs in list(self._running.items()):
            logger.warning("Extraction did not finish before closing. It stays queued; see `factkeep status`.")
            error = "The process closed before the extraction model answered. Call flush(), or run `factkeep worker`."
            self._storage.ledger.jobs.fail(self._extracting.kind, owner, jobs, error, datetime.now(UTC))

    def _extract(self) -> None:
        self._run_ready(self._extracting)

    def _maintain(self) -> None:
        self._run_ready(self._embedding)
        self._retention.apply(forced=False)
        self._run_ready(self._cataloguing)
        self._storage.ledger.db.sweep(now=self._finishing)
        if self._finishing:
            self._storage.indexer.finish()
        else:
            self._storage.indexer.sync(wait=False)

    def _run_ready(self, task: Task) -> None:
        quiet = timedelta(0) if self._finishing else task.quiet
        for backlog in self._storage.ledger.jobs.ready(task.kind, datetime.now(UTC), quiet=quiet, enough=task.enough):
            if BACKGROUND_WORK.fork_is_waiting or self._is_overdue():
                break
            self._run(task, backlog, forced=False)

    def _is_overdue(self) -> bool:
        return self._deadline is not None and time.monotonic() >= self._deadline

    def _run_all(self, task: Task, user_id: str | None) -> Exception | None:
        failures = [
            self._run(task, backlog, forced=True) for backlog in self._storage.ledger.jobs.backlogs(task.kind, user_id)
        ]
        return next(filter(None, failures), None)

    def _run(self, task: Task, backlog: Backlog, *, forced: bool) -> Exception | None:
        """Works through one owner's jobs in order. `forced` waits for other workers, and for no retry's time."""
        jobs, done, failure = self._storage.ledger.jobs, 0, None
        # A failed job that now succeeds shows that an outage is over, so the rest need not wait or be split up.
        recovered, may_recover = False, True
        with self._lock(task, backlog, forced=forced) as held:
            while held and not self._is_overdue() and (forced or not BACKGROUND_WORK.fork_is_waiting):
                due = None if forced or recovered else datetime.now(UTC)
                if not (queued := jobs.next(task.kind, backlog, task.size, after=done, due=due)):
                    break
                # A batch that keeps failing goes a turn at a time, so that a refused message is set aside alone.
                suspect = queued[0].attempts >= MAX_BLOCKING_ATTEMPTS - 1
                chosen = task.choose(backlog, queued[:2] if suspect and not recovered else queued)
                if error := self._attempt(task, backlog, chosen, forced=forced):
                    was_hasty, recovered, may_recover = recovered and suspect, False, False
                    if was_hasty:
                        continue
                    logger.warning("A job (%s) failed with %s; see `factkeep status`.", task.kind, type(error).__name__)
                    now = datetime.now(UTC)
                    jobs.fail(task.kind, backlog.owner, chosen, _described(error), now, outage=is_outage(error))
                    failure = failure or error
                    if chosen[0].attempts < MAX_BLOCKING_ATTEMPTS:
                        break
                elif suspect and may_recover:
                    recovered, may_recover, done = True, False, 0
                    continue
                done = chosen[-1].item
        return failure

    @contextmanager
    def _lock(self, task: Task, backlog: Backlog, *, forced: bool) -> Iterator[bool]:
        """The last round waits for the lock until its deadline, since the holder may be in its own last round."""
        name = f"{task.kind.partition(':')[0]}-{backlog.owner % _LOCKS}"
        while True:
            with self._storage.ledger.db.lock(name, wait=forced) as held:
                if held or not self._finishing or self._is_overdue() or BACKGROUND_WORK.fork_is_waiting:
                    yield held
                    return
            time.sleep(_LOCK_POLL_SECONDS)

    def _attempt(self, task: Task, backlog: Backlog, jobs: Sequence[Job], *, forced: bool) -> Exception | None:
        running = self._running if task is self._extracting and not forced else {}
        running[backlog.owner] = jobs
        try:
            task.run(backlog, jobs)
        except Exception as error:  # noqa: BLE001 - A model or a user's extractor may raise anything.
            return error
        finally:
            del running[backlog.owner]
        return None


class _Loop:
    """Calls `step` at intervals on a daemon thread, and outlives an outage of the ledger or the store."""

    def __init__(self, name: str, step: Callable[[], None], interval: float, offset: float = 0) -> None:
        self._interval = interval
        self._first_step_at = time.monotonic() + interval + offset
        self._step = step
        self._stopping = threading.Event()
        self._once_more = False
        self._last_error = ""
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def stop(self, *, once_more: bool) -> None:
        self._once_more = once_more
        self._stopping.set()

    def join(self, seconds: float) -> None:
        self._thread.join(max(seconds, 0))

    def _run(self) -> None:
        pause = self._first_step_at - time.monotonic()
        while not self._stopping.wait(pause):
            self._try()
            pause = (self._first_step_at - time.monotonic()) % self._interval
        if self._once_more:
            self._try()

    def _try(self) -> None:
        try:
            with BACKGROUND_WORK.working():
                self._step()
            self._last_error = ""
        except Exception as error:
            if str(error) != self._last_error:
                unexpected = not isinstance(error, FactkeepError)
                logger.warning("Background work is paused: %s", error, exc_info=unexpected)
            self._last_error = str(error)


def _described(error: Exception) -> str:
    text = str(error) if isinstance(error, FactkeepError) else f"{type(error).__name__}: {error}"
    return text[:1000].encode(errors="replace").decode()
