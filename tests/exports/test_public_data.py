"""The exports of models trained on each public data set."""

import pandas as pd
import pytest

from benchmarks.protocol import CREDIT, KEEL, REGRESSION, special_values
from loe_exporters import to_onnx, to_sql
from loe_exporters.parity import require_same
from loe_exporters.sql.check import expected_columns, run_query
from loe_serve import (
    LoEClassifier,
    LoERegressor,
    RuleLoEClassifier,
    RuleLoERegressor,
    ScoreLoEClassifier,
)
from tests.exports.support import assert_graph_agrees, assert_query_agrees, table_of, with_probes


@pytest.mark.parametrize("name", sorted({*KEEL, *CREDIT, *REGRESSION}))
def test_every_export_agrees_on_real_and_boundary_rows(data_folder, name, monkeypatch):
    # Any rules will do here, so cut the search for good ones short.
    for constant in ("_MOVES_FOR_TWO_CLASSES", "_MOVES_FOR_MORE"):
        monkeypatch.setattr(f"loe_serve.train.rules.refine.refinement.{constant}", 10_000)
    frame = pd.read_csv(data_folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    some = frame.sample(600, random_state=0)
    X, y = some.iloc[:, :-1], some.iloc[:, -1]
    shared = {"special_values": special_values(name), "random_state": 0}
    rule_kind, league_kind = (RuleLoEClassifier, LoEClassifier)
    if name in REGRESSION:
        rule_kind, league_kind = RuleLoERegressor, LoERegressor
    rules = rule_kind(**shared).fit(X, y).model_
    league = league_kind(expert=["tree", "linear", "tree"], n_rounds=2, **shared).fit(X, y).model_
    for model in (league, rules):
        table = with_probes(model, table_of(model, frame))
        assert_graph_agrees(model, to_onnx(model), table)
    got = run_query(to_sql(rules), "applications", table)
    require_same(expected_columns(rules, table), got, table)


@pytest.fixture(scope="module", params=[("hmeq", "JOB"), ("heloc", "ExternalRiskEstimate")])
def scorecard_and_rows(request, data_folder):
    """Two cards with a policy, and all the data set's rows followed by the boundary rows."""
    name, routed = request.param
    frame = pd.read_csv(data_folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    some = frame.sample(1500, random_state=0)
    X, y = some.iloc[:, :-1], some.iloc[:, -1]
    condition = {"one_of": ["Other"]} if name == "hmeq" else {"above": 70}
    estimator = ScoreLoEClassifier(
        segments=[{"name": "first", "when": [{"feature": routed, **condition}]}],
        special_values=special_values(name),
        policy={
            "bad_label": "1" if name == "hmeq" else "Bad",
            "approve_up_to": 0.2,
            "decline_from": 0.5,
            "grades": {"A": 550, "B": 500, "C": 450},
        },
        random_state=0,
    )
    model = estimator.fit(X, y).model_
    return model, with_probes(model, table_of(model, frame))


def test_a_scorecards_graph_agrees_on_real_and_boundary_rows(scorecard_and_rows):
    model, table = scorecard_and_rows
    assert_graph_agrees(model, to_onnx(model), table, tolerance=0)


def test_a_scorecards_query_agrees_on_real_and_boundary_rows(scorecard_and_rows, run):
    model, table = scorecard_and_rows
    assert_query_agrees(model, run(model, table), table)
