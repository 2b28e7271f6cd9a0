"""The state of the data as a whole, as Prometheus metrics. No name or label comes from a user."""

from collections.abc import Iterator
from datetime import UTC, datetime

from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from factkeep.domain.errors import FactkeepError
from factkeep.stores.ledger import overview
from factkeep.stores.storage import Storage


class LedgerCollector(Collector):
    """Reads the ledger at each scrape, so every process that shares the data reports the same values."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def collect(self) -> Iterator[Metric]:
        try:
            totals = overview.totals(self._storage.ledger)
        except FactkeepError:
            totals = None
        yield Gauge("factkeep_ledger_up", "1 if the ledger answers.", value=totals is not None)
        if totals is None:
            return
        yield Gauge("factkeep_users", "Users in the ledger.", value=totals.users)

        # These are gauges because erasing a user lowers them, which Prometheus would read as a counter's restart.
        yield Gauge("factkeep_model_calls", "Model calls made for the present users' memory.", value=totals.calls)
        tokens = {"input": totals.input_tokens, "output": totals.output_tokens}
        yield _by("direction", "factkeep_model_tokens", "Tokens in those calls.", tokens)

        now, queues = datetime.now(UTC), totals.queues.items()
        yield _by("kind", "factkeep_jobs_queued", "Jobs that wait, failed ones too.", {k: q.queued for k, q in queues})
        yield _by("kind", "factkeep_jobs_failed", "Jobs whose last try failed.", {k: q.failed for k, q in queues})
        waits = {kind: max((now - (queue.oldest or now)).total_seconds(), 0) for kind, queue in queues}
        yield _by("kind", "factkeep_job_wait_seconds", "How long the oldest untried job has waited.", waits)

    def describe(self) -> list[Metric]:
        """Without this, a registry would open the data as soon as the collector is registered."""
        return []


def _by(label: str, name: str, about: str, values: dict[str, int] | dict[str, float]) -> Metric:
    gauge = Gauge(name, about, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
