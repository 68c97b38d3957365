"""Labelled rows together with a model's answers, and summaries of any part of them."""

from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation.estimates import Estimate, mean, rate
from loe_serve.model.model import Model
from loe_serve.model.risks import outputs_by_pd
from loe_serve.model.sample import Sample
from loe_serve.model.target import Target
from loe_serve.model.values import Flags, Floats


@dataclass(frozen=True)
class SegmentSummary:
    """The size and outcomes of some of the rows, such as those of one action or one expert.

    Without rows, every estimate but `share` is None.
    """

    rows: int
    share: Estimate
    """The segment's share of all rows, by weight."""
    observed: Estimate | None
    """The bad rate, or the mean of a regression's first target. Other models have none."""
    accuracy: Estimate | None = None
    """Set for a classifier only."""
    mae: Estimate | None = None
    """The mean absolute error. Set for a regression only."""


class ScoredSample:
    """Labelled rows, decided once by a model. Arguments named `rows` are masks over them."""

    def __init__(self, model: Model, sample: Sample) -> None:
        self.model = model
        self.sample = sample
        self.decisions = model.decide_table(sample.columns)
        self.outputs = outputs_by_pd(model, self.decisions)
        """Values or class probabilities. That of the bad class is the PD, if there is one."""
        self.classes = self.decisions.classes
        """A classifier's predicted classes. They need not be the most probable in `outputs`."""
        self.actions = model.actions(sample.columns, self.decisions) if model.policy else None
        self.has_classes = bool(model.target.classes)
        self.bad_class = bad_class_of(model.target)

    def rate_among(self, rows: Flags, hits: Flags) -> Estimate | None:
        """The weighted share of `rows` in which `hits` is true, or None if there are no rows."""
        return rate(hits[rows], self.sample.weights[rows]) if rows.any() else None

    def mean_among(self, rows: Flags, values: Floats) -> Estimate | None:
        """The weighted mean of `values` in `rows`, or None if there are no rows."""
        return mean(values[rows], self.sample.weights[rows]) if rows.any() else None

    def mean_risk(self, rows: Flags) -> float | None:
        """The weighted mean probability of the bad class, or None if there are no rows."""
        if not rows.any():
            return None
        risks = self.outputs[rows, self.bad_class]
        return float(np.average(risks, weights=self.sample.weights[rows]))

    def risks_and_outcomes(self) -> tuple[Floats, Flags, Floats]:
        """Each row's probability of the bad class, whether the row is bad, and its weight."""
        assert self.bad_class is not None
        return self.outputs[:, self.bad_class], self.sample.y == self.bad_class, self.sample.weights

    def observed(self, rows: Flags, label: int | None) -> Estimate | None:
        """The rate of the class at position `label`, or the mean of a regression's first target."""
        y = self.sample.y
        if not self.has_classes:
            return self.mean_among(rows, y[:, 0])
        return None if label is None else self.rate_among(rows, y == label)

    def summarise(self, rows: Flags) -> SegmentSummary:
        """Count the rows, and measure their outcomes and how well the model predicted them."""
        count, share = int(rows.sum()), rate(rows, self.sample.weights)
        observed = self.observed(rows, self.bad_class)
        if not count:
            return SegmentSummary(count, share, observed)
        outputs, y, weights = self.outputs[rows], self.sample.y[rows], self.sample.weights[rows]
        if self.has_classes:
            accuracy = rate(self.classes[rows] == y, weights)
            return SegmentSummary(count, share, observed, accuracy=accuracy)
        mae = mean(np.abs(outputs - y).mean(axis=1), weights)
        return SegmentSummary(count, share, observed, mae=mae)


def bad_class_of(target: Target) -> int | None:
    """The declared bad class. If none is declared and there are two classes, it is the rarer."""
    if target.bad_class is None and len(target.classes) == 2:
        return int(np.argmin(target.totals.weights))
    return target.bad_class
