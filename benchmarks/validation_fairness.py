"""Counts how often the fair lending measures find a planted fault, and raise a false alarm.

Run `python -m benchmarks.validation_fairness [approvals] [calibration] [proxies] [speed]`.
"""

import time

import numpy as np
from scipy.special import expit

from benchmarks.protocol import print_table, run_parts
from loe_serve.evaluation.fairness.concerns import is_strong_proxy
from loe_serve.evaluation.fairness.impact import impacts
from loe_serve.evaluation.fairness.outcomes import outcomes_by_group
from loe_serve.evaluation.fairness.proxies import proxy_strength
from loe_serve.evaluation.fairness.splitting import Groups, GroupSpec, split
from loe_serve.evaluation.significance import FALSE_ALARM_RATE
from loe_serve.model.columns import Columns
from loe_serve.model.features import Feature, Kind
from loe_serve.model.values import Floats

SHARES = (0.55, 0.25, 0.15, 0.05)
"""The sizes of the four groups. The first is the reference, and faults are put in the second."""


def draw_groups(rng: np.random.Generator, rows: int) -> Groups:
    return Groups("group", tuple("abcd"), rng.choice(len(SHARES), rows, p=SHARES), 0)


def draw_weights(rng: np.random.Generator, rows: int, weighted: bool) -> Floats:
    return rng.choice([1.0, 5.0], rows) if weighted else np.ones(rows)


def approval_study(books: int, rows: int, ratio: float, weighted: bool) -> tuple[float, float]:
    """The share of books with an alarm, and the share whose interval covers the true ratio."""
    rng, alarms, covered = np.random.default_rng(0), 0, 0
    for _ in range(books):
        groups = draw_groups(rng, rows)
        approved = rng.random(rows) < np.where(groups.codes == 1, 0.7 * ratio, 0.7)
        found = impacts(groups, approved, draw_weights(rng, rows, weighted))
        alarms += min(each.p_value for each in found[1:]) < FALSE_ALARM_RATE
        covered += found[1].ratio.low <= ratio <= found[1].ratio.high
    return alarms / books, covered / books


def calibration_study(books: int, rows: int, odds: float, weighted: bool) -> float:
    """The share of books with an alarm, when one group's odds are `odds` times the others'.

    That group is also riskier by its features, and everybody's odds are understated by a third.
    Neither is a difference in calibration, so neither should raise an alarm.
    """
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(books):
        groups = draw_groups(rng, rows)
        logits = rng.normal(-3.3, 1, rows) + 0.7 * (groups.codes == 1)
        bad = rng.random(rows) < expit(logits + np.log(np.where(groups.codes == 1, odds, 1) * 1.5))
        weights = draw_weights(rng, rows, weighted)
        found = outcomes_by_group(groups, expit(logits), bad, logits < -2.5, weights)
        alarms += any(o.p_value is not None and o.p_value < FALSE_ALARM_RATE for o in found)
    return alarms / books


def proxy_study(books: int, rows: int, shift: float) -> tuple[float, float]:
    """The share of books that flag a proxy, and the share whose joint AUC's interval holds 0.5.

    Of six features, the first is `shift` standard deviations higher in the group. If it is shifted,
    a book counts only if that feature, and no other, is flagged.
    """
    rng, flagged, covered = np.random.default_rng(0), 0, 0
    features = [Feature(f"x{at}", Kind.NUMBER) for at in range(6)]
    names = [feature.name for feature in features]
    for _ in range(books):
        group, values = rng.random(rows) < 0.3, rng.normal(size=(len(names), rows))
        values[0] += shift * group
        columns = Columns(features, list(values), rows)
        found = proxy_strength(columns, names, np.ones(rows), group, ~group)
        strong = [proxy.feature for proxy in found.features if is_strong_proxy(proxy.auc)]
        flagged += strong == ["x0"] if shift else bool(strong) or is_strong_proxy(found.together)
        covered += found.together.low <= 0.5 <= found.together.high
    return flagged / books, covered / books


def approvals() -> None:
    cases = [(1.0, False), (1.0, True), (0.9, False), (0.8, False), (0.8, True)]
    lines = [
        [
            ratio,
            weighted,
            *(f"{share:.1%}" for share in approval_study(600, 2000, ratio, weighted)),
        ]
        for ratio, weighted in cases
    ]
    print_table("Approval rates", ["True ratio", "Weighted", "Alarm", "Interval covers"], lines)


def calibration() -> None:
    cases = [(1.0, False), (1.0, True), (1.5, False), (2.0, False)]
    lines = [[*case, f"{calibration_study(300, 5000, *case):.1%}"] for case in cases]
    print_table("Calibration", ["Odds", "Weighted", "Alarm"], lines)


def proxies() -> None:
    lines = [[shift, *(f"{x:.1%}" for x in proxy_study(40, 2000, shift))] for shift in (0, 1.0)]
    print_table("Proxies", ["Shift", "Flagged", "Interval holds 0.5"], lines)


def speed() -> None:
    from fairlearn.metrics import MetricFrame, selection_rate

    rng, rows = np.random.default_rng(0), 100_000
    cells = np.array([*"abcd"], dtype=object)[draw_groups(rng, rows).codes]
    approved, weights = rng.random(rows) < 0.7, np.ones(rows)
    start = time.perf_counter()
    impacts(split(GroupSpec("group"), cells), approved, weights)
    middle = time.perf_counter()
    MetricFrame(
        metrics=selection_rate, y_true=approved, y_pred=approved, sensitive_features=cells
    ).ratio()
    own, peer = middle - start, time.perf_counter() - middle
    line = [f"{1000 * own:.0f} ms", f"{1000 * peer:.0f} ms", f"{own / peer:.2f}"]
    print_table("Speed", ["Impact ratios of 100,000 rows", "fairlearn", "Ratio"], [line])


if __name__ == "__main__":
    run_parts([approvals, calibration, proxies, speed])
