"""The counters and histograms of one serving process.

They are plain dicts and lists, because Prometheus's own counters take a lock at every update.
processes/prometheus.py converts them when they are scraped.
"""

import logging
from bisect import bisect_left
from collections import defaultdict

from loe_serve.audit.records import Event
from loe_serve.errors import ServiceError
from loe_serve.service.runtime.logs import log
from loe_serve.v1.audit_pb2 import RecordHeader
from loe_serve.v1.decision_pb2 import MATCH_FULL, MATCH_PARTIAL, DecideResponse
from loe_serve.v1.model_pb2 import Action

BUCKET_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)

Samples = dict[tuple[str, ...], float]
"""Values keyed by a metric's name and then its labels' values. Workers' samples can be summed."""

_MATCHES = {MATCH_FULL: "full", MATCH_PARTIAL: "partial"}


class Histogram:
    """Counts durations in the buckets of BUCKET_SECONDS, with a last bucket for longer ones."""

    def __init__(self) -> None:
        self._counts = [0] * (len(BUCKET_SECONDS) + 1)
        self._seconds = 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(BUCKET_SECONDS, seconds)] += 1
        self._seconds += seconds

    def samples(self, *key: str) -> Samples:
        """Key each bucket's count by `key` and its position, and the total time by "sum"."""
        buckets = {(*key, str(position)): float(n) for position, n in enumerate(self._counts)}
        return buckets | {(*key, "sum"): self._seconds}


class Metrics:
    """Everything that one process counts. Use an instance from one event loop only.

    No label holds text that a caller chose, so a caller cannot leak data or add series.
    """

    def __init__(self) -> None:
        self.counts: Samples = defaultdict(float)
        self.latency: dict[str, Histogram] = defaultdict(Histogram)
        """The time taken to answer, by the name of the method."""
        self.commits = Histogram()
        self._decisions_by_header: dict[bytes, int] = defaultdict(int)
        self._last_commit_failed = False

    def count_decision(self, event: Event, response: DecideResponse) -> None:
        """Count a new decision, with its rule and action if a rule fired."""
        if event.rule_id:
            # Decisions with the same rule and action share a header. Counting by it takes one
            # update here, and leaves the separate counters to be worked out at a scrape.
            self._decisions_by_header[event.header_part] += 1
        else:
            self.counts["loe_decisions", response.model] += 1

    def count_retry(self) -> None:
        self.counts["loe_retries",] += 1

    def count_error(self, method: str, error: ServiceError) -> None:
        self.counts["loe_errors", method, str(error.status)] += 1

    def count_reload(self, result: str) -> None:
        self.counts["loe_reloads", result] += 1

    def count_commit(self, seconds: float, error: Exception | None) -> None:
        """Count a group commit. If several fail in a row, only the first is logged."""
        self.commits.observe(seconds)
        if error:
            self.counts["loe_commit_failures",] += 1
            if not self._last_commit_failed:
                log(logging.ERROR, "commit failed", error)
        self._last_commit_failed = error is not None

    def samples(self) -> Samples:
        """Give the present value of every counter and histogram."""
        self._count_rules_fired()
        samples = self.counts | self.commits.samples("loe_commit_seconds")
        for method, histogram in self.latency.items():
            samples |= histogram.samples("loe_request_seconds", method)
        return dict(samples)

    def _count_rules_fired(self) -> None:
        """Move the decisions that were counted by header into the counters that are shown."""
        for serialised, count in self._decisions_by_header.items():
            header = RecordHeader.FromString(serialised)
            model, outcome = header.model, header.outcome
            self.counts["loe_decisions", model] += count
            self.counts["loe_rules_fired", model, outcome.rule_id, _MATCHES[outcome.match]] += count
            self.counts["loe_fallbacks", model] += count if outcome.match == MATCH_PARTIAL else 0
            if outcome.action:
                action = Action.Name(outcome.action).removeprefix("ACTION_").lower()
                self.counts["loe_actions", model, action] += count
        self._decisions_by_header.clear()
