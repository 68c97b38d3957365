"""The counters and histograms of one serving process.

They are plain dicts and lists, because Prometheus's own counters take a lock at every update.
processes/prometheus.py converts them when they are scraped.
"""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from loe_serve.errors import ServiceError
from loe_serve.model.policy import Action
from loe_serve.service.runtime.logs import log

BUCKET_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)

Samples = dict[tuple[str, ...], float]
"""Values keyed by a metric's name and then its labels' values. Workers' samples can be summed."""


class DecisionLabels(NamedTuple):
    """What a decision is counted under. A label that does not apply to the model is empty.

    Each label takes one of a few values that the model lists, so a score is counted by its band.
    """

    model: str
    rule_id: str
    """The ID of the rule that fired, or of the card that scored."""
    partial: bool
    action: Action | None
    score_band: str
    grade: str


class ShadowLabels(NamedTuple):
    """What a shadow's result is counted under."""

    model: str
    result: str
    """The action, "decided" if the shadow has no policy, or "failed"."""


class ArmLabels(NamedTuple):
    """What a decision is counted under if its champion's traffic is split."""

    champion: str
    arm: str


TrialLabels = list[ShadowLabels | ArmLabels]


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
        self._decisions: dict[DecisionLabels, int] = defaultdict(int)
        self._trials: dict[ShadowLabels | ArmLabels, int] = defaultdict(int)
        self._last_commit_failed = False

    def count_decision(self, labels: DecisionLabels) -> None:
        """Count a new decision. This takes one update; a scrape works out the separate counters."""
        self._decisions[labels] += 1

    def count_trial(self, labels: TrialLabels) -> None:
        """Count a new decision's arm, and the results of its shadows."""
        for one in labels:
            self._trials[one] += 1

    def count_block(
        self,
        decisions: Iterable[tuple[DecisionLabels, int]],
        trials: Mapping[ShadowLabels | ArmLabels, int],
    ) -> None:
        """Count a batch's new decisions, arms and shadows, each label with its number of rows."""
        for labels, rows in decisions:
            self._decisions[labels] += rows
        for one, rows in trials.items():
            self._trials[one] += rows

    def count_retry(self, rows: int = 1) -> None:
        self.counts["loe_retries",] += rows

    def count_error(self, method: str, error: ServiceError) -> None:
        self.counts["loe_errors", method, str(error.status)] += 1

    def count_reload(self, result: str) -> None:
        self.counts["loe_reloads", result] += 1

    def count_credential_reload(self, kind: str, result: str) -> None:
        self.counts["loe_credential_reloads", kind, result] += 1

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
        self._spread_decisions()
        samples = self.counts | self.commits.samples("loe_commit_seconds")
        for labels, count in self._trials.items():
            name = "loe_shadows" if isinstance(labels, ShadowLabels) else "loe_arms"
            samples[name, *map(str, labels)] = count
        for method, histogram in self.latency.items():
            samples |= histogram.samples("loe_request_seconds", method)
        return dict(samples)

    def _spread_decisions(self) -> None:
        """Move the decisions that were counted by all their labels into the separate counters."""
        counts = self.counts
        for (model, rule_id, partial, action, band, grade), count in self._decisions.items():
            counts["loe_decisions", model] += count
            if rule_id:
                counts["loe_rules_fired", model, rule_id, "partial" if partial else "full"] += count
                counts["loe_fallbacks", model] += count if partial else 0
            if action:
                counts["loe_actions", model, action.lower()] += count
            if band:
                counts["loe_score_bands", model, band] += count
            if grade:
                counts["loe_grades", model, grade] += count
        self._decisions.clear()
