"""Renders the comparisons of groups as the `fairness` key of the report's JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.fairness.concerns import concerns
from loe_serve.evaluation.fairness.outcomes import GroupOutcomes
from loe_serve.evaluation.fairness.proxies import ProxyStrength
from loe_serve.evaluation.fairness.results import Fairness, GroupFairness

_Json = dict[str, Any]


def fairness_json(results: Sequence[Fairness], min_ratio: float | None = None) -> list[_Json]:
    """An entry for each group column. docs/validate/fairness.md lists the keys."""
    return [
        {
            "column": result.column,
            "reference": result.reference.value,
            "groups": [_group(group) for group in result.groups],
            "approval_basis": result.approval_basis,
            "score_kind": result.score_kind,
            "read_through": list(result.read_through),
            "rows_without_outcome": result.rows_without_outcome,
            "min_impact_ratio": min_ratio,
            "concerns": [
                {"kind": each.kind, "group": each.group and each.group.value, "text": each.text}
                for each in concerns(result, min_ratio)
            ],
        }
        for result in results
    ]


def _group(group: GroupFairness) -> _Json:
    impact = group.impact
    return {
        "value": group.value,
        "rows": group.rows,
        "small": group.is_small,
        **_with_interval("approval_rate", impact.approval_rate if impact else None),
        **_with_interval("impact_ratio", impact.ratio if impact else None),
        "p_value": impact.p_value if impact else None,
        "mean_score": _estimate(group.mean_score),
        "score_difference": _estimate(group.score_difference),
        "standardised_difference": _estimate(group.standardised_difference),
        "outcomes": _outcomes(group.outcomes) if group.outcomes else None,
        "drivers": [{"feature": each.feature, "gap": each.gap} for each in group.drivers],
        "proxies": _proxies(group.proxies) if group.proxies else None,
    }


def _outcomes(outcomes: GroupOutcomes) -> _Json:
    return {
        "rows": outcomes.rows,
        "bad_rate": _estimate(outcomes.bad_rate),
        "mean_risk": outcomes.mean_risk,
        "excess_bad_rate": outcomes.excess_bad_rate,
        "p_value": outcomes.p_value,
        "gini": _estimate(outcomes.gini),
        "goods_not_approved": _estimate(outcomes.goods_not_approved),
        "bads_approved": _estimate(outcomes.bads_approved),
    }


def _proxies(proxies: ProxyStrength) -> _Json:
    features = [{"feature": each.feature, "auc": _estimate(each.auc)} for each in proxies.features]
    return {"together": _estimate(proxies.together), "features": features}


def _with_interval(key: str, estimate: Estimate | None) -> _Json:
    """A plain number under `key`, with its bounds under a key of their own."""
    bounds = [estimate.low, estimate.high] if estimate and estimate.low is not None else None
    return {key: estimate.value if estimate else None, f"{key}_interval": bounds}


def _estimate(estimate: Estimate | None) -> _Json | None:
    return asdict(estimate) if estimate else None
