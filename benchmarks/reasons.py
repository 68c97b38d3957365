"""Measures how often a decline's first reason is misleading: python -m benchmarks.reasons [SPLITS]

A first reason misleads if the applicant is better in that feature than the median approved
applicant. Only a number with a declared direction can be judged so.
"""

import sys
import warnings
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd
from scipy.stats import spearmanr

from benchmarks.protocol import CREDIT, SEEDS, print_table, special_values, splits
from loe_serve import Advisor, Model, RuleLoEClassifier

SIGNIFICANCE = 0.01
# The cut-offs, as multiples of the book's bad rate.
APPROVE_UP_TO, DECLINE_FROM = 0.9, 1.1


def ordinary_numbers(X: pd.DataFrame, name: str) -> pd.DataFrame:
    """The number columns, with their special codes as missing."""
    numbers = X.select_dtypes("number")
    return numbers.mask(numbers.isin(special_values(name) or []))


def directions(numbers: pd.DataFrame, is_bad: pd.Series) -> dict[str, int]:
    """The sign of each feature's rank correlation with the bad outcome, where it is significant."""
    found = {}
    for feature, column in numbers.items():
        known = column.notna()
        if column.nunique() > 1:
            correlation, p_value = spearmanr(column[known], is_bad[known])
            if p_value < SIGNIFICANCE:
                found[str(feature)] = 1 if correlation > 0 else -1
    return found


def trained(name: str, X: pd.DataFrame, y: pd.Series, seed: int) -> Model:
    """A rule set whose bad label is the rarer one, and whose directions come from its rows."""
    bad_label = y.value_counts().index.tolist()[-1]
    is_bad = y == bad_label
    declared = directions(ordinary_numbers(X, name), is_bad)
    policy: dict[str, Any] = {
        "bad_label": bad_label,
        "approve_up_to": APPROVE_UP_TO * float(is_bad.mean()),
        "decline_from": DECLINE_FROM * float(is_bad.mean()),
        "features": {f: {"risk": "rises" if sign > 0 else "falls"} for f, sign in declared.items()},
    }
    settings = {"special_values": special_values(name), "random_state": seed}
    return RuleLoEClassifier(policy=policy, **settings).fit(X, y).model_


def first_reasons(model: Model, declined: pd.DataFrame) -> list[str | None]:
    """The first feature of each applicant's first reason."""
    advisor = Advisor(model)
    decisions = map(model.decide, declined.to_dict("records"))
    return [next(iter(advisor.reasons(own).reasons[0].features), None) for own in decisions]


def measure(name: str, seed: int, X: pd.DataFrame, X_test: pd.DataFrame, y: pd.Series) -> pd.Series:
    """The test declines of one split, and percentages of them."""
    model = trained(name, X, y, seed)
    actions, numbers = model.predict_action(X_test), ordinary_numbers(X_test, name)
    signs = pd.Series({f.name: f.direction for f in model.features}).reindex(numbers.columns)
    declined = X_test[actions == "DECLINE"]
    above_median = numbers.loc[declined.index] - numbers[actions == "APPROVE"].median()
    is_better = above_median * signs < 0

    def misleading(features: list[str | None]) -> float:
        pairs = zip(declined.index, features, strict=True)
        return 100 * pd.Series([f in is_better and is_better.at[row, f] for row, f in pairs]).mean()

    assert model.policy
    by_fixes = replace(model, policy=replace(model.policy, weighs_reasons=False))
    first = first_reasons(model, declined)
    figures = {
        "Declines": len(declined),
        "First reason has a direction, %": 100 * pd.Series(first).map(signs).abs().eq(1).mean(),
        "Misleading, %": misleading(first),
        "If ordered by size of fix, %": misleading(first_reasons(by_fixes, declined)),
    }
    return pd.Series(figures)


def main(split_count: int) -> None:
    """Print each credit set's means over its first splits."""
    means = {}
    for name in CREDIT:
        own_splits = islice(splits(name), split_count)
        runs = [measure(name, seed, X, X_test, y) for seed, (X, X_test, y, _) in own_splits]
        means[name] = pd.DataFrame(runs).mean()
    table = pd.DataFrame(means).T
    table.loc["Mean"] = table.mean()
    rows = table.round(1).itertuples()
    print_table("The first reason of a decline", ["Data", *table.columns], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]) if sys.argv[1:] else len(SEEDS))
