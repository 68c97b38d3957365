"""A points scorecard as SQL expressions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sqlglot import exp

from loe_exporters.sql.expressions import double
from loe_exporters.sql.features import FeatureColumns
from loe_exporters.sql.policy import RiskSql
from loe_exporters.sql.predictor import PredictorSql
from loe_serve.model.policy import Policy
from loe_serve.model.scorecard.cards import Card
from loe_serve.model.scorecard.predictor import ScorecardPredictor

_MOST_DOUBLINGS = 1_000
"""A double holds little more than 2 ** 1000, and PostgreSQL raises an error on an overflow."""


def scorecard_sql(
    predictor: ScorecardPredictor, policy: Policy | None, features: FeatureColumns
) -> PredictorSql:
    """Write the expressions that add up the points, and those that follow from the score.

    The prediction, the action and the grade compare the whole-number score with whole numbers. So
    the rounding of the PD, which the engine computes, cannot change them.
    """
    cards, target, text = predictor.cards, predictor.target, features.dialect.text

    def by_card(values: Sequence[Any]) -> Any:
        chosen = exp.case()
        for card, value in zip(cards[:-1], values, strict=False):
            chosen = chosen.when(features.all_hold(card.clauses), value)
        return chosen.else_(values[-1]) if cards[1:] else values[0]

    def text_by_score(texts: Sequence[str]) -> Any:
        return _by_score(predictor.scores, texts, text)

    pd, classes = _pd(predictor), predictor.class_by_score.tolist()
    last_results = {"score": exp.column("score"), "pd": pd}
    if policy and policy.grades:
        grades = [policy.grade_at(score) for score in predictor.scores]
        last_results["grade"] = _by_score(predictor.scores, grades, text)
    return PredictorSql(
        working_columns={"score": by_card([_score(card, features) for card in cards])},
        results={
            "prediction": text_by_score([target.classes[label] for label in classes]),
            "rule_id": by_card([text(card.id) for card in cards]),
            "match": text("full"),
        },
        probability=_by_score(
            predictor.scores,
            classes,
            lambda label: pd if label == target.bad_class else double(1.0) - pd,
        ),
        risk=RiskSql(predictor.pd_by_score.tolist(), text_by_score, partial=None),
        last_results=last_results,
        is_costly=True,
    )


def _score(card: Card, features: FeatureColumns) -> Any:
    """A card's base points, plus a CASE for each characteristic with a WHEN for each bin."""
    total: Any = exp.convert(card.base_points)
    for characteristic in card.characteristics:
        points = exp.case()
        for one in characteristic.bins:
            points.when(features.holds(one.clause), exp.convert(one.points), copy=False)
        points.else_(exp.convert(characteristic.unseen_points), copy=False)
        total = exp.Add(this=total, expression=points)
    return total


def _by_score(scores: range, values: Sequence[Any], write: Callable[[Any], Any]) -> Any:
    """An expression that gives `write(value)` for the row's score. `values` has one for each score.

    It has a WHEN for each run of equal values, from the highest scores down, so it reads as the
    policy's cut-offs do.
    """
    case = exp.case()
    for at in range(len(values) - 1, 0, -1):
        if values[at] != values[at - 1]:
            case = case.when(exp.column("score") >= scores[at], write(values[at]))
    return case.else_(write(values[0])) if len(set(values)) > 1 else write(values[0])


def _pd(predictor: ScorecardPredictor) -> Any:
    """The PD of the row's score: `1 / (1 + base_odds * 2 ** ((score - base_score) / pdo))`."""
    scale, scores = predictor.scale, predictor.scores
    above_base = exp.cast(exp.column("score"), "double") - double(scale.base_score)
    doublings = above_base / double(scale.pdo)
    limit = _MOST_DOUBLINGS - abs(math.log2(scale.base_odds))
    if max(abs(score - scale.base_score) for score in (scores[0], scores[-1])) > limit * scale.pdo:
        capped = exp.Anonymous(this="LEAST", expressions=[doublings, double(limit)])
        doublings = exp.Anonymous(this="GREATEST", expressions=[capped, double(-limit)])
    odds = double(scale.base_odds) * exp.Pow(this=double(2.0), expression=doublings)
    return double(1.0) / (double(1.0) + odds)
