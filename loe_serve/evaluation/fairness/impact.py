"""Approval rates, impact ratios and mean score differences between groups, from arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from loe_serve.evaluation.estimates import Estimate, effective_rows, rate
from loe_serve.evaluation.fairness.splitting import Groups
from loe_serve.evaluation.intervals import Z_95
from loe_serve.evaluation.significance import holm
from loe_serve.model.values import Flags, Floats


@dataclass(frozen=True)
class Impact:
    """One group's approval rate, against the reference group's."""

    value: str | None
    approval_rate: Estimate
    ratio: Estimate | None
    """The rate over the reference group's. It is None if nobody in that group is approved."""
    p_value: float | None
    """Of equal rates, adjusted for the number of groups. The reference group has none."""


def impacts(groups: Groups, approved: Flags, weights: Floats) -> tuple[Impact, ...]:
    """The impact on each group, in the order of `groups.values`."""
    members = [groups.codes == code for code in range(len(groups.values))]
    rates = [rate(approved[rows], weights[rows]) for rows in members]
    counts = [
        _Count(own.value, effective_rows(weights[rows]))
        for own, rows in zip(rates, members, strict=True)
    ]
    base = counts[groups.reference]
    ratios = [_ratio(count, base) for count in counts]
    ratios[groups.reference] = Estimate(1.0) if base.share else None
    p_values = adjusted([None if count is base else _p_value(count, base) for count in counts])
    return tuple(map(Impact, groups.values, rates, ratios, p_values))


def impact_ratio(
    approved: Flags, weights: Floats, group: Flags, reference: Flags
) -> Estimate | None:
    """The approval rate of the rows in `group`, over that of the rows in `reference`.

    It is None if either has no rows, or if nobody in `reference` is approved.
    """
    if not group.any() or not reference.any():
        return None
    own, base = (
        _Count(rate(approved[rows], weights[rows]).value, effective_rows(weights[rows]))
        for rows in (group, reference)
    )
    return _ratio(own, base)


def ratio_of_rates(
    own_rate: float, own_rows: float, base_rate: float, base_rows: float
) -> Estimate | None:
    """What `impact_ratio` gives, from two groups' approval rates and effective rows."""
    return _ratio(_Count(own_rate, own_rows), _Count(base_rate, base_rows))


def mean_difference(
    values: Floats, weights: Floats, group: Flags, reference: Flags
) -> tuple[Estimate, Estimate | None] | None:
    """The group's mean less the reference's, and that over their pooled standard deviation.

    The first has Welch's interval. The second is Cohen's d, and is None if the values do not vary
    within the groups. Its variance is taken as Welch's over the pooled one, plus d^2 / (2 n).
    The result is None if either group has fewer than two effective rows.
    """
    sizes = np.array([effective_rows(weights[rows]) for rows in (group, reference)])
    if sizes.min() < 2:
        return None
    means = [float(np.average(values[rows], weights=weights[rows])) for rows in (group, reference)]
    difference = means[0] - means[1]
    if not np.ptp(values[group]) and not np.ptp(values[reference]):
        return Estimate(difference), None
    variances = np.array(
        [np.cov(values[rows], aweights=weights[rows]) for rows in (group, reference)]
    )
    errors = variances / sizes
    freedom = errors.sum() ** 2 / (errors**2 / (sizes - 1)).sum()
    t = float(stats.t.ppf(0.975, freedom))
    pooled = float(np.average(variances, weights=sizes - 1))
    d = difference / math.sqrt(pooled)
    return (
        _around(difference, t * math.sqrt(errors.sum())),
        _around(d, t * math.sqrt(errors.sum() / pooled + d**2 / (2 * sizes.sum()))),
    )


def adjusted(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values for their number by Holm's method. None stays None, and is not counted."""
    found = iter(holm([p_value for p_value in p_values if p_value is not None]))
    return [None if p_value is None else next(found) for p_value in p_values]


@dataclass(frozen=True)
class _Count:
    """The approved share of a number of effective rows."""

    share: float
    rows: float

    @property
    def approved(self) -> float:
        return self.share * self.rows


def _ratio(own: _Count, base: _Count) -> Estimate | None:
    """The ratio of two shares, with Katz's interval.

    With a approved of n rows, the variance of the log ratio is the sum of 1/a - 1/n over both
    groups. If a group is all approved or all not, half a row is added to each outcome for the
    interval, which would otherwise be infinite or too narrow.
    """
    if not base.share:
        return None
    ratio = own.share / base.share
    extra = 0.5 if {own.share, base.share} & {0.0, 1.0} else 0.0
    (a, n), (b, m) = ((count.approved + extra, count.rows + 2 * extra) for count in (own, base))
    centre, error = (a / n) / (b / m), math.sqrt(max(1 / a - 1 / n + 1 / b - 1 / m, 0.0))
    factor = math.exp(min(Z_95 * error, 100.0))  # extreme weights could overflow
    return Estimate(ratio, min(centre / factor, ratio), max(centre * factor, ratio))


def _p_value(own: _Count, base: _Count) -> float:
    """Fisher's exact test, as twice the smaller tail, on effective counts in whole rows."""
    approved, rows = round(own.approved), round(own.rows)
    everyone, all_approved = rows + round(base.rows), approved + round(base.approved)
    lower = stats.hypergeom.cdf(approved, everyone, all_approved, rows)
    upper = stats.hypergeom.sf(approved - 1, everyone, all_approved, rows)
    return min(1.0, 2 * float(min(lower, upper)))


def _around(value: float, half_width: float) -> Estimate:
    return Estimate(value, value - half_width, value + half_width)
