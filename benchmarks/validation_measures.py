"""Counts how often the report's intervals cover the truth, and how often its tests raise an alarm.

Run `python -m benchmarks.validation_measures [intervals] [calibration] [drift] [summary] [speed]`.
"""

import time
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from benchmarks.protocol import print_table, run_parts
from loe_serve import RuleLoEClassifier, ScoreLoEClassifier
from loe_serve.cli.demo.loan_book import synthetic_loan_book
from loe_serve.evaluation import attention
from loe_serve.evaluation.calibration_tests import calibration_line, segment_tests
from loe_serve.evaluation.discrimination import discrimination, gini_difference
from loe_serve.evaluation.drift import shift
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.sides import score_rows
from loe_serve.evaluation.validation import validate
from loe_serve.model.model import Model
from loe_serve.model.values import Flags, Floats, Indices

BOOKS = 1000
BAND_PDS = expit(np.linspace(-5.5, -1.5, 10))
BAND_NAMES = [f"band {at}" for at in range(len(BAND_PDS))]
SAMPLES = ((1000, False), (5000, False), (5000, True))
"""The rows of a book, and whether only one good in five is kept, with a weight of 5."""


class Book(NamedTuple):
    """Loans in ten bands, of which about 6% are bad. `rival` is a noisier score."""

    risks: Floats
    is_bad: Flags
    weights: Floats
    bands: Indices
    rival: Floats


def book(rng: np.random.Generator, rows: int, thinned: bool, true_pds: Floats = BAND_PDS) -> Book:
    """Draw loans that state BAND_PDS, and go bad at `true_pds`."""
    bands = rng.integers(len(BAND_PDS), size=rows)
    is_bad = rng.random(rows) < true_pds[bands]
    kept = is_bad | (rng.random(rows) < (0.2 if thinned else 1))
    weights = np.where(is_bad | (not thinned), 1.0, 5.0)
    columns = BAND_PDS[bands], is_bad, weights, bands, bands + rng.normal(0, 2, rows)
    return Book(*(column[kept] for column in columns))


def _estimates(loans: Book) -> dict[str, Estimate | None]:
    ranking, line = discrimination(*loans[:3]), calibration_line(*loans[:3])
    return {
        "Gini": ranking.gini,
        "KS": ranking.ks,
        "Gini difference": gini_difference(loans.risks, loans.rival, loans.is_bad, loans.weights),
        "intercept": line.intercept,
        "slope": line.slope,
    }


@cache
def _truths() -> dict[str, float]:
    """The measures of the population that the books are drawn from, on a fine grid of noise."""
    noise = np.linspace(-10, 10, 2000)
    bands = np.repeat(np.arange(len(BAND_PDS)), 2 * len(noise))
    is_bad = np.resize([True, False], len(bands))
    offsets = np.resize(np.repeat(noise, 2), len(bands))
    weights = np.where(is_bad, BAND_PDS[bands], 1 - BAND_PDS[bands]) * np.exp(-(offsets**2) / 8)
    own, rival = (roc_auc_score(is_bad, s, sample_weight=weights) for s in (bands, bands + offsets))
    goods, bads = (np.cumsum(shares) / shares.sum() for shares in (1 - BAND_PDS, BAND_PDS))
    ranking = {"Gini": 2 * own - 1, "KS": max(goods - bads), "Gini difference": 2 * (own - rival)}
    return ranking | {"intercept": 0, "slope": 1}


def coverage(books: int, rows: int, thinned: bool) -> dict[str, float]:
    """For each measure, the share of the books whose interval holds the true value."""
    rng, truths = np.random.default_rng(0), _truths()
    covered = dict.fromkeys(truths, 0)
    for _ in range(books):
        for name, found in _estimates(book(rng, rows, thinned)).items():
            true = Estimate(*[truths[name]] * 3)
            covered[name] += bool(found and found.low is not None and not found.differs_from(true))
    return {name: count / books for name, count in covered.items()}


def band_alarms(books: int, rows: int, thinned: bool, true_pds: Floats) -> float:
    """The share of the books in which the test of some band fails."""
    rng = np.random.default_rng(0)
    results = (
        segment_tests(*book(rng, rows, thinned, true_pds)[:4], BAND_NAMES) for _ in range(books)
    )
    return sum(any(test.is_miscalibrated for test in tests) for tests in results) / books


def drift_alarms(books: int, rows: int, tilt: float) -> tuple[float, float]:
    """The share of samples that are said to have moved, and the share whose PSI is 0.1 or more.

    Training has 5,000 rows in ten equal bins. The data's last bin is e^`tilt` times its first.
    """
    rng, even = np.random.default_rng(0), np.full(len(BAND_NAMES), 1 / len(BAND_NAMES))
    tilted = np.exp(np.linspace(0, tilt, len(even)))
    moved = notable = 0
    for _ in range(books):
        training, data = rng.multinomial(5000, even), rng.multinomial(rows, tilted / tilted.sum())
        found = shift("feature", BAND_NAMES, training.tolist(), data.tolist())
        assert found
        moved, notable = moved + found.has_moved, notable + (found.psi >= 0.1)
    return moved / books, notable / books


def _sample_name(rows: int, thinned: bool) -> str:
    return f"{rows:,} rows" + (", one good in five kept" if thinned else "")


def intervals() -> None:
    """Print how often each 95% interval holds the truth."""
    lines = [
        [_sample_name(*sample), *(f"{share:.1%}" for share in coverage(BOOKS, *sample).values())]
        for sample in SAMPLES
    ]
    print_table("Intervals that hold the truth", ["Book", *_truths()], lines)


def calibration() -> None:
    """Print how often some band fails its test, on right PDs and on wrong ones."""
    faults = {
        "right PDs": BAND_PDS,
        "a 3.6% band runs at three times its PD": BAND_PDS * np.where(np.arange(10) == 5, 3, 1),
        "all odds 1.5 times higher": expit(logit(BAND_PDS) + np.log(1.5)),
    }
    lines = [
        [_sample_name(*sample), *(f"{band_alarms(BOOKS, *sample, t):.1%}" for t in faults.values())]
        for sample in SAMPLES
    ]
    print_table("Books in which a band fails", ["Book", *faults], lines)


def drift() -> None:
    """Print how often drift is reported, beside the plain rule that a PSI of 0.1 is drift."""
    lines = [
        [f"{rows:,}", *(f"{s:.1%}" for tilt in (0, 1.5) for s in drift_alarms(BOOKS, rows, tilt))]
        for rows in (50, 100, 300, 2000)
    ]
    print_table(
        "Samples said to have moved",
        ["Rows", "no drift", "(PSI alone)", "true PSI 0.22", "(PSI alone)"],
        lines,
    )


def _topics(model: Model, seed: int, fault: str) -> set[str]:
    """The topics of the summary's findings on 2,000 new loans of the demo's kind."""
    loans, rng = synthetic_loan_book(2000, seed), np.random.default_rng(seed + 10**6)
    if fault == "scores 40 lower":
        loans["credit_score"] -= 40
    if fault == "5% of the goods go bad":
        loans.loc[rng.random(len(loans)) < 0.05, "outcome"] = "default"
    table = {name: column.to_numpy() for name, column in loans.items()}
    if fault == "outcomes drawn from the PDs":
        is_bad = rng.random(len(loans)) < model.decide_table(model.read(table)).risks
        table["outcome"] = np.where(is_bad, "default", "repaid").astype(object)
    found = validate(score_rows(model, table, np.ones(len(loans))), None, is_unseen=True)
    findings = (
        *attention.of_ranking(found),
        *attention.of_calibration(model, found),
        *attention.of_drift(model, found.drift),
    )
    return {finding.topic for finding in findings}


def summary() -> None:
    """Print how often the summary lists each topic, for five trained models of each kind."""
    faults = (
        "outcomes drawn from the PDs",
        "new loans",
        "5% of the goods go bad",
        "scores 40 lower",
    )
    topics, lines, seeds = ("gini-fall", "calibration", "stability"), [], range(100, 200)
    for kind, estimator in (("rule set", RuleLoEClassifier), ("scorecard", ScoreLoEClassifier)):
        policy = {"bad_label": "default", "approve_up_to": 0.1, "decline_from": 0.3}
        models = [
            estimator(policy=policy, random_state=0)
            .fit(b.drop(columns="outcome"), b["outcome"])
            .model_
            for b in (synthetic_loan_book(6000, seed) for seed in range(5))
        ]
        for fault in faults:
            counts = Counter(t for seed in seeds for t in _topics(models[seed % 5], seed, fault))
            lines.append([kind, fault, *(f"{counts[t] / len(seeds):.0%}" for t in topics)])
    print_table("Books with a finding", ["Model", "Book", *topics], lines)


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def speed() -> None:
    """Time each measure on 100,000 rows, as a ratio to scikit-learn's AUC with no interval."""
    loans = book(np.random.default_rng(0), 100_000, thinned=False)
    risks, is_bad, weights, bands, rival = loans
    risks = expit(logit(risks) + (rival - bands).round(1) / 10)
    peer = _seconds(lambda: roc_auc_score(is_bad, risks, sample_weight=weights))
    jobs: dict[str, Callable[[], object]] = {
        "Gini and KS": lambda: discrimination(risks, is_bad, weights),
        "Gini difference": lambda: gini_difference(risks, rival, is_bad, weights),
        "slope and intercept": lambda: calibration_line(risks, is_bad, weights),
        "band tests": lambda: segment_tests(risks, is_bad, weights, bands, BAND_NAMES),
    }
    times = {name: _seconds(job) for name, job in jobs.items()}
    lines = [[name, f"{1000 * took:.0f}", f"{took / peer:.2f}"] for name, took in times.items()]
    print_table("100,000 rows", ["Measure", "ms", "ratio to roc_auc_score"], lines)


if __name__ == "__main__":
    run_parts([intervals, calibration, drift, summary, speed])
