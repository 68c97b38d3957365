"""Compares rule sets' accuracy with other learners': python -m benchmarks.rules [PART ...]"""

import sys
import warnings
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from benchmarks import protocol, rivals
from benchmarks.protocol import CREDIT, KEEL, REGRESSION, print_table, special_values, splits
from loe_serve import RuleLoEClassifier, RuleLoERegressor


class SearchAlone(RuleLoEClassifier):
    """The rule search without any league's candidate rules or thresholds."""

    def _drafts(self, *_: Any) -> list[Any]:
        return []


OURS = {
    "RuleLoE": RuleLoEClassifier,
    "Search alone": SearchAlone,
    "Published": lambda **settings: RuleLoEClassifier(refine=False, **settings),
}
RIVALS = {
    "CART": rivals.cart,
    "FIGS": rivals.figs,
    "RIPPER": rivals.ripper,
    "STreeD": rivals.streed,
    "Boosting": rivals.boosting,
}


@cache
def measure(learner: str, name: str, size: int) -> "pd.Series[float]":
    """A learner's mean test figures on one data set, with at most `size` rules."""
    runs = []
    for seed, (X, X_test, y, y_test) in splits(name, one_hot=learner in RIVALS):
        labels = np.unique(y)
        y, y_test = (pd.Series(np.searchsorted(labels, part)) for part in (y, y_test))
        run = {}
        if learner in RIVALS:
            model, run["rules"] = RIVALS[learner](X, y, size, seed)
        else:
            settings = {"max_rules": size, "special_values": special_values(name)}
            model = OURS[learner](random_state=seed, **settings).fit(X, y)
            partial = model.model_.decide_table(model.model_.read(X_test)).partial
            run["rules"], run["full"] = len(model.rules_), 100 * (1 - partial.mean())
            run["clauses"] = np.mean([len(rule.clauses) for rule in model.rules_])
        run["accuracy"] = 100 * np.mean(model.predict(X_test) == y_test)
        if learner not in ("RIPPER", "STreeD"):
            run["auc"] = protocol.auc(model, X_test, y_test)
        runs.append(run)
    print(
        f"{learner}, {name}, {size}: {pd.DataFrame(runs).mean().round(3).to_dict()}",
        file=sys.stderr,
    )
    return pd.DataFrame(runs).mean()


def mean(learner: str, names: tuple[str, ...], size: int) -> "pd.Series[float]":
    """The mean of `measure` over several data sets."""
    return pd.DataFrame([measure(learner, name, size) for name in names]).mean()


def by_data_set() -> None:
    """Print the accuracy and AUC on each data set."""
    groups = {n: (n,) for n in KEEL + CREDIT} | {"**KEEL**": KEEL, "**Credit**": CREDIT}
    rows = []
    for title, names in groups.items():
        ours, tree, ceiling = (
            mean(learner, names, 12) for learner in ("RuleLoE", "CART", "Boosting")
        )
        is_credit = set(names) <= set(CREDIT)
        rows.append(
            [
                title,
                *(f"{result.accuracy:.2f}" for result in (ours, tree, ceiling)),
                *(f"{result.auc:.3f}" if is_credit else "" for result in (ours, tree, ceiling)),
                f"{ours.rules:.1f} of {ours.clauses:.1f}",
                f"{ours.full:.2f}",
            ]
        )
    learners = ["RuleLoE", "CART", "Boosting"]
    header = [
        "Data set",
        *learners,
        *(f"{n} AUC" for n in learners),
        "Rules, clauses",
        "Full matches",
    ]
    print_table("At most 12 rules", header, rows)


def headline() -> None:
    """Print the means for refined rules, published rules and CART."""
    learners = ["RuleLoE", "Published", "CART"]
    rows = [
        [title, *(f"{mean(learner, names, size)[score]:{style}}" for learner in learners)]
        for title, names, size, score, style in (
            ("KEEL accuracy, at most 12 rules", KEEL, 12, "accuracy", ".2f"),
            ("KEEL accuracy, at most 8 rules", KEEL, 8, "accuracy", ".2f"),
            ("Credit AUC, at most 12 rules", CREDIT, 12, "auc", ".4f"),
            ("HELOC accuracy, at most 6 rules", ("heloc",), 6, "accuracy", ".2f"),
        )
    ]
    print_table("Summary", ["", *learners], rows)


def steadiness() -> None:
    """Print the calibration slope, and how many applicants another fit moves."""
    rows = {}
    for name in CREDIT:
        runs = []
        for seed, (X, X_test, y, y_test) in splits(name):
            bad = y.value_counts().idxmin()
            fewer = X.sample(frac=0.95, random_state=seed).index
            first = _pds(name, X, y == bad, X_test, seed)
            second = _pds(name, X.loc[fewer], y[fewer] == bad, X_test, seed + 100)
            line = LogisticRegression(C=np.inf).fit(logit(first)[:, None], y_test == bad)
            book = np.mean(y == bad)
            runs.append([line.coef_[0, 0], 100 * np.mean((first > book) != (second > book))])
        rows[name] = np.mean(runs, axis=0)
    rows["**Credit**"] = np.mean(list(rows.values()), axis=0)
    print_table(
        "Calibration and stability",
        ["Data set", "Calibration slope", "Applicants who cross, %"],
        ([name, f"{slope:.2f}", f"{crossing:.1f}"] for name, (slope, crossing) in rows.items()),
    )


def _pds(
    name: str, X: pd.DataFrame, is_bad: pd.Series, X_test: pd.DataFrame, seed: int
) -> np.ndarray:
    """Fit a rule set, and return the PD that it gives to each test row."""
    settings = {"special_values": special_values(name), "policy": {"bad_label": True}}
    model = RuleLoEClassifier(random_state=seed, **settings).fit(X, is_bad).model_
    fired = model.decide_table(model.read(X_test)).source
    return np.array([rule.pd for rule in model.rules])[fired]


def ablation() -> None:
    """Print the means with and without the league's candidates."""
    rows = [
        [learner, f"{mean(learner, KEEL, 12).accuracy:.2f}", f"{mean(learner, CREDIT, 12).auc:.4f}"]
        for learner in ("RuleLoE", "Search alone")
    ]
    print_table("What the league adds, at 12 rules", ["", "KEEL accuracy", "Credit AUC"], rows)


def regression() -> None:
    """Print R² for rules and for a tree with 12 leaves."""
    rows = []
    for name in REGRESSION:
        runs = []
        for (seed, (X, X_test, y, y_test)), (_, (hot, hot_test, _, _)) in zip(
            splits(name), splits(name, one_hot=True), strict=True
        ):
            ours = RuleLoERegressor(random_state=seed).fit(X, y)
            tree = DecisionTreeRegressor(max_leaf_nodes=12, random_state=seed).fit(hot, y)
            runs.append(
                [ours.score(X_test, y_test), tree.score(hot_test, y_test), len(ours.rules_)]
            )
        rows.append([name, *(f"{value:.3g}" for value in np.mean(runs, axis=0))])
    print_table("Regression R²", ["Data set", "RuleLoE", "CART, 12 leaves", "Rules"], rows)


def curves() -> None:
    """Print and plot accuracy against the number of rules."""
    two_classes = tuple(name for name in KEEL if protocol.read(name)[1].nunique() == 2)
    sizes = dict.fromkeys(("RuleLoE", "CART", "FIGS"), (4, 8, 12))
    # With many classes and features, STreeD's trees of depth 3 take minutes each.
    panels = {
        "KEEL, all 12 sets": (KEEL, sizes | {"STreeD": (4,)}),
        "KEEL, the 6 sets of two classes": (
            two_classes,
            sizes | {"STreeD": (4, 8), "RIPPER": (4, 12)},
        ),
    }
    figure, rows = Figure(figsize=(10, 4), layout="constrained"), []
    for axis, (title, (names, learners)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for learner, limits in learners.items():
            points = pd.DataFrame([mean(learner, names, size) for size in limits])
            axis.plot(points.rules, points.accuracy, marker="o", label=learner)
            cells = (f"{p.accuracy:.1f} with {p.rules:.1f}" for p in points.itertuples())
            rows.append([title, learner, "; ".join(cells)])
        axis.axhline(mean("Boosting", names, 12).accuracy, ls=":", color="grey", label="Boosting")
        axis.set(title=title, xlabel="rules or leaves", ylabel="test accuracy, %")
        axis.legend(loc="lower right")
    figure.savefig(protocol.IMAGES / "accuracy-by-size.png", dpi=90)
    print_table("Accuracy by size", ["Data", "Learner", "Accuracy with number of rules"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    protocol.run_parts([by_data_set, regression, headline, steadiness, ablation, curves])
