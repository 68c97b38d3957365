"""Calibration and error rates by group, from arrays of rows whose outcome is known."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from loe_serve.evaluation.discrimination import gini
from loe_serve.evaluation.estimates import Estimate, rate
from loe_serve.evaluation.fairness.impact import adjusted
from loe_serve.evaluation.fairness.splitting import Groups
from loe_serve.model.values import Flags, Floats

_LEAST_RISK = 1e-4
# The normal approximation needs about this many bad loans, and as many good ones, to be expected.
_LEAST_EXPECTED = 5


@dataclass(frozen=True)
class GroupOutcomes:
    """How well the model predicts and decides for one group."""

    rows: int
    bad_rate: Estimate
    mean_risk: float
    gini: Estimate | None
    goods_not_approved: Estimate | None
    """The share of the good loans that are not approved: the false positive rate."""
    bads_approved: Estimate | None
    """The share of the bad loans that are approved: the false negative rate."""
    excess_bad_rate: float | None
    """The bad rate less what the reference group would show at the same predicted risks."""
    p_value: float | None
    """Of no excess, adjusted for the number of groups. It is None if there are too few loans."""


def outcomes_by_group(
    groups: Groups, risks: Floats, bad: Flags, approved: Flags, weights: Floats
) -> tuple[GroupOutcomes | None, ...]:
    """The outcomes of each group, in the order of `groups.values`. One with no rows has None."""
    members = [groups.codes == code for code in range(len(groups.values))]
    reference = members[groups.reference]
    tests = [
        (None, None) if rows is reference else calibration_gap(risks, bad, weights, rows, reference)
        for rows in members
    ]
    p_values = adjusted([p_value for _, p_value in tests])

    def share(rows: Flags, hits: Flags) -> Estimate | None:
        return rate(hits[rows], weights[rows]) if rows.any() else None

    return tuple(
        GroupOutcomes(
            rows=int(rows.sum()),
            bad_rate=rate(bad[rows], weights[rows]),
            mean_risk=float(np.average(risks[rows], weights=weights[rows])),
            gini=gini(risks[rows], bad[rows], weights[rows]),
            goods_not_approved=share(rows & ~bad, ~approved),
            bads_approved=share(rows & bad, approved),
            excess_bad_rate=excess,
            p_value=p_value,
        )
        if rows.any()
        else None
        for rows, (excess, _), p_value in zip(members, tests, p_values, strict=True)
    )


def calibration_gap(
    risks: Floats, bad: Flags, weights: Floats, group: Flags, reference: Flags
) -> tuple[float | None, float | None]:
    """Test whether a predicted risk means the same in a group as in the reference group.

    It returns the group's excess bad rate and a p-value. The test is the score test for b in::

        logit P(bad) = logit(risk) + a + b * in_group

    So a model whose odds are wrong by the same factor for everybody passes.
    """
    if not group.any() or len(np.unique(bad[reference])) < 2:
        return None, None
    logits = special.logit(np.clip(risks, _LEAST_RISK, 1 - _LEAST_RISK))
    as_reference = special.expit(logits[group] + _shift(logits, bad, weights, reference))
    excess = float(np.average(bad[group] - as_reference, weights=weights[group]))
    both = group | reference
    expected = special.expit(logits[both] + _shift(logits, bad, weights, both))
    inside, weights = group[both], weights[both]
    sides = (chance[rows] for chance in (expected, 1 - expected) for rows in (inside, ~inside))
    if min(side.sum() for side in sides) < _LEAST_EXPECTED:
        return excess, None
    centred = inside - np.average(inside, weights=weights * expected * (1 - expected))
    terms = weights * centred * (bad[both] - expected)
    if np.ptp(weights):  # weights may depend on the outcome, so use the observed spread
        variance = (terms**2).sum()
    else:
        variance = ((weights * centred) ** 2 * expected * (1 - expected)).sum()
    return excess, math.erfc(abs(terms.sum()) / math.sqrt(2 * variance))


def _shift(logits: Floats, bad: Flags, weights: Floats, rows: Flags) -> float:
    """The number to add to the rows' logits so that their mean risk equals their bad rate."""
    logits, weights = logits[rows], weights[rows]
    observed = np.average(bad[rows], weights=weights)

    def surplus(shift: float) -> float:
        return float(np.average(special.expit(logits + shift), weights=weights) - observed)

    return float(optimize.brentq(surplus, -200, 200))
