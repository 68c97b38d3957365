"""Serves the metrics over HTTP, in Prometheus's format."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from loe_serve.service.runtime.metrics import BUCKET_SECONDS, Samples
from loe_serve.service.runtime.settings import Settings

# Each metric's help text, and the names of its labels.
_COUNTERS = {
    "loe_decisions": ("New decisions.", ["model"]),
    "loe_rules_fired": ("Decisions by the rule or card that fired.", ["model", "rule", "match"]),
    "loe_fallbacks": ("Decisions for which no rule held in full.", ["model"]),
    "loe_actions": ("Decisions by the policy's action.", ["model", "action"]),
    "loe_score_bands": ("A scorecard's decisions by score band.", ["model", "band"]),
    "loe_grades": ("A scorecard's decisions by risk grade.", ["model", "grade"]),
    "loe_shadows": ("Results of shadow models. They are not decisions.", ["model", "result"]),
    "loe_arms": ("Decisions by their arm, where traffic is split.", ["champion", "arm"]),
    "loe_retries": ("Repeated requests that got their first decision.", []),
    "loe_errors": ("Calls, rows and messages that got no answer.", ["method", "status"]),
    "loe_commit_failures": ("Commits that the audit log refused.", []),
    "loe_reloads": ("Changed model files, counted by each worker.", ["result"]),
    "loe_credential_reloads": ("Changed tokens or TLS files, by each worker.", ["kind", "result"]),
    "loe_worker_deaths": ("Workers that ended unasked, or failed to start again.", []),
}
_GAUGES = {
    "loe_ready_workers": ("Workers that can record a decision.", []),
    "loe_pending": ("Rows that wait for the audit log.", []),
    "loe_reload_failing": ("Workers whose files of this kind are now unusable.", ["kind"]),
    "loe_trial_stopped": ("Workers that cannot run this pairing.", ["champion", "rival", "role"]),
    "loe_model_workers": ("Workers that serve this version of a model.", ["model", "digest"]),
}
_HISTOGRAMS = {
    "loe_request_seconds": ("From a request to its answer.", ["method"]),
    "loe_commit_seconds": ("One group commit to the audit log.", []),
}
_BOUNDS = [*map(str, BUCKET_SECONDS), "+Inf"]


def without_gauges(samples: Samples) -> Samples:
    """Keep the samples that only ever rise: those of counters and histograms."""
    return {key: value for key, value in samples.items() if key[0] not in _GAUGES}


@contextmanager
def exposing(settings: Settings, port: int, read: Callable[[], Samples]) -> Iterator[None]:
    """Serve the metrics on a port until leaving. Each scrape calls `read`, on another thread."""
    registry = CollectorRegistry()
    registry.register(_Collector(read))
    try:
        server, _ = start_http_server(port, settings.bare_host, registry)
    except OSError:
        raise settings.cannot_listen(port) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class _Collector(Collector):
    """Converts the runtime's samples into Prometheus's metric families."""

    def __init__(self, read: Callable[[], Samples]) -> None:
        self._read = read

    def collect(self) -> Iterator[Metric]:
        samples = self._read()
        for kind, metrics in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, (meaning, labels) in metrics.items():
                family = kind(name, meaning, labels=labels)
                for key in [key for key in samples if key[0] == name] if labels else [(name,)]:
                    family.add_metric(key[1:], samples.get(key, 0))
                yield family
        for name, (meaning, labels) in _HISTOGRAMS.items():
            histogram = HistogramMetricFamily(name, meaning, labels=labels)
            for key in [key[:-1] for key in samples if (key[0], key[-1]) == (name, "sum")]:
                counts = accumulate(samples[*key, str(index)] for index in range(len(_BOUNDS)))
                buckets = list(zip(_BOUNDS, counts, strict=True))
                histogram.add_metric(key[1:], buckets, samples[*key, "sum"])
            yield histogram
