"""Repeats the League of Experts paper's experiments: python -m benchmarks.paper [PART ...]"""

import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeRegressor

from benchmarks import protocol
from benchmarks.protocol import CREDIT, KEEL, REGRESSION, print_table, special_values, splits
from loe_serve import LoEClassifier, LoERegressor, RuleLoEClassifier, UnseenValueWarning

# From the paper: test accuracy of LoE and of RuleLoE, "assignment accuracy", the number of rules,
# and the mean number of clauses in a rule.
TABLE_4 = {
    "banana": (83.02, 82.68, 99.31, 10, 2.20),
    "coil2000": (93.99, 94.08, 99.91, 4, 2.75),
    "marketing": (32.91, 18.06, 26.87, 1, 2.00),
    "mushroom": (99.89, 99.41, 99.52, 8, 3.62),
    "optdigits": (63.83, 51.27, 58.22, 8, 3.88),
    "page-blocks": (94.57, 93.58, 98.28, 5, 2.80),
    "phoneme": (79.93, 76.35, 89.69, 9, 3.11),
    "ring": (74.12, 71.25, 84.77, 9, 2.44),
    "satimage": (83.57, 78.30, 84.42, 10, 3.40),
    "texture": (70.19, 59.89, 63.86, 9, 3.33),
    "thyroid": (98.15, 98.36, 98.40, 5, 1.60),
    "twonorm": (94.27, 75.39, 75.23, 3, 3.00),
    "**Mean**": (80.70, 74.88, 81.54, 6.75, 2.84),
}


def in_parallel(job: Any, arguments: Any) -> list[Any]:
    """Call `job` with each argument, on all cores and without warnings of unseen values."""

    def quietly(argument: Any) -> Any:
        warnings.simplefilter("ignore", UnseenValueWarning)
        return job(argument)

    return list(Parallel(-1)(delayed(quietly)(argument) for argument in arguments))


def rules_of(league: LoEClassifier, X: pd.DataFrame, y: pd.Series) -> RuleLoEClassifier:
    """The published rules of a fitted league, with no practical limit on their number."""
    return RuleLoEClassifier(league=FrozenEstimator(league), refine=False, max_rules=99).fit(X, y)


def rule_size(rules: RuleLoEClassifier) -> tuple[int, float]:
    """The number of rules, and their mean number of clauses."""
    return len(rules.rules_), float(np.mean([len(rule.clauses) for rule in rules.rules_]))


def table_4() -> None:
    """Print the accuracy of leagues and their rules on the KEEL sets."""

    def measure(name: str) -> Any:
        runs = []
        for seed, (X, X_test, y, y_test) in splits(name):
            league = LoEClassifier(n_experts=3, max_depth=2, random_state=seed).fit(X, y)
            rules = rules_of(league, X, y)
            shares = (
                league.score(X_test, y_test),
                rules.score(X_test, y_test),
                np.mean(league.predict(X_test) == rules.predict(X_test)),
                league.surrogate_quality(X_test).faithfulness,
            )
            runs.append([*(100 * share for share in shares), *rule_size(rules)])
        return np.mean(runs, axis=0)

    results = in_parallel(measure, KEEL)
    rows = []
    for (name, paper), ours in zip(TABLE_4.items(), [*results, np.mean(results, 0)], strict=True):
        pairs = [f"{a:.2f} ({b:g})" for a, b in zip(np.delete(ours, 3), paper, strict=True)]
        rows.append([name, *pairs[:3], f"{ours[3]:.2f}", *pairs[3:]])
    header = ["Data set", "LoE", "RuleLoE", "Agreement", "Faithfulness", "Rules", "Clauses"]
    print_table("Table 4: test accuracy in %, with the paper's figure in brackets", header, rows)


def without_smallest(league: LoEClassifier, X: pd.DataFrame, y: pd.Series) -> LoEClassifier:
    """Remove the expert with the fewest rows."""
    return league.revise(X, y, remove=[int(np.bincount(league.assign(X)).argmin())], n_rounds=1)


def worst_deepened(league: LoEClassifier, X: pd.DataFrame, y: pd.Series) -> LoEClassifier:
    """Add a level to the expert that makes the most mistakes."""
    mistakes = np.bincount(league.assign(X), league.predict(X) != y)
    return league.revise(X, y, deepen=[int(mistakes.argmax())], n_rounds=1)


def paper_data(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """A data set as the paper uses it, without duplicate rows."""
    X, y = protocol.read(name)
    kept = ~X.assign(target=y).duplicated()
    return X[kept], y[kept]


def tables_2_and_3() -> None:
    """Print the size and accuracy of the rules in the paper's two case studies."""
    rows = []
    for name, experts, kept, edit, paper in (
        ("breast_cancer", 9, 11, without_smallest, (10, 1.70, 95.21, 94.22, 96.28)),
        ("heloc", 4, 8, worst_deepened, (6, 2.00, 100.0, 72.04, 71.73)),
    ):
        runs = []
        for seed in protocol.SEEDS:
            X, X_test, y, y_test = protocol.split(*paper_data(name), seed, name)
            league = LoEClassifier(
                n_experts=experts, max_depth=1, projection=kept, random_state=seed
            )
            rules = rules_of(edit(league.fit(X, y), X, y), X, y)
            full = ~rules.model_.decide_table(rules.model_.read(X_test)).partial
            shares = full.mean(), rules.score(X, y), rules.score(X_test, y_test)
            runs.append([*rule_size(rules), *(100 * share for share in shares)])
        pairs = [f"{a:.2f} ({b:g})" for a, b in zip(np.mean(runs, axis=0), paper, strict=True)]
        rows.append([name, *pairs, "{:.2f} to {:.2f}".format(*np.quantile(runs, [0, 1], 0)[:, -1])])
    header = ["Data set", "Rules", "Clauses", "Test coverage", "Training", "Test", "Test range"]
    print_table("Tables 2 and 3: RuleLoE, with the paper's figure in brackets", header, rows)


def feature_reduction() -> None:
    """Print and plot how surrogates and accuracy change with the share of features kept."""
    shares, measures = np.arange(10, 101, 5), ["Path length", "Faithfulness", "Training", "Test"]
    figure, rows = Figure(figsize=(11, 5), layout="constrained"), []
    for name, axes in zip(("breast_cancer", "heloc"), figure.subplots(2, 4), strict=True):
        data = paper_data(name)

        def measure(seed: int, data: Any = data, name: str = name) -> Any:
            X, X_test, y, y_test = protocol.split(*data, seed, name)
            runs = []
            for share in shares:
                league = LoEClassifier(
                    max_depth=3,
                    projection=round(X.shape[1] * share / 100),
                    surrogate="single",
                    surrogate_depth=6,
                    random_state=seed,
                ).fit(X, y)
                quality = league.surrogate_quality(X_test)
                accuracies = league.score(X, y), league.score(X_test, y_test)
                runs.append([quality.mean_path_length, quality.faithfulness, *accuracies])
            return runs

        results = np.array(in_parallel(measure, range(20))).transpose(2, 0, 1)
        for axis, title, values in zip(axes, measures, results, strict=True):
            axis.plot(shares, values.mean(axis=0))
            axis.fill_between(shares, *np.quantile(values, [0.25, 0.75], axis=0), alpha=0.2)
            axis.set(title=f"{name}: {title.lower()}", xlabel="features kept, %")
        correlations = [np.corrcoef(np.tile(shares, 20), v.ravel())[0, 1] for v in results[:2]]
        paper = (0.57, -0.94) if name == "heloc" else (0.48, -0.62)
        rows.append([name, *(f"{a:.2f} ({b})" for a, b in zip(correlations, paper, strict=True))])
    figure.savefig(protocol.IMAGES / "feature-reduction.png", dpi=80)
    print_table("Section 4.1: correlation with features kept", ["Data set", *measures[:2]], rows)


def linear_leagues() -> None:
    """Print the AUC of three logistic experts and of one."""

    def measure(name: str) -> Any:
        runs = [
            [
                protocol.auc(
                    LoEClassifier(
                        n_experts=experts,
                        expert="linear",
                        special_values=special_values(name),
                        random_state=seed,
                    ).fit(X, y),
                    X_test,
                    y_test,
                )
                for experts in (3, 1)
            ]
            for seed, (X, X_test, y, y_test) in splits(name)
        ]
        return np.mean(runs, axis=0)

    results = in_parallel(measure, CREDIT)
    rows = zip([*CREDIT, "**Mean**"], [*results, np.mean(results, axis=0)], strict=True)
    header = ["Data set", "Three logistic experts", "One, on the same encoding"]
    print_table("Credit AUC", header, ([n, *(f"{v:.4f}" for v in row)] for n, row in rows))


def regression() -> None:
    """Print R² for leagues of trees, for one tree as large, and for leagues of ridge experts."""

    def measure(name: str) -> list[str]:
        runs = []
        for (seed, (X, X_test, y, y_test)), (_, (hot, hot_test, _, _)) in zip(
            splits(name), splits(name, one_hot=True), strict=True
        ):
            league = LoERegressor(random_state=seed).fit(X, y)
            leaves = sum(len(e.tree.nodes) // 2 + 1 for e in league.model_.league.experts)
            cart = DecisionTreeRegressor(max_leaf_nodes=leaves, random_state=seed).fit(hot, y)
            linear = LoERegressor(expert="linear", random_state=seed).fit(X, y)
            scores = league.score(X_test, y_test), cart.score(hot_test, y_test)
            runs.append([*scores, linear.score(X_test, y_test)])
        return [name, *(f"{value:.4f}" for value in np.mean(runs, axis=0))]

    header = ["Data set", "Three trees of depth 2", "CART, as many leaves", "Three ridge experts"]
    print_table("Regression R²", header, in_parallel(measure, REGRESSION))


def importance_cost() -> None:
    """Print the time and accuracy with the default extra trees and with the paper's."""
    paper = {"importance_trees": 1000, "importance_depth": None, "importance_rows": None}
    totals = []
    for settings in ({}, paper):
        runs = []
        for seed, (X, X_test, y, y_test) in splits("heloc"):
            league = LoEClassifier(
                projection=8, special_values=special_values("heloc"), random_state=seed, **settings
            )
            start = time.process_time()
            league.fit(X, y)
            runs.append([time.process_time() - start, 100 * league.score(X_test, y_test)])
        totals.append(np.mean(runs, axis=0))
    rows = [
        [name, f"{seconds:.2f}", f"{totals[1][0] / seconds:.0f}", f"{accuracy:.2f}"]
        for name, (seconds, accuracy) in zip(("20, the default", "1,000"), totals, strict=True)
    ]
    print_table(
        "The cost of feature importances, on HELOC with `projection=8`",
        ["Extra trees", "CPU seconds", "Speed-up", "Test accuracy"],
        rows,
    )


PARTS = (table_4, tables_2_and_3, feature_reduction, linear_leagues, regression, importance_cost)

if __name__ == "__main__":
    warnings.simplefilter("ignore", UnseenValueWarning)
    protocol.run_parts(PARTS)
