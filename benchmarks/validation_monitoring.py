"""Counts monitoring's alarms on clean books, and on books with a planted fault.

Run `python -m benchmarks.validation_monitoring [outcomes] [drift] [real_books]`.
"""

from collections.abc import Sequence

import numpy as np

from benchmarks.protocol import print_table, read, run_parts, split
from loe_serve import RuleLoEClassifier, ScoreLoEClassifier
from loe_serve.model.values import Floats
from loe_serve.monitoring.bad_rates import BadCount, BadRateTest, judge_bad_rates
from loe_serve.monitoring.limits import CheckStatus, MonitoringLimits
from loe_serve.monitoring.stability import Spread, StabilityCheck, check_stability

RUNS = 2000
LIMITS = MonitoringLimits()
PDS = np.array([0.005, 0.011, 0.02, 0.03, 0.05, 0.08, 0.12, 0.2])
EVEN = np.full(10, 0.1)
TILTED = np.linspace(0.02, 0.18, 10)
FEATURES = 15


def _judge(counts: Sequence[BadCount]) -> list[BadRateTest]:
    """Test the segments that have enough outcomes, and all loans together, as monitoring does."""
    loans = sum(one.outcomes for one in counts)
    expected = sum(one.expected * one.outcomes for one in counts) / loans
    rows = sum(one.training_rows for one in counts)
    overall = BadCount(sum(one.bads for one in counts), loans, expected, rows)
    enough = [one for one in counts if one.outcomes >= LIMITS.min_outcomes]
    return judge_bad_rates([*enough, overall], LIMITS)


def _breaches(rng: np.random.Generator, rates: Floats, loans: int, rows: int | None) -> list[bool]:
    """Draw one book. Its PDs are estimated from `rows` training rows each, or are the true ones."""
    pds = rng.binomial(rows, PDS) / rows if rows else PDS
    drawn = zip(rng.binomial(loans, rates).tolist(), pds.tolist(), strict=True)
    tests = _judge([BadCount(bads, loans, pd, rows or 10**7) for bads, pd in drawn])
    return [test.is_breach for test in tests]


def outcomes() -> None:
    """Eight segments, with PDs from 0.5% to 20%."""
    rng, lines = np.random.default_rng(0), []
    tripled = np.where(PDS == 0.011, 0.033, PDS)
    for loans, rows in ((300, None), (1000, None), (300, 3000), (1000, 3000), (1000, 1000)):
        shares = [
            np.mean([any(_breaches(rng, PDS, loans, rows)) for _ in range(RUNS)]),
            np.mean([_breaches(rng, tripled, loans, rows)[1] for _ in range(RUNS // 4)]),
            np.mean([any(_breaches(rng, PDS * 1.25, loans, rows)) for _ in range(RUNS // 4)]),
        ]
        lines.append([loans, rows or "true PDs", *(f"{share:.1%}" for share in shares)])
    header = ["Outcomes a segment", "Training rows a segment", "Clean", "1.1% at 3.3%", "All +25%"]
    print_table("Books with a breach of a bad rate", header, lines)


def drift() -> None:
    """Fifteen features of ten bins each. The planted shift has a PSI of 0.33."""
    rng, lines = np.random.default_rng(0), []

    def checks(first: Floats, rows: int, decisions: int, limit: float) -> list[StabilityCheck]:
        spreads = [
            Spread("x", [""] * 10, rng.multinomial(rows, EVEN).tolist(), live.tolist())
            for live in rng.multinomial(decisions, [first, *[EVEN] * (FEATURES - 1)])
        ]
        return check_stability(spreads, MonitoringLimits(max_psi=limit))

    for case in ((200, 200, 0.25), (700, 200, 0.1), (5000, 200, 0.1), (5000, 1000, 0.25)):
        clean = [checks(EVEN, *case) for _ in range(RUNS)]
        shares = [
            np.mean([any(one.psi and one.psi > case[2] for one in run) for run in clean]),
            np.mean([any(one.status is CheckStatus.BREACH for one in run) for run in clean]),
            np.mean([checks(TILTED, *case)[0].status is CheckStatus.BREACH for _ in range(500)]),
        ]
        lines.append([*case, *(f"{share:.1%}" for share in shares)])
    header = ["Training rows", "Decisions", "Limit", "Clean, over it", "Clean, breach", "Shifted"]
    print_table("Books with a high PSI", header, lines)


def real_books() -> None:
    """Train on two thirds of a public set, and judge the outcomes of the other third."""
    lines = []
    for estimator in (RuleLoEClassifier, ScoreLoEClassifier):
        runs = []
        for name in ("german", "hmeq", "heloc"):
            X, y = read(name)
            for seed in range(8):
                parts = split(X, y == y.value_counts().idxmin(), seed, name)
                model = estimator(random_state=0).fit(parts[0], parts[2]).model_
                decided, is_bad = model.decide_table(model.read(parts[1])), parts[3].to_numpy()
                counts = [
                    BadCount(
                        is_bad[own].sum(),
                        own.sum(),
                        decided.outputs[own, 1].mean(),
                        one.training_rows,
                    )
                    for at, one in enumerate(model.predictor.segments)
                    if (own := decided.segments == at).any()
                ]
                runs.append(_judge(counts))
        plain = sum(min(t.adjusted_p_value for t in run) < LIMITS.false_alarm_rate for run in runs)
        breached = sum(any(test.is_breach for test in run) for run in runs)
        lines.append([estimator.__name__, len(runs), plain, breached])
    header = ["Model", "Splits", "Binomial test alone", "Breach"]
    print_table("Alarms on held-out rows", header, lines)


if __name__ == "__main__":
    run_parts([outcomes, drift, real_books])
