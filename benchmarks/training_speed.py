"""Time and memory of training and scoring: python -m benchmarks.training_speed [PART ...]"""

import resource
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks import protocol
from benchmarks.protocol import KEEL, print_table, splits
from loe_serve import RuleLoEClassifier


def seconds(work: Callable[[], Any]) -> float:
    """The wall-clock time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def synthetic(rows: int) -> tuple[pd.DataFrame, Any]:
    """Two noisy classes with 25 numeric features."""
    X, y = make_classification(rows, 25, n_informative=10, flip_y=0.1, random_state=0)
    return pd.DataFrame(X, copy=False).add_prefix("x"), y


def warm_up() -> None:
    """Compile or load the search, and import the booster, before anything is timed."""
    RuleLoEClassifier(random_state=0).fit(*synthetic(300))
    HistGradientBoostingClassifier().fit(*synthetic(300))


def against_boosting() -> None:
    """Print the time to fit all KEEL sets, for rules and for boosting."""
    warm_up()
    ours = boosting = 0.0
    for name in KEEL:
        _, (X, _, y, _) = next(splits(name))
        ours += seconds(partial(RuleLoEClassifier(random_state=0).fit, X, y))
        learner = HistGradientBoostingClassifier(random_state=0)
        boosting += seconds(partial(learner.fit, pd.get_dummies(X, dtype=float), y))
    row = [f"{ours:.1f}", f"{boosting:.1f}", f"{ours / boosting:.2f}"]
    print_table("Seconds to fit all KEEL sets", ["RuleLoE", "Boosting", "Ratio"], [row])


def fit_in_this_process(rows: int) -> tuple[float, float]:
    """Fit synthetic rows, and return the seconds taken and the process's peak memory in GiB."""
    warm_up()
    X, y = synthetic(rows)
    learner = RuleLoEClassifier(random_state=0)
    elapsed = seconds(partial(learner.fit, X, y))
    assert learner.model_.target.totals.total_rows == rows
    return elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def scaling() -> None:
    """Print the time and memory of a fit at two sizes, each in a new process."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = {rows: pool.submit(fit_in_this_process, rows).result() for rows in (10**5, 10**6)}
    rows = [
        [f"{count:,}", f"{elapsed:.1f}", f"{elapsed / runs[10**5][0]:.1f}", f"{peak:.2f}"]
        for count, (elapsed, peak) in runs.items()
    ]
    print_table(
        "Fitting 25 features", ["Rows", "Seconds", "Ratio", "Peak GiB, with the data"], rows
    )


def scoring() -> None:
    """Print the time to score a million rows, for rules and for a tree."""
    X, y = synthetic(10**6)
    by_row = X.to_numpy().copy(order="C")
    rows = []
    for title, table in (("DataFrame", X.copy()), ("Array, row by row", by_row)):
        ours = RuleLoEClassifier(random_state=0).fit(table[:20_000], y[:20_000])
        tree = DecisionTreeClassifier(max_leaf_nodes=12).fit(table[:20_000], y[:20_000])
        times = [min(timeit.repeat(partial(m.predict, table), number=1)) for m in (ours, tree)]
        cells = [f"{1000 * elapsed:.0f}" for elapsed in times]
        rows.append([title, len(ours.rules_), *cells, f"{times[0] / times[1]:.2f}"])
    header = ["Input", "Rules", "RuleLoE", "12-leaf tree", "Ratio"]
    print_table("Milliseconds to score 1,000,000 rows", header, rows)


if __name__ == "__main__":
    protocol.run_parts([against_boosting, scaling, scoring])
