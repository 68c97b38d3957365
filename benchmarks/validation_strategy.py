"""Times the strategy and the swap sets, and counts how often a score's direction is misjudged.

Run `python -m benchmarks.validation_strategy`. The figures are in docs/benchmarks/.
"""

import timeit
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_curve

from loe_serve.errors import DataError
from loe_serve.evaluation.book import Book
from loe_serve.evaluation.incumbent import Higher, Incumbent, compare_with_incumbent
from loe_serve.evaluation.policy_actions import PolicyActions
from loe_serve.evaluation.strategy import Strategy
from loe_serve.model.values import Floats

TIMED_ROWS, BOOKS, BOOK_ROWS = 100_000, 2000, 2000


def synthetic_book(rows: int, rng: np.random.Generator) -> tuple[Floats, Book]:
    """Each applicant's true log-odds, and a book with about 11% bad."""
    log_odds = rng.normal(-2.5, 1, rows)
    bad = (rng.random(rows) < expit(log_odds)).astype(float)
    return log_odds, Book(bad, np.ones(rows), np.full(rows, 100.0), np.full(rows, 600.0))


def time_them(rng: np.random.Generator) -> None:
    """Print the best of five runs, beside scikit-learn's ROC curve of the same rows."""
    log_odds, book = synthetic_book(TIMED_ROWS, rng)
    actions = PolicyActions.by_risk_alone(expit(log_odds))
    scores = log_odds + rng.normal(size=TIMED_ROWS)
    incumbent = Incumbent.of_scores("old", scores, book, Higher.RISKIER)
    jobs = {
        "roc_curve": lambda: roc_curve(book.bad, actions.risks, sample_weight=book.weights),
        "20 cut-offs": lambda: Strategy(actions, replace(book)).points(20),
        "swap sets and Ginis": lambda: compare_with_incumbent(actions, incumbent, replace(book)),
    }
    seconds = {name: min(timeit.repeat(job, number=1, repeat=5)) for name, job in jobs.items()}
    for name, own in seconds.items():
        print(f"{name}: {1000 * own:.0f} ms, {own / seconds['roc_curve']:.1f} times roc_curve")


def count_directions(rng: np.random.Generator) -> None:
    """Print what is inferred of pure noise, and of a weak score that rises with risk."""
    for name, signal in (("noise", 0.0), ("weak score", 0.4)):
        found: Counter[str] = Counter()
        for _ in range(BOOKS):
            log_odds, book = synthetic_book(BOOK_ROWS, rng)
            scores = signal * log_odds + rng.normal(size=BOOK_ROWS)
            try:
                found[str(Incumbent.of_scores(name, scores, book).higher)] += 1
            except DataError:
                found["refused"] += 1
        print(name, {verdict: f"{count / BOOKS:.1%}" for verdict, count in found.items()})


if __name__ == "__main__":
    time_them(np.random.default_rng(0))
    count_directions(np.random.default_rng(1))
