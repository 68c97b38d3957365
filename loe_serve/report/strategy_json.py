"""A strategy and a comparison with the incumbent as JSON. docs/build/strategy.md lists the keys."""

from dataclasses import asdict
from typing import Any

from loe_serve.evaluation.incumbent import IncumbentComparison
from loe_serve.evaluation.strategy import StrategyPoint
from loe_serve.evaluation.strategy_study import StrategyStudy


def strategy_form(study: StrategyStudy) -> dict[str, Any]:
    """The cut-offs, the choice, and the comparison if there is one."""
    return {
        "rows": study.rows,
        "unknown_rows": study.unknown_rows,
        "cut_offs": [_point(point) for point in study.points],
        "current": study.current and _point(study.current),
        "most_profitable": study.most_profitable and _point(study.most_profitable),
        "chosen": study.chosen and _point(study.chosen),
        "incumbent": study.incumbent and incumbent_form(study.incumbent),
    }


def incumbent_form(comparison: IncumbentComparison) -> dict[str, Any]:
    """The swap sets and the Ginis, under the names of the result's fields."""
    return asdict(comparison) | {"rates_are_equal": comparison.rates_are_equal}


def _point(point: StrategyPoint) -> dict[str, Any]:
    outcomes = asdict(point.approved)
    return {
        **asdict(point.cut_offs),
        "approval_rate": outcomes.pop("share"),
        "referral_rate": point.referral_rate,
        "decline_rate": point.decline_rate,
        **outcomes,
    }
