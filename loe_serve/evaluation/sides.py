"""Measures a model on its training rows and on its held-out rows, to show whether it overfits."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation.discrimination import gini_change
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.parts import Part, measure_part
from loe_serve.evaluation.scored import ScoredSample
from loe_serve.model.columns import Column
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.recounting import outcomes
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats


@dataclass(frozen=True)
class Side:
    """A model's results on one side of a hold-out."""

    part: Part
    approved_bad_rate: Estimate | None
    """None unless the model has a policy and approves some of the rows."""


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
        before, after = self.training.part, self.held_out.part
        return gini_change(before.discrimination.gini, after.discrimination.gini)


def score_rows(model: Model, table: Mapping[str, Column], weights: Floats) -> ScoredSample:
    """Decide rows that all have a resolved outcome and a weight above 0."""
    y = outcomes(model.target, table)
    return ScoredSample(model, Sample(model.read(table), y, weights, model.target))


def compare_sides(training: ScoredSample, held_out: ScoredSample) -> Sides:
    """Measure one model on the two sides of its hold-out."""
    classes, bad = training.model.target.classes, training.bad_class
    bad_label = None if bad is None else classes[bad]
    return Sides(_measure(training, "Training"), _measure(held_out, "Held out"), bad_label)


def _measure(scored: ScoredSample, name: str) -> Side:
    part = measure_part(scored, name, np.ones(len(scored.sample), bool))
    if scored.actions is None:
        return Side(part, None)
    return Side(part, scored.observed(scored.actions == Action.APPROVE.value, scored.bad_class))
