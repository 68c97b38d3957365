"""The exports of models trained on each public data set."""

import pandas as pd
import pytest

from benchmarks.protocol import CREDIT, KEEL, REGRESSION, special_values
from loe_exporters import to_onnx, to_sql
from loe_exporters.parity import require_same
from loe_exporters.sql.check import expected_columns, run_query
from loe_serve import LoEClassifier, LoERegressor, RuleLoEClassifier, RuleLoERegressor
from tests.exports.support import assert_graph_agrees, table_of, with_probes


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
