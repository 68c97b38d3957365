"""Makes a model that learned from altered weights state the PDs of the rows as they really are."""

from dataclasses import replace
from typing import assert_never

import numpy as np
from sklearn.linear_model import LogisticRegression

from loe_serve.lending.review.rule_set.editing import edit_rule_set
from loe_serve.lending.review.scorecard.changes import Recalibrate
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.cards import Card, Scorecard
from loe_serve.model.scorecard.counting import counted
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.train.rules.estimates import SmoothSample, estimated

# Points are never stretched or shrunk by more than this factor, and so never change their sign.
_LARGEST_STRETCH = 4.0


def recalibrated(model: Model, sample: Sample) -> Model:
    """Count a model without a policy on a sample of its own features, and correct its PDs.

    Rules keep their conditions and their order, and have their PDs estimated again. All the points
    of a scorecard are stretched and shifted together, so it ranks as before but for rounding.
    """
    match model.predictor:
        case RuleSetPredictor():
            smooth = SmoothSample.of(sample)
            edited, _, _ = edit_rule_set(
                model, [Recalibrate()], sample, lambda rules, _: estimated(rules, smooth)
            )
            return edited
        case ScorecardPredictor():
            assert model.scorecard
            scores = model.decide_table(sample.columns).scores
            scorecard = _rescaled(model.scorecard, np.asarray(scores), sample)
            return replace(model, target=sample.target, scorecard=scorecard)
        case LeaguePredictor():
            raise AssertionError("a league gives no PD")
        case _:
            assert_never(model.predictor)


def _rescaled(scorecard: Scorecard, scores: np.ndarray, sample: Sample) -> Scorecard:
    """Stretch the points by the slope of a logistic regression of the outcome on the score."""
    scale, is_bad = scorecard.scale, sample.y == sample.target.bad_class
    centre = float(np.average(scores, weights=sample.weights))
    line = LogisticRegression().fit(
        (centre - scores[:, None]) / scale.factor, is_bad, sample.weights / sample.weights.mean()
    )
    slope = round(float(np.clip(line.coef_.item(), 1 / _LARGEST_STRETCH, _LARGEST_STRETCH)), 3)
    cards = tuple(_stretched(card, slope) for card in scorecard.cards)
    # The shift is measured after the points are rounded, because rounding moves the mean score.
    stretched = counted(replace(scorecard, cards=cards), sample, calibrate=False)
    totals = [sum(card.counts.weights) for card in stretched.cards]
    means = [
        c.base_points + sum(own.mean_points for own in c.characteristics) for c in stretched.cards
    ]
    shift = round(scale.score(line.intercept_.item()) - float(np.average(means, weights=totals)))
    cards = tuple(replace(card, base_points=card.base_points + shift) for card in cards)
    return counted(replace(scorecard, cards=cards), sample, calibrate=False)


def _stretched(card: Card, slope: float) -> Card:
    characteristics = tuple(
        replace(own, bins=tuple(replace(one, points=round(slope * one.points)) for one in own.bins))
        for own in card.characteristics
    )
    return replace(
        card, base_points=round(slope * card.base_points), characteristics=characteristics
    )
