"""Trained rules keep to the limits on clauses and rows, and to the precision of the data."""

import numpy as np
import pandas as pd
import pytest

from loe_serve import load
from tests.commands import loe
from tests.routes import shown_rules, train


@pytest.mark.parametrize("flag", ["--refine", "--no-refine"])
def test_a_limit_of_three_clauses_holds_for_paths_of_four(tmp_path, flag):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 6)), columns=list("abcdef"))
    table = x.assign(y=x.sum(axis=1) > 0)

    def longest(limit):
        rules = shown_rules(train(tmp_path, table, flag, "--depth", 2, "--max-clauses", limit))
        return max(len(rule["clauses"]) for rule in rules)

    assert (longest(4), longest(3)) == (4, 3)


def test_three_heavy_rows_get_no_rule_and_both_counts_are_shown(tmp_path):
    columns = {"x": np.arange(203) + 1000, "y": ["bad"] * 3 + ["good"] * 200}
    path = train(
        tmp_path, columns | {"w": [100] * 3 + [1] * 200}, "--weight", "w", "--min-rows", 50
    )
    heavy = load(path).decide({"x": 1000}).rule.decided
    assert min(rule["decided"] for rule in shown_rules(path)) >= 50
    assert f"weight {heavy.total_rows + 297}" in loe("show", path).out


@pytest.mark.parametrize("flag", ["--refine", "--no-refine"])
def test_an_integer_feature_has_whole_thresholds(tmp_path, flag):
    x = np.random.default_rng(0).integers(0, 500, 600)
    rules = load(train(tmp_path, {"x": x, "y": x // 100 % 2}, flag)).rules
    thresholds = {t for rule in rules for own in rule.clauses for t in own.thresholds}
    assert thresholds
    assert all(threshold.is_integer() for threshold in thresholds)
