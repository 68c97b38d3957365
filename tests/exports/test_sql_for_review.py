"""What a person reads in a query, its explanation of a score, and the check of column types."""

import random
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from loe_exporters import to_sql
from loe_exporters.parity import require_same
from loe_exporters.probes import probe_rows
from loe_exporters.source import export_inputs
from loe_exporters.sql import features, steps
from loe_exporters.sql.check import check_query, expected_columns
from loe_exporters.sql.dialects import DIALECTS, Dialect
from loe_exporters.sql.files import run_on_file
from loe_exporters.sql.query import build_query
from loe_serve import ExportError, ScoreLoEClassifier
from loe_serve.lending.reasons.advisor import Advisor
from loe_serve.model.notation import Notation
from loe_serve.tables.options import ReadOptions
from tests import scorecards
from tests.exports.engines import dialect_of, reading, results, sql_features
from tests.exports.support import table_of
from tests.formulas import INPUTS
from tests.lending.support import UNDER_AGE, lender


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_rule_and_bin_is_named_in_place(routed_scorecard_model, dialect):
    rules, cards = lender(knock_outs=[UNDER_AGE]), routed_scorecard_model
    query = build_query(rules, dialect, "t", ())
    assert all(f"-- Rule {n} ({rule.id})" in query for n, rule in enumerate(rules.rules, 1))
    assert f"-- Knock-out {rules.policy.knock_outs[0].reason_code}" in query
    assert " % " not in query
    query = build_query(cards, dialect, "t", ())
    assert query.startswith(f"-- loe-serve model {cards.digest}\n")
    assert max(map(len, query.splitlines())) <= 120
    for own in (own for card in cards.scorecard.cards for own in card.characteristics):
        for one in own.bins:
            words = re.escape(one.clause.text(cards.by_name[own.feature]))
            assert re.search(rf"{words}\n *WHEN [^;]*?THEN {one.points}\n", query)


def test_text_stays_inside_its_comment(run):
    model = lender(knock_outs=[UNDER_AGE])
    texts = ["a\nWHEN TRUE THEN 'x'", "b\rWHEN TRUE THEN 'x'", "ends with \\", "${env:HOME} */ '"]
    knock_outs = tuple(replace(model.policy.knock_outs[0], reason=text) for text in texts)
    model = replace(model, policy=replace(model.policy, knock_outs=knock_outs))
    probes = probe_rows(model, model.required)
    require_same(expected_columns(model, probes), run(model, probes), probes)


def test_the_users_names_may_be_those_of_the_querys_own_columns(run):
    names = ["rule", "Rule 2", "best_share", "t", "added", "inputs", "é" * 31, "é" * 30 + "e"]
    number = replace(INPUTS[0], unit="%")
    model = reading(*(replace(number, name=name) for name in names))
    probes = probe_rows(model, model.required)
    require_same(expected_columns(model, probes), run(model, probes), probes)


def test_a_feature_is_carried_as_stored_from_a_table_named_like_a_step():
    model = reading(INPUTS[0])
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE inputs AS SELECT '007' AS a")
        assert (
            connection.execute(build_query(model, "sqlite", "inputs", ["a"])).fetchone()[0] == "007"
        )


def test_sqlite_takes_neither_an_absent_column_nor_other_text_as_zero():
    model = reading(INPUTS[0])
    with closing(sqlite3.connect(":memory:")) as connection:
        found = sql_features(connection, model, {"a": "text"}, [["1.5"], [""], [" 2 "], ["NaN"]])
        assert found["a"] == [1.5, None, 2, None]
        with pytest.raises(sqlite3.Error, match="not a number: 12 months"):
            sql_features(connection, model, {"a": "real"}, [["12 months"]])
        with pytest.raises(sqlite3.Error, match="no such column"):
            sql_features(connection, model, {"b": "real"}, [[1.0]])


def test_each_engine_reads_a_constant_as_the_same_double(database):
    dialect, rng = Dialect(dialect_of(database)), random.Random(0)
    numbers = [rng.uniform(-1, 1) * 10.0 ** rng.randint(-320, 307) for _ in range(300)]
    numbers += [round(rng.uniform(0, 1e5), rng.randint(0, 12)) for _ in range(300)]
    for write in (dialect.double, lambda own: dialect.as_double(dialect.number(own))):
        query = "SELECT " + ", ".join(map(write, numbers))
        found = (
            database.sql(query).collect()
            if dialect.name == "spark"
            else results(database, query, {"n": "int"}, [[1]])
        )
        assert list(found[0]) == numbers


@pytest.mark.parametrize(("unit", "mark"), [("$", "."), ("€", ",")])
def test_sqlite_takes_and_refuses_the_amounts_that_python_does(unit, mark):
    model, rng = reading(replace(INPUTS[0], unit=unit, decimal_mark=mark)), random.Random(0)
    pieces = [unit, *"-+().,' e0", "1", "12", "123", ",123", ".123", ",12", ".12"]
    query = build_query(model, "sqlite", "t", ())
    query = query[: query.rindex("\nSELECT")] + ' SELECT "a" FROM rules'
    with closing(sqlite3.connect(":memory:")) as connection:
        for _ in range(3_000):
            text = "".join(rng.choices(pieces, k=rng.randint(1, 5)))
            try:
                expected = Notation(unit, mark).read(text)
            except ValueError:
                with pytest.raises(sqlite3.Error, match="not a number"):
                    results(connection, query, {"a": "text"}, [[text]])
            else:
                found = results(connection, query, {"a": "text"}, [[text]])
                assert found == [(expected and pytest.approx(expected),)], text


@settings(max_examples=6)
@given(scorecards.with_policies | scorecards.without_policies)
def test_any_scorecard_is_explained(run, model):
    probes = {name: own[::9] for name, own in probe_rows(model, export_inputs(model)).items()}
    expected, found = expected_columns(model, probes, explain=True), run(model, probes, True)
    assert [name for name in found if name != "n"] == list(expected)
    require_same(expected, found, probes)
    points = [found[name] for name in found if name.startswith("points_")]
    assert np.array_equal(np.nansum([found["base_points"], *points], axis=0), found["score"])


def test_the_reasons_are_the_services_where_only_the_score_is_at_fault(
    scorecard_model, loan_book, run
):
    model, rows = scorecard_model, loan_book[:500].to_dict("records")
    found, advisor, compared = run(model, table_of(model, rows), True), Advisor(model), 0
    columns = [found[name] for name in found if name.startswith("reason_")]
    for row, *given_reasons in zip(rows, *columns, strict=True):
        decision = model.decide(row)
        if decision.action == model.policy.action_at(decision.risk) and not (
            decision.unseen or decision.invalid or model.policy_engine.knocked_out(decision.row, ())
        ):
            names = [own.features[0] for own in advisor.reasons(decision).reasons]
            assert [own for own in given_reasons if own] == names[: len(columns)]
            compared += bool(names)
    assert compared > 50


def test_a_rule_set_has_no_points_to_explain():
    with pytest.raises(ExportError, match="only a scorecard's query can explain"):
        to_sql(lender(), explain=True)


def test_a_query_with_more_columns_than_the_engine_allows_is_refused(monkeypatch):
    monkeypatch.setitem(steps._MOST_COLUMNS, "postgres", 3)
    with pytest.raises(ExportError, match="PostgreSQL allows 3"):
        to_sql(lender(), dialect="postgres")


@pytest.fixture(scope="module")
def of_every_type(loan_book):
    book = loan_book[:800]
    is_bad = book["outcome"] == "default"
    frame = book[["debt_ratio", "job"]].assign(
        owns=np.where(is_bad ^ (book.index % 4 == 0), "no", "yes"),
        late=(is_bad ^ (book.index % 5 == 0)) * 1.0,
    )
    estimator = ScoreLoEClassifier(force=list(frame), max_experts=1, random_state=0)
    model = estimator.fit(frame, is_bad).model_
    percent = (replace(f, unit="%") if f.name == "debt_ratio" else f for f in model.features)
    return replace(model, features=tuple(percent))


@pytest.mark.parametrize(
    ("dialect", "start"),
    [("sqlite", "the query in SQLite"), ("spark", "DuckDB's form of the query in DuckDB")],
)
def test_the_check_says_what_ran(of_every_type, dialect, start):
    ran = " ".join(check_query(of_every_type, dialect, explain=True))
    assert ran.startswith(start)
    assert "boolean, padded text, decimal, integer, four-byte float, text with a unit" in ran


def test_the_check_finds_a_query_that_misreads_a_boolean(of_every_type, monkeypatch):
    read_input = features.read_input

    def without_booleans(feature, *rest):
        return f"CASE WHEN TYPEOF(t.owns) <> 'BOOLEAN' THEN {read_input(feature, *rest)} END"

    monkeypatch.setattr(features, "read_input", without_booleans)
    with pytest.raises(ExportError, match="stored as boolean, the export differs"):
        to_sql(of_every_type)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_a_file_that_stops_the_query_gives_one_line(dialect, tmp_path):
    model, path = reading(INPUTS[0]), tmp_path / "d.csv"
    path.write_text("id,a\n1,1.5\n2,unknown\n3,\n")
    with pytest.raises(ExportError, match=r"stopped the query: .*unknown[^\n]*$"):
        run_on_file(model, dialect, path, ReadOptions())
    found = run_on_file(model, dialect, path, ReadOptions(missing=("unknown",)))
    assert found["match"].tolist() == ["partial", "full", "full"]
