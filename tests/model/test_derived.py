import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from loe_serve import DataError, LoEClassifier, LoERegressor, Model, ModelError, ScoreLoEClassifier
from loe_serve.model.columns import read_columns
from loe_serve.model.deriving import derived_column, derived_value
from loe_serve.model.expressions import Expression, Operator
from tests.formulas import BY_NAME, INPUTS, parsed, random_formula, random_rows

RATIO = {"loan_to_income": "amount / income"}


@pytest.mark.parametrize(
    ("text", "row", "expected"),
    [
        ("a / `b c`", {"a": 3.0, "b c": 4.0}, 0.75),
        ("a / `b c`", {"a": 3.0, "b c": 0.0}, None),
        ("a / `b c`", {"a": 3.0, "b c": -7.0}, None),
        ("min(a, 1)", {"a": None}, None),
        ("1 / (a * a)", {"a": 1e200}, None),
        ("coalesce(1 / a, d, 5)", {"a": 0.0, "d": 0.0}, 5),
        ("1 if a > 0 else d", {"a": 2.0, "d": None}, 1),
        ("1 if a > 0 or d > 0 else 2", {"a": 2.0, "d": None}, None),
        ("1 if 0 < a <= 2 else 2", {"a": 3.0}, 2),
        ("1 if home != 'Rent' else 2", {"home": "boat"}, 1),
        ("1 if home != 'Rent' else 2", {"home": None}, None),
        ("a - (d - 1) * -2", {"a": 1.0, "d": 4.0}, 7),
    ],
)
def test_a_formula_gives_its_value_or_missing(text, row, expected):
    assert derived_value(parsed(text), BY_NAME, row) == expected


def test_rows_and_tables_agree_to_the_bit_and_text_parses_back():
    rng = random.Random(0)
    rows = [{n: BY_NAME[n].read(v) for n, v in row.items()} for row in random_rows(rng, 60)]
    columns, present = read_columns(rows, INPUTS, INPUTS), 0
    for _ in range(200):
        tree = parsed(random_formula(rng))
        by_row = [derived_value(tree, BY_NAME, row) for row in rows]
        by_table = [None if np.isnan(v) else v for v in derived_column(tree, columns).tolist()]
        assert list(map(repr, by_row)) == list(map(repr, by_table)), tree.text
        assert "-0.0" not in map(repr, by_row)
        assert parsed(tree.text) == tree
        present += sum(value is not None for value in by_row)
    assert present > 5000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a +", "at its end: invalid syntax"),
        ("a + d ** 2", r"character 5 \('d \*\* 2'\): a formula may use"),
        ("1 + log(a)", "character 5 .*no such function"),
        ("`b c` / `B c`", "character 9 .*did you mean `b c`"),
        ("a if home == 'é' else é", "character 23 .*'é' is neither"),
        ("a / `b c", "character 5 .*backtick"),
        ("a # note", "character 3"),
        ("home * 2", "holds categories"),
        ("1 if home == 'boat' else 0", "no such category; it has 'own', 'rent'"),
        ("1 if home < 'own' else 0", "== or != only"),
        ("a > 1", "a test is not a number"),
        ("1 if a else 0", "a test compares"),
        ("a * 1e999", "too large"),
        ("min(a)", "two values or more"),
        ("__import__('os').getcwd()", "a formula may use"),
        ("1 + 2", "reads no input"),
        ("-" * 40 + "a", "limit of 32"),
        ("(" * 400 + "a" + ")" * 400, "too many nested"),
        ("a+" * 499 + "a", "limit of 32"),
        ("max(" + "a," * 300 + ")", "limit of 200"),
        ("a" * 1001, "limit of 1,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_formula_gets_one_line_that_points_at_the_place(text, message):
    with pytest.raises(DataError, match=message) as caught:
        parsed(text)
    assert "\n" not in str(caught.value)


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 60, (800, 3)) * 1000.0, columns=["amount", "income", "x"])
    return frame, frame["amount"] > 1.5 * frame["income"]


@pytest.mark.parametrize("estimator", [ScoreLoEClassifier, LoEClassifier, LoERegressor])
def test_a_model_computes_its_ratio_from_raw_inputs(estimator, book):
    frame, y = book
    fitted = estimator(policy={"derived": RATIO}, random_state=0).fit(frame, y)
    model = Model.from_bytes(fitted.model_.to_bytes())
    assert "loan_to_income" in [feature.name for feature in model.used]
    assert {"amount", "income"} <= {feature.name for feature in model.required} <= set(frame)
    assert fitted.score(frame, y) > 0.9
    assert model.predict(frame.to_numpy()).tolist() == model.predict(frame).tolist()
    decision = model.decide({"amount": 3000, "income": 4000, "x": 0, "loan_to_income": 9})
    assert decision.row["loan_to_income"] == 0.75


def test_what_is_derived_from_a_prohibited_column_is_prohibited(book):
    policy = {
        "derived": RATIO | {"twice": "2 * loan_to_income", "half": "x / 2"},
        "features": {"income": {"prohibited": True}},
    }
    with pytest.warns(UserWarning, match="derived from a prohibited column"):
        model = LoEClassifier(policy=policy, random_state=0).fit(*book).model_
    assert list(model.by_name) == ["amount", "x", "half"]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"derived": {"x": "amount / 2"}}, "both a column of the data and a derived feature"),
        ({"derived": {"p": "q + 1", "q": "x"}}, "'q' is neither a feature nor derived on an earl"),
        ({"derived": {"p": "p + 1"}}, "'p' is neither"),
        ({"derived": {"p": "x"}, "features": {"p": {"changeable": True}}}, "mark its inputs"),
        ({"derived": {"p0": "x"} | {f"p{n + 1}": f"p{n} + p{n}" for n in range(99)}}, "of 200"),
    ],
)
def test_a_policy_with_a_bad_derived_feature_is_refused(policy, message, book):
    with pytest.raises(DataError, match=message):
        LoEClassifier(policy=policy).fit(*book)


def test_the_formula_is_in_the_digest_and_a_malformed_one_is_refused(book):
    model = LoEClassifier(policy={"derived": RATIO}, random_state=0).fit(*book).model_
    *inputs, ratio = model.features

    def with_tree(tree):
        return replace(model, features=(*inputs, replace(ratio, expression=tree)))

    tree = ratio.expression
    assert with_tree(replace(tree, operator=Operator.MULTIPLY)).digest != model.digest
    for malformed in (
        replace(tree, operator=Operator.LESS),
        replace(tree, operator=Operator.IF),
        replace(tree, operands=tree.operands[:1]),
        Expression(Operator.INPUT, name="loan_to_income"),
    ):
        with pytest.raises(ModelError, match="malformed formula"):
            with_tree(malformed).to_bytes()
