from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loe_serve import DataError, UnseenValueWarning
from tests import strategies
from tests.cases import model_from_case


def test_both_evaluators_give_the_reference_answers(resolution_cases):
    checked = 0
    for case in resolution_cases:
        model, ids = model_from_case(case)
        table = model.decide_table(model.read([query["features"] for query in case["queries"]]))
        for position, query in enumerate(case["queries"]):
            expected = ids[query["rule_id"]], query["match"] == "partial"
            decision = model.decide(query["features"])
            assert (decision.rule.id, decision.partial) == expected, query["why"]
            assert decision.prediction == query["prediction"], query["why"]
            fired = model.rules[table.source[position]]
            assert (fired.id, table.partial[position]) == expected, query["why"]
            checked += 1
    assert checked > 20


def by_the_book(case, row):
    """The method, written apart from the product, on the JSON form."""
    codes = {form["name"]: form.get("special_values", ()) for form in case["features"]}

    def holds(clause):
        value, span = row[clause["feature"]], clause["range"]
        if value is None:
            return clause["missing"]
        if isinstance(value, str) or value in codes[clause["feature"]]:
            return value in clause["values"]
        return (
            span is not None
            and (span["above"] is None or value > span["above"])
            and (span["at_most"] is None or value <= span["at_most"])
        )

    ranked = sorted(
        case["rules"], key=lambda r: (-Fraction(r["correct"], r["matched"]), -r["matched"])
    )
    shares = [Fraction(sum(map(holds, r["clauses"])), len(r["clauses"])) for r in ranked]
    return ranked[shares.index(max(shares))]["id"], max(shares) < 1


@given(strategies.rule_cases(), st.lists(strategies.rows, min_size=1, max_size=12))
def test_row_and_table_agree_with_the_method(case, rows):
    model, ids = model_from_case(case)
    columns = model.read(rows)
    table = model.decide_table(columns)
    for position, row in enumerate(rows):
        name, partial = by_the_book(case, row)
        decision = model.decide(row)
        assert (decision.rule.id, decision.partial) == (ids[name], partial)
        assert (table.source[position], table.partial[position]) == (decision.source, partial)
        assert decision.unseen == [n for n in columns.features if columns.unseen(n)[position]]


def test_chunks_do_not_change_answers(loan_model, loan_book, monkeypatch):
    whole = loan_model.predict_proba(loan_book)
    monkeypatch.setattr("loe_serve.model.columns.CHUNK_ROWS", 7)
    assert np.array_equal(loan_model.predict_proba(loan_book), whole)


def test_every_kind_of_table_gives_one_answer(loan_model, loan_book):
    frame = loan_book.drop(columns="outcome").head(200)
    expected = loan_model.predict(frame).tolist()
    for table in (
        frame[frame.columns[::-1]].assign(extra=1),
        frame.convert_dtypes(),
        frame.astype({"housing": "category", "job": "category"}),
        frame.to_dict("list"),
        frame.to_dict("records"),
        frame.to_numpy(),
        frame.to_numpy().tolist(),
    ):
        assert loan_model.predict(table).tolist() == expected
    assert len(loan_model.predict(frame.head(0))) == 0


@pytest.mark.parametrize(
    ("value", "message"),
    [("700", "takes a number, got text"), (True, "got a boolean"), (np.inf, "infinity")],
)
def test_a_wrong_value_is_refused_by_name(loan_model, loan_book, value, message):
    row = loan_book.iloc[0].to_dict() | {"credit_score": value}
    for evaluate in (loan_model.decide, lambda row: loan_model.predict(pd.DataFrame([row]))):
        with pytest.raises(DataError, match=f"'credit_score'.*{message}"):
            evaluate(row)


def test_absent_null_and_zero_are_three_things(loan_model, loan_book):
    row = loan_book.iloc[0].drop("credit_score").to_dict()
    for evaluate in (loan_model.decide, lambda row: loan_model.predict([row])):
        with pytest.raises(DataError, match="absent feature 'credit_score'"):
            evaluate(row)
    assert loan_model.decide(row | {"credit_score": None}).unseen == ["credit_score"]
    assert loan_model.decide(row | {"credit_score": 0}).unseen == []
    with pytest.warns(UnseenValueWarning, match="credit_score"):
        loan_model.predict([row | {"credit_score": None}])
