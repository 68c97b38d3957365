"""The SQL export, run in each engine."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loe_exporters import to_sql
from loe_exporters.parity import require_same
from loe_exporters.probes import probe_rows
from loe_exporters.sql.check import expected_columns, run_query
from loe_exporters.sql.query import build_query
from loe_serve import ExportError, LoEClassifier, RuleLoERegressor
from tests import strategies
from tests.cases import model_from_case
from tests.commands import loe
from tests.exports.support import awkward_model, table_of
from tests.lending.support import UNDER_AGE, lender, models_with_policy


def test_the_query_gives_the_reference_answers(run, resolution_cases):
    for case in resolution_cases:
        model, ids = model_from_case(case)
        queries = case["queries"]
        got = run(model, table_of(model, [query["features"] for query in queries]))
        assert got["rule_id"].tolist() == [ids[query["rule_id"]] for query in queries]
        for name in ("prediction", "match"):
            assert got[name].tolist() == [query[name] for query in queries]


@settings(max_examples=40)
@given(
    strategies.models | models_with_policy(), st.lists(strategies.rows, min_size=20, max_size=20)
)
def test_any_rule_set_answers_as_the_service_would(run, model, rows):
    got = run(model, table_of(model, rows))
    for position, decision in enumerate(map(model.decide, rows)):
        assert got["rule_id"][position] == decision.rule.id
        assert (got["match"][position] == "partial") == decision.partial
        assert got["probability"][position] == max(decision.output)
        assert decision.action is None or got["action"][position] == decision.action


def test_boundary_rows_of_awkward_lending_and_regression_models(run, loan_book):
    regression = RuleLoERegressor(random_state=0)
    regression.fit(
        loan_book[["job", "monthly_income"]][:300], loan_book[["debt_ratio", "credit_score"]][:300]
    )
    policy = lender(knock_outs=[UNDER_AGE], features={"age": {"min": 0}})
    for model in (awkward_model(), policy, regression.model_):
        probes = probe_rows(model, model.required)
        require_same(expected_columns(model, probes), run(model, probes), probes)


def test_the_command_writes_a_query_with_the_columns_of_predict(
    loan_model_path, loan_book, tmp_path
):
    flags = [
        "--format",
        "sql",
        "--table",
        "my book",
        "--carry",
        "outcome",
        "--out",
        tmp_path / "q.sql",
    ]
    loe("export", loan_model_path, *flags)
    book = {name: loan_book[name][:9].to_numpy(na_value=None) for name in loan_book}
    got = run_query((tmp_path / "q.sql").read_text(), "my book", book)
    loan_book[:9].to_csv(tmp_path / "d.csv", index=False)
    lines = loe(
        "predict", loan_model_path, tmp_path / "d.csv", "--carry", "outcome"
    ).out.splitlines()
    assert lines == [
        ",".join(got),
        *(",".join(map(str, row)) for row in zip(*got.values(), strict=True)),
    ]


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (lambda: awkward_model("LABEL"), {}, "cannot tell the features"),
        (lambda: awkward_model("${x}"), {"dialect": "spark"}, "cannot keep the name"),
        (awkward_model, {"carry": ["match"]}, "cannot tell the carried"),
        (awkward_model, {"dialect": "oracle"}, "one of duckdb, postgres, spark"),
        (awkward_model, {"table": "a..b"}, "a table is named"),
        (lambda: LoEClassifier().fit([[0], [1]], [0, 1]), {}, "only a rule set"),
    ],
)
def test_what_sql_cannot_say_is_refused(make, settings, message):
    with pytest.raises(ExportError, match=message):
        to_sql(make(), **settings)


@pytest.mark.parametrize("table", ["loans", "risk.loans", "bank.risk.loans"])
def test_each_part_of_a_table_name_is_quoted(table):
    quoted = ".".join(f'"{part}"' for part in table.split("."))
    assert f"FROM {quoted} AS t," in build_query(lender(), "postgres", table, ())


def test_a_query_that_ignores_the_policy_is_refused(monkeypatch):
    monkeypatch.setattr("loe_exporters.sql.policy.case", lambda branches, otherwise: otherwise)
    with pytest.raises(ExportError, match="differs from the model in action"):
        to_sql(lender())


def test_one_carried_name_is_not_taken_letter_by_letter():
    assert to_sql(lender(), carry="id") == to_sql(lender(), carry=["id"])


def test_a_flag_for_sql_is_not_ignored_by_onnx(loan_model_path, tmp_path):
    flags = ["--format", "onnx", "--carry", "id", "--out", tmp_path / "m.onnx"]
    assert "--carry is for --format sql" in loe("export", loan_model_path, *flags, expect=1).err
