"""Compares a shadow's results with the decisions that callers were given."""

from array import array
from collections import Counter
from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation.discrimination import gini, gini_difference
from loe_serve.model.target import Target
from loe_serve.monitoring.performance import Observation
from loe_serve.v1.audit_pb2 import Outcome, ShadowResult
from loe_serve.v1.model_pb2 import Action


@dataclass(frozen=True)
class SwapSet:
    """The requests that got one answer from the champion, and one from the shadow."""

    champion: str
    """An action or, unless both models have a lending policy, a label."""
    shadow: str
    decisions: int
    outcomes: int
    bad_rate: float | None


@dataclass(frozen=True)
class PairedMeasure:
    """One figure of both models, on the same requests."""

    name: str
    decisions: int
    champion: float
    shadow: float
    difference_interval: tuple[float, float] | None = None
    """The 95% interval of the shadow's figure less the champion's. Only Gini has one."""


@dataclass(frozen=True)
class ShadowComparison:
    """One version of a shadow, against one version of the model that answered."""

    champion: str
    champion_digest: str
    shadow: str
    shadow_digest: str
    compared: int
    failed: int
    """The requests that the shadow could not decide. No other figure includes them."""
    agreement: float | None
    """The share of `compared` with the same answer. It is None if either is a regression."""
    swap_sets: list[SwapSet]
    measures: list[PairedMeasure]


class ShadowCounts:
    """Running counts of one shadow. Add every result, then any outcomes, and then compare."""

    def __init__(self) -> None:
        self._compared = 0
        self._failed = 0
        self._by_answers = Counter[tuple[str, str]]()
        self._outcomes = Counter[tuple[str, str]]()
        self._bads = Counter[tuple[str, str]]()
        self._totals: dict[str, list[float]] = {}
        self._risks = array("d")
        """For each loan with an outcome: both models' PDs, and 1 if it was bad."""

    def add(self, given: Outcome, result: ShadowResult) -> None:
        """Count the shadow's result of one decision."""
        if not result.HasField("outcome"):
            self._failed += 1
            return
        self._compared += 1
        other = result.outcome
        if answers := _answers(given, other):
            self._by_answers[answers] += 1
        if given.action and other.action:
            approve = Action.ACTION_APPROVE
            self._tally("approval_rate", given.action == approve, other.action == approve)
        if given.HasField("pd") and other.HasField("pd"):
            self._tally("mean_pd", given.pd, other.pd)
        if len(given.values) == len(other.values) == 1:
            self._tally("mean_value", given.values[0], other.values[0])

    def add_outcome(
        self, given: Outcome, other: Outcome, seen: Observation, targets: tuple[Target, Target]
    ) -> None:
        """Count one loan's outcome. `targets` are the champion's and the shadow's."""
        if answers := _answers(given, other):
            self._outcomes[answers] += 1
            self._bads[answers] += bool(seen.value)
        if set(targets[0].classes) != set(targets[1].classes):
            return  # the outcome is not what the shadow predicts
        if answers:
            self._tally("accuracy", given.prediction == seen.label, other.prediction == seen.label)
        elif len(given.values) == len(other.values) == 1:
            errors = (abs(one.values[0] - seen.value) for one in (given, other))
            self._tally("mean_absolute_error", *errors)
        is_pd_of_bad = all(
            one.bad_class is not None and one.classes[one.bad_class] == seen.bad_label
            for one in targets
        )
        if is_pd_of_bad and given.HasField("pd") and other.HasField("pd"):
            self._risks.extend((given.pd, other.pd, seen.value))

    def compare(self, names: tuple[str, str, str, str]) -> ShadowComparison:
        """Sum up. `names` are the champion's name and digest, and then the shadow's."""
        swap_sets = []
        for answers, decisions in sorted(self._by_answers.items()):
            outcomes = self._outcomes[answers]
            bad_rate = self._bads[answers] / outcomes if outcomes else None
            swap_sets.append(SwapSet(*answers, decisions, outcomes, bad_rate))
        same = sum(one.decisions for one in swap_sets if one.champion == one.shadow)
        measures = [
            PairedMeasure(name, int(count), first / count, second / count)
            for name, (count, first, second) in self._totals.items()
        ]
        if self._risks and (ranking := self._gini()):
            measures.append(ranking)
        agreement = same / self._compared if swap_sets else None
        return ShadowComparison(
            *names, self._compared, self._failed, agreement, swap_sets, measures
        )

    def _tally(self, name: str, champion: float, shadow: float) -> None:
        totals = self._totals.setdefault(name, [0.0, 0.0, 0.0])
        totals[0] += 1
        totals[1] += champion
        totals[2] += shadow

    def _gini(self) -> PairedMeasure | None:
        champion, shadow, bad = np.array(self._risks).reshape(-1, 3).T
        is_bad = bad > 0
        first, second = gini(champion, is_bad), gini(shadow, is_bad)
        gap = gini_difference(shadow, champion, is_bad)
        if first is None or second is None or gap is None:
            return None
        interval = None if gap.low is None or gap.high is None else (gap.low, gap.high)
        return PairedMeasure("gini", len(bad), first.value, second.value, interval)


def _answers(given: Outcome, other: Outcome) -> tuple[str, str] | None:
    """Both actions, or else both labels. A regression has neither."""
    if given.action and other.action:
        first, second = (Action.Name(one.action).removeprefix("ACTION_") for one in (given, other))
        return first, second
    return None if given.values or other.values else (given.prediction, other.prediction)
