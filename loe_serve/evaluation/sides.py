"""Measures a model on its training rows and on its held-out rows, to show whether it overfits."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation.discrimination import discrimination, gini_change
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.performance import Performance, measure_performance
from loe_serve.evaluation.scored import ScoredSample
from loe_serve.model.columns import Column
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.recounting import outcomes
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats


@dataclass(frozen=True)
class Side:
    """A model's results on one side of a hold-out. What does not apply to the model is None."""

    rows: int
    performance: Performance
    observed: Estimate | None
    """The bad rate, or the mean of a regression's target."""
    gini: Estimate | None = None
    ks: Estimate | None = None
    mean_pd: float | None = None
    approval_rate: Estimate | None = None
    approved_bad_rate: Estimate | None = None


@dataclass(frozen=True)
class Sides:
    """A model's results on its training rows and on its held-out rows."""

    training: Side
    held_out: Side
    bad_label: str | None
    """The class that bad rates count: the declared one, or else the rarer of two classes."""

    @property
    def gini_change(self) -> Estimate | None:
        """The held-out Gini minus the training Gini."""
        return gini_change(self.training.gini, self.held_out.gini)


def score_rows(model: Model, table: Mapping[str, Column], weights: Floats) -> ScoredSample:
    """Decide rows that all have a resolved outcome and a weight above 0."""
    y = outcomes(model.target, table)
    return ScoredSample(model, Sample(model.read(table), y, weights, model.target))


def compare_sides(training: ScoredSample, held_out: ScoredSample) -> Sides:
    """Measure one model on the two sides of its hold-out."""
    classes, bad = training.model.target.classes, training.bad_class
    return Sides(_measure(training), _measure(held_out), None if bad is None else classes[bad])


def _measure(scored: ScoredSample) -> Side:
    sample, bad = scored.sample, scored.bad_class
    everyone = np.ones(len(sample), bool)
    performance = measure_performance(sample, scored.outputs, bad, scored.classes)
    observed = scored.observed(everyone, bad)
    if bad is None:
        return Side(len(sample), performance, observed)
    ranking = discrimination(scored.outputs[:, bad], sample.y == bad, sample.weights)
    approved = None if scored.actions is None else scored.actions == Action.APPROVE.value
    return Side(
        len(sample),
        performance,
        observed,
        gini=ranking.gini,
        ks=ranking.ks,
        mean_pd=scored.mean_risk(everyone) if scored.model.gives_pd else None,
        approval_rate=None if approved is None else scored.rate_among(everyone, approved),
        approved_bad_rate=None if approved is None else scored.observed(approved, bad),
    )
