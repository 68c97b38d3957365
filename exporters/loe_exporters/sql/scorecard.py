"""A points scorecard as SQL."""

import math
from collections.abc import Sequence

from loe_exporters.sql.dialects import Dialect
from loe_exporters.sql.explanation import explanation_sql
from loe_exporters.sql.features import FeatureColumns
from loe_exporters.sql.layout import When, case
from loe_exporters.sql.points import CardColumns
from loe_exporters.sql.policy import RiskSql
from loe_exporters.sql.predictor import PredictorSql
from loe_serve.model.policy import Policy
from loe_serve.model.scorecard.predictor import ScorecardPredictor

_MOST_DOUBLINGS = 1_000
"""A double holds little more than 2 ** 1000, and PostgreSQL raises an error on an overflow."""


def scorecard_sql(
    predictor: ScorecardPredictor, policy: Policy | None, explain: bool, features: FeatureColumns
) -> PredictorSql:
    """Add the steps that add up the points, and write what follows from the score.

    The prediction, the action and the grade compare the whole-number score with whole numbers. So
    the rounding of the PD, which the engine computes, cannot change them.
    """
    target, steps, text = predictor.target, features.steps, features.dialect.text
    cards, scores = CardColumns(predictor, features), predictor.scores

    def by_score(values: Sequence[str]) -> str:
        """A WHEN for each run of equal values, from the highest scores down, like cut-offs."""
        starts = [at for at in range(len(values) - 1, 0, -1) if values[at] != values[at - 1]]
        return case(
            (When(f"{cards.score} >= {scores[at]}", values[at]) for at in starts), values[0]
        )

    step = steps.step("risk", "PD = 1 / (1 + base odds * 2 ^ ((score - base score) / PDO))")
    pd = step.add(steps.name("pd"), _pd(cards.score, predictor, features.dialect))
    classes = predictor.class_by_score.tolist()
    last_results = {"score": cards.score, "pd": pd}
    if policy and policy.grades:
        last_results["grade"] = by_score([text(policy.grade_at(own) or "") for own in scores])
    if explain:
        last_results |= explanation_sql(predictor, policy, cards)
    labels = [*map(text, target.classes)]
    return PredictorSql(
        results={
            "prediction": by_score([labels[own] for own in classes]),
            "rule_id": cards.by_card([text(card.id) for card in predictor.cards]),
            "match": text("full"),
        },
        probability=by_score([pd if own == target.bad_class else f"1 - {pd}" for own in classes]),
        risk=RiskSql(predictor.pd_by_score.tolist(), by_score, partial=None),
        last_results=last_results,
    )


def _pd(score: str, predictor: ScorecardPredictor, dialect: Dialect) -> str:
    scale, scores, double = predictor.scale, predictor.scores, dialect.double
    doublings = f"({score} - {double(scale.base_score)}) / {double(scale.pdo)}"
    limit = _MOST_DOUBLINGS - abs(math.log2(scale.base_odds))
    if max(abs(own - scale.base_score) for own in (scores[0], scores[-1])) > limit * scale.pdo:
        capped = dialect.extreme("LEAST", [doublings, double(limit)])
        doublings = dialect.extreme("GREATEST", [capped, double(-limit)])
    return f"1 / (1 + {double(scale.base_odds)} * POWER(2, {doublings}))"
