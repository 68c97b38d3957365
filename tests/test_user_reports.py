"""Faults that users of other rule learners and servers have reported, tried from file to export.

Those that concern one part are tested beside it:

- train/test_rules.py: swapped labels, empty experts, blanks, the wording of a category
- train/test_published.py: conditions in another order, neighbouring ranges
- lending/test_policy.py, test_service.py: a risky minority segment, reasons across restarts
- model/test_file.py: an invalid model is refused on saving, save-load-save
- service/: absent, null and zero; text for a number; truncated models; concurrent applicants;
  an answer past 4 MiB
"""

import csv
import io
import json

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest

from loe_serve import Advisor, load
from tests.commands import loe
from tests.lending.support import GOOD, lender
from tests.service.support import clause, running


@pytest.fixture
def train(tmp_path):
    def train(columns, *flags):
        pd.DataFrame(columns).to_csv(tmp_path / "data.csv", index=False)
        loe("train", tmp_path / "data.csv", "--target", "y", "--out", tmp_path / "m.loe", *flags)
        return tmp_path / "m.loe"

    return train


@pytest.fixture
def write_rules(tmp_path):
    """A model of rules on `income`, counted on the given rows."""

    def write_rules(income, y, *rules):
        features = [{"name": "income", "kind": "number"}]
        rules = [{"label": label, "clauses": [own]} for label, own in rules]
        (given := tmp_path / "rules.json").write_text(
            json.dumps({"features": features, "rules": rules})
        )
        pd.DataFrame({"income": income, "y": y}).to_csv(tmp_path / "data.csv", index=False)
        loe("edit", given, tmp_path / "data.csv", "--target", "y", "--out", tmp_path / "m.loe")
        return tmp_path / "m.loe"

    return write_rules


def shown_rules(path):
    return json.loads(loe("show", path, "--json").out)["rules"]


def served(path, row):
    with running(load(path), path.with_name("audit.db")) as service:
        return service.client.decide(row)


def exported(path, row):
    loe("export", path, "--format", "onnx", "--out", path.with_suffix(".onnx"))
    session = onnxruntime.InferenceSession(path.with_suffix(".onnx"))
    outputs = session.run(None, {own.name: [[row[own.name]]] for own in session.get_inputs()})
    return {own.name: column[0] for own, column in zip(session.get_outputs(), outputs, strict=True)}


@pytest.mark.parametrize(
    ("labels", "text"),
    [(["repaid", "default"], "default"), ([1, 2], "2"), ([False, True], "true")],
)
def test_the_same_labels_come_back_everywhere(train, labels, text):
    path = train({"x": [*range(10)] * 4, "y": [*np.repeat(labels, 5)] * 4})
    scored = list(csv.DictReader(io.StringIO(loe("predict", path, path.with_name("data.csv")).out)))
    loe("export", path, "--format", "sql", "--table", "t", "--out", path.with_suffix(".sql"))
    with duckdb.connect() as database:
        database.execute("CREATE TABLE t AS SELECT 9.0 AS x")
        selected = database.execute(path.with_suffix(".sql").read_text()).fetchone()[0]
    assert load(path).predict({"x": [9]}).tolist() == [labels[1]]
    assert scored[9]["prediction"] == served(path, {"x": 9}).prediction == text
    assert str(exported(path, {"x": 9.0})["label"]) == str(selected) == text
    record = loe("audit", "list", "--json", "--audit", path.with_name("audit.db")).out
    assert json.loads(record)["prediction"] == text


@pytest.mark.parametrize("flag", ["--refine", "--no-refine"])
def test_a_limit_of_three_clauses_holds_for_paths_of_four(train, flag):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 6)), columns=list("abcdef"))
    table = x.assign(y=x.sum(axis=1) > 0)

    def longest(limit):
        rules = shown_rules(train(table, flag, "--depth", 2, "--max-clauses", limit))
        return max(len(rule["clauses"]) for rule in rules)

    assert (longest(4), longest(3)) == (4, 3)


def test_awkward_names_train_save_serve_and_export_unchanged(train):
    names = ["debt/income %", "class", "90+ dpd"]
    x = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (400, 3)), columns=names)
    path, row = train(x.assign(y=(x > 0).all(axis=1))), dict.fromkeys(names, 2.0)
    assert [feature.name for feature in load(path).required] == names
    answer = served(path, row)
    assert {clause.feature for clause in answer.trace.clauses} <= set(names)
    assert (answer.prediction, answer.rule.id) == ("true", exported(path, row)["rule_id"])


def test_matched_and_decided_rows_are_labelled_apart(write_rules):
    y = ["bad"] * 6 + ["bad", "bad", "bad", "good"] + ["good"] * 10
    first, second = (("bad", clause("income", at_most=limit)) for limit in (6, 10))
    path = write_rules(range(1, 21), y, first, second)
    assert [(rule["matched"], rule["decided"]) for rule in shown_rules(path)] == [(6, 6), (10, 4)]
    lines = [line.split() for line in loe("show", path).out.splitlines()[1:]]
    assert [line[-2:] for line in lines if line[:1] in (["#"], ["2"])] == [
        ["Matched", "Decided"],
        ["10", "4"],
    ]


def test_three_heavy_rows_get_no_rule_and_both_counts_are_shown(train):
    columns = {"x": np.arange(203) + 1000, "y": ["bad"] * 3 + ["good"] * 200}
    path = train(columns | {"w": [100] * 3 + [1] * 200}, "--weight", "w", "--min-rows", 50)
    heavy = load(path).decide({"x": 1000}).rule.decided
    assert min(rule["decided"] for rule in shown_rules(path)) >= 50
    assert f"weight {heavy.total_rows + 297}" in loe("show", path).out


def test_special_codes_get_their_own_rules_and_wording(train, tmp_path):
    (policy := tmp_path / "loe.toml").write_text(
        'bad_label = "bad"\napprove_up_to = 0.1\ndecline_from = 0.5\n[features.months]\n'
        'special_values = { "-7" = "Never late", "-9" = "No bureau record" }'
    )
    months = np.r_[[-7] * 30, [-9] * 30, np.arange(60)]
    y = np.where((months == -7) | (months >= 30), "good", "bad")
    model = load(train({"months": months, "y": y}, "--config", policy))
    never_late, unknown = (model.decide({"months": code}) for code in (-7, -9))
    assert (never_late.action, unknown.action) == ("APPROVE", "DECLINE")
    assert "-7" in model.rule_text(never_late.rule)
    assert "-7" not in model.rule_text(unknown.rule)
    assert [reason.text for reason in Advisor(model).reasons(unknown).reasons] == [
        "No bureau record"
    ]


@pytest.mark.parametrize("flag", ["--refine", "--no-refine"])
def test_an_integer_feature_has_whole_thresholds(train, flag):
    x = np.random.default_rng(0).integers(0, 500, 600)
    rules = load(train({"x": x, "y": x // 100 % 2}, flag)).rules
    thresholds = {t for rule in rules for own in rule.clauses for t in own.thresholds}
    assert thresholds
    assert all(threshold.is_integer() for threshold in thresholds)


@pytest.mark.parametrize("blanks", ["bad", "good"])
def test_onnx_sends_a_blank_where_the_service_does(train, blanks):
    income = [np.nan] * 10 + [*range(1000, 1040)]
    path = train({"y": [blanks] * 10 + ["bad"] * 20 + ["good"] * 20, "income": income})
    answer, graph = served(path, {"income": None}), exported(path, {"income": np.nan})
    assert (graph["rule_id"], graph["label"], graph["partial"]) == (answer.rule.id, blanks, False)


def test_onnx_gives_the_probability_and_not_only_the_label(write_rules):
    y = ["bad"] * 3 + ["good"] * 7 + ["bad"] * 10
    rules = ("good", clause("income", at_most=10)), ("bad", clause("income", above=10))
    path = write_rules(range(1, 21), y, *rules)
    bad = served(path, {"income": 5}).probabilities["bad"]
    assert exported(path, {"income": 5.0})["probabilities"][0] == bad == pytest.approx(3.5 / 11)


def test_three_excluded_purposes_are_one_reason():
    model = lender()
    reasons = Advisor(model).reasons(model.decide(GOOD | {"loan_purpose": "d"})).reasons
    assert [reason.text for reason in reasons] == ["loan purpose"]
