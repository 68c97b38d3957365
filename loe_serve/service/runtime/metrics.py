"""What one process counts. Plain dicts and lists, because a call cannot afford a lock."""

import logging
from bisect import bisect_left
from collections import defaultdict

from loe_serve.service.runtime.logs import log
from loe_serve.v1.audit_pb2 import RecordHeader
from loe_serve.v1.decision_pb2 import MATCH_FULL, MATCH_PARTIAL
from loe_serve.v1.model_pb2 import Action

BUCKET_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)

Samples = dict[tuple[str, ...], float]
"""By the metric's name, then its labels' values. Those of several processes add up."""

_MATCHES = {MATCH_FULL: "full", MATCH_PARTIAL: "partial"}


class Histogram:
    def __init__(self) -> None:
        self._counts = [0] * (len(BUCKET_SECONDS) + 1)
        self._seconds = 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(BUCKET_SECONDS, seconds)] += 1
        self._seconds += seconds

    def samples(self, *key: str) -> Samples:
        """The last label is a bucket's position, or "sum"."""
        buckets = {(*key, str(position)): float(n) for position, n in enumerate(self._counts)}
        return buckets | {(*key, "sum"): self._seconds}


class Metrics:
    """For one event loop. No label holds text that a caller chose."""

    def __init__(self) -> None:
        self.counts: Samples = defaultdict(float)
        self.fired: dict[bytes, int] = defaultdict(int)
        """By a record's serialised header, which the decisions of one rule and action share."""
        self.latency: dict[str, Histogram] = defaultdict(Histogram)
        self.commits = Histogram()
        self._commits_fail = False

    def count_commit(self, seconds: float, error: Exception | None) -> None:
        """Of a run of failures, only the first is logged."""
        self.commits.observe(seconds)
        if error:
            self.counts["loe_commit_failures",] += 1
            if not self._commits_fail:
                log(logging.ERROR, "commit failed", error)
        self._commits_fail = error is not None

    def samples(self) -> Samples:
        self._count_fired()
        samples = self.counts | self.commits.samples("loe_commit_seconds")
        for method, histogram in self.latency.items():
            samples |= histogram.samples("loe_request_seconds", method)
        return dict(samples)

    def _count_fired(self) -> None:
        for serialised, count in self.fired.items():
            header = RecordHeader.FromString(serialised)
            model, outcome = header.model, header.outcome
            self.counts["loe_decisions", model] += count
            self.counts["loe_rules_fired", model, outcome.rule_id, _MATCHES[outcome.match]] += count
            self.counts["loe_fallbacks", model] += count if outcome.match == MATCH_PARTIAL else 0
            if outcome.action:
                action = Action.Name(outcome.action).removeprefix("ACTION_").lower()
                self.counts["loe_actions", model, action] += count
        self.fired.clear()
