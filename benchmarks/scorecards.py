"""Scorecards beside their rivals: python -m benchmarks.scorecards [PART ...]

It needs the `benchmarks` dependency group.
"""

import resource
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks import protocol
from benchmarks.protocol import CREDIT, print_table, splits
from benchmarks.training_speed import synthetic
from loe_serve import ScoreLoEClassifier

APPROVAL_RATE = 0.7


def ours(name: str, X: pd.DataFrame, seed: int, **settings: Any) -> Any:
    codes = protocol.special_values(name)
    return ScoreLoEClassifier(special_values=codes, random_state=seed, **settings)


def one_card(name: str, X: pd.DataFrame, seed: int) -> Any:
    return ours(name, X, seed, max_experts=1)


def optbinning(name: str, X: pd.DataFrame, seed: int) -> Any:
    from optbinning import BinningProcess

    # By default it would score missing values and special codes as neutral, which flatters us.
    own_rates = {"metric_special": "empirical", "metric_missing": "empirical"}
    codes = protocol.special_values(name)
    binning = BinningProcess(
        list(X.columns),
        categorical_variables=list(X.select_dtypes(exclude="number").columns),
        special_codes=codes and {str(code): [code] for code in codes},
        selection_criteria={"iv": {"min": 0.02}},
        binning_transform_params=dict.fromkeys(X.columns, own_rates),
    )
    return make_pipeline(binning, LogisticRegression(max_iter=1000))


def ebm(name: str, X: pd.DataFrame, seed: int) -> Any:
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(interactions=0, outer_bags=4, n_jobs=-1, random_state=seed)


def logistic(name: str, X: pd.DataFrame, seed: int) -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoding = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    return make_pipeline(encoding, LogisticRegression(max_iter=1000))


def boosting(name: str, X: pd.DataFrame, seed: int) -> Any:
    return HistGradientBoostingClassifier(random_state=seed)


LEARNERS: dict[str, Callable[[str, pd.DataFrame, int], Any]] = {
    "Scorecard": ours,
    "One card": one_card,
    "optbinning": optbinning,
    "EBM": ebm,
    "Logistic": logistic,
    "Boosting": boosting,
}


@cache
def results(title: str) -> pd.DataFrame:
    """One row for each data set and seed."""
    rows = []
    for name in CREDIT:
        for seed, (X, X_test, y, y_test) in splits(name, one_hot=title == "Boosting"):
            y, y_test = (own == sorted(set(y))[1] for own in (y, y_test))
            learner, started = LEARNERS[title](name, X, seed), time.perf_counter()
            learner.fit(X, y.astype(int))
            row = {"name": name, "seconds": time.perf_counter() - started}
            risk = learner.predict_proba(X_test)[:, 1]
            row |= {"auc": roc_auc_score(y_test, risk), "slope": calibration_slope(y_test, risk)}
            if title == "Scorecard":
                cards = learner.model_.scorecard.cards
                other = ours(name, X, seed + 100).fit(X, y.astype(int))
                row |= {
                    "cards": len(cards),
                    "features": len(learner.model_.required),
                    "bins": max(sum(len(own.bins) for own in c.characteristics) for c in cards),
                    "moved": np.mean(approved(risk) != approved(other.predict_proba(X_test)[:, 1])),
                }
            rows.append(row)
    return pd.DataFrame(rows)


def calibration_slope(is_bad: pd.Series, risk: np.ndarray) -> float:
    log_odds = logit(np.clip(risk, 1e-9, 1 - 1e-9))[:, None]
    return float(LogisticRegression(C=1e9).fit(log_odds, is_bad).coef_[0, 0])


def approved(risk: np.ndarray) -> np.ndarray:
    return risk <= np.quantile(risk, APPROVAL_RATE)


def by_data_set(columns: dict[str, pd.Series], formats: list[str], title: str) -> None:
    table = pd.DataFrame(columns).loc[list(CREDIT)]
    table.loc["Mean"] = table.mean()
    rows = [[name, *map(format, values, formats)] for name, *values in table.itertuples()]
    print_table(title, ["Data", *columns], rows)


def own_figures() -> None:
    ours("", pd.DataFrame(), 0).fit(*synthetic(2000))  # compiles the sums
    means = results("Scorecard").groupby("name").mean()
    columns = {
        "AUC": means.auc,
        "With one card": results("One card").groupby("name").auc.mean(),
        "Cards": means.cards,
        "Features": means.features,
        "Bins on the longest card": means.bins,
        "Calibration slope": means.slope,
        "Change sides": means.moved,
    }
    by_data_set(columns, [".4f", ".4f", ".1f", ".1f", ".0f", ".2f", ".1%"], "The scorecard")


def rivals() -> None:
    titles = [title for title in LEARNERS if title != "One card"]
    aucs = {title: results(title).groupby("name").auc.mean() for title in titles}
    by_data_set(aucs, [".4f"] * len(titles), "Test AUC")
    seconds = [results(title).seconds.sum() for title in titles]
    rows = [
        ["Seconds", *(f"{own:.0f}" for own in seconds)],
        ["Times boosting's", *(f"{own / seconds[-1]:.1f}" for own in seconds)],
    ]
    print_table("Time for all 30 fits", ["", *titles], rows)


def fit_a_million() -> tuple[float, float]:
    X, y = synthetic(10**6)
    started = time.perf_counter()
    model = ScoreLoEClassifier(random_state=0).fit(X, y).model_
    assert model.target.totals.total_rows == len(X)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def memory() -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        seconds, peak = pool.submit(fit_a_million).result()
    header = ["Seconds", "Peak GiB, with the data"]
    print_table("1,000,000 rows of 25 features", header, [[f"{seconds:.0f}", f"{peak:.2f}"]])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    protocol.run_parts([memory, own_figures, rivals])
