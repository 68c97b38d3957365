import pandas as pd
import pytest

from benchmarks.protocol import CREDIT, KEEL, REGRESSION, special_values
from loe_exporters import parity, to_onnx, to_sql
from loe_serve import LoEClassifier, LoERegressor, RuleLoEClassifier, RuleLoERegressor
from tests.exports.support import assert_graph_agrees, table_of, with_probes


@pytest.mark.parametrize("name", sorted({*KEEL, *CREDIT, *REGRESSION}))
def test_every_export_agrees_on_real_and_boundary_rows(data_folder, name, monkeypatch):
    for constant in ("_MOVES_FOR_TWO_CLASSES", "_MOVES_FOR_MORE"):  # any rules will do here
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
    got = parity.run_duckdb(to_sql(rules), "applications", table)
    parity.require_same(parity.sql_answers(rules, table), got, table)
