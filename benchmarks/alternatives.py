"""The search for less discriminatory alternatives: python -m benchmarks.alternatives [PART ...]"""

import time
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import protocol
from loe_serve import RuleLoEClassifier, ScoreLoEClassifier
from loe_serve.evaluation.alternatives.results import Alternative, Alternatives
from loe_serve.evaluation.alternatives.search import Search, SearchSettings
from loe_serve.evaluation.fairness.splitting import GroupSpec

# Each data set's column of sex, its bad label, and the share to approve.
BOOKS = {"adult": ("sex", "<=50K", 0.25), "taiwan": ("SEX", "1", 0.7)}
BOOKS_IN_A_STUDY = 40


def synthetic_book(rows: int, seed: int, *, has_proxy: bool) -> pd.DataFrame:
    """Loans whose risk follows `debt` and `income`, which are alike in both groups.

    With a proxy, group b is also a little riskier, and `district` nearly tells the group.
    """
    rng = np.random.default_rng(seed)
    is_b = rng.random(rows) < 0.4
    debt, income, district = rng.normal(size=(3, rows))
    log_odds = -1.5 + 1.5 * debt - income + 0.8 * is_b * has_proxy
    return pd.DataFrame(
        {
            "debt": debt.round(2),
            "income": income.round(2),
            "district": (district + 4 * is_b * has_proxy).round(2),
            "group": np.where(is_b, "b", "a"),
            "outcome": np.where(rng.random(rows) < expit(log_odds), "bad", "good"),
        }
    )


def search(
    estimator: Any, X: pd.DataFrame, y: pd.Series, group: str, bad: str, rate: float
) -> Alternatives:
    """Train without the group column, and search with the default settings."""
    policy = {"bad_label": bad, "features": {group: {"prohibited": True}}}
    model = estimator(policy=policy, random_state=0).fit(X, y).model_
    table: Mapping[str, Any] = {
        str(name): own.to_numpy(float)
        if own.dtype.kind in "if"
        else own.to_numpy(object, na_value=None)
        for name, own in X.assign(**{str(y.name): y.astype(str)}).items()
    }
    return Search(model, SearchSettings([GroupSpec(group)], rate)).run(table, np.ones(len(y)))


def scorecards() -> None:
    _frontiers(ScoreLoEClassifier, "scorecard")


def rule_sets() -> None:
    _frontiers(RuleLoEClassifier, "rule set")


def planted() -> None:
    """How often a scorecard's search chooses an alternative, with and without a planted proxy."""
    rows = []
    for has_proxy in (True, False):
        chosen = []
        for seed in range(BOOKS_IN_A_STUDY):
            book = synthetic_book(8000, seed, has_proxy=has_proxy)
            X, y = book.drop(columns="outcome"), book["outcome"]
            found = search(ScoreLoEClassifier, X, y, "group", "bad", 0.6)
            chosen += [found.numbered(found.chosen)] if found.chosen else []
        confirmed = sum(own.reporting.is_more_even for own in chosen)
        rows.append(["planted proxy" if has_proxy else "clean", len(chosen), confirmed])
    title = f"Of {BOOKS_IN_A_STUDY} books of 8,000 rows"
    protocol.print_table(title, ["Book", "An alternative is chosen", "And confirmed"], rows)


def _frontiers(estimator: Any, kind: str) -> None:
    for name, (group, bad, rate) in BOOKS.items():
        started = time.process_time()
        found = search(estimator, *protocol.read(name), group, bad, rate)
        seconds = time.process_time() - started
        shown = [own for own in found.alternatives if own.is_on_frontier or not own.number]
        protocol.print_table(
            f"{name}, {kind}, {rate:.0%} approved ({seconds:.0f} CPU seconds)",
            ["Model", "AUC", "Impact ratio", "Change (95% interval)"],
            [_row(own, found.chosen) for own in shown],
        )


def _row(own: Alternative, chosen: int) -> list[str]:
    standing, change = own.reporting, own.reporting.ratio_change
    name = f"without {', '.join(own.dropped)}" if own.dropped else f"reweighing {own.reweighing:g}"
    return [
        (name + " (chosen)" * (own.number == chosen)) if own.number else "baseline",
        f"{standing.auc:.3f}",
        f"{standing.impact_ratio.value:.3f}",
        f"{change.value:+.3f} ({change.low:+.3f} to {change.high:+.3f})" if own.number else "",
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    protocol.run_parts([scorecards, rule_sets, planted])
