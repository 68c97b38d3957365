import numpy as np
import pytest

from loe_serve import LoEClassifier, load
from loe_serve.evaluation.experts import describe_league
from loe_serve.model.clauses import all_hold
from loe_serve.model.league.encoding import encode
from loe_serve.operations.applicants import BookSettings
from loe_serve.operations.portfolio import read_portfolio
from loe_serve.tables.options import ReadOptions
from tests.commands import loe


@pytest.fixture
def data(loan_book, tmp_path):
    loan_book[:600].to_csv(tmp_path / "book.csv", index=False)
    return tmp_path / "book.csv"


def test_leaves_are_counted_on_the_training_rows_and_tested_on_the_others(data, loan_book):
    path = data.with_name("m.loe")
    loe(
        "train",
        data,
        "--target",
        "outcome",
        "--kind",
        "tree-league",
        "--hold-out",
        "0.3",
        "--out",
        path,
    )
    model = load(path)
    portfolio = read_portfolio(model, data, ReadOptions(), BookSettings())
    columns, held_out = portfolio.columns(model), portfolio.held_out.rows
    nearest, outcomes = model.league.assign(columns), loan_book["outcome"][:600].to_numpy()
    is_right = model.predict(loan_book[:600]) == outcomes
    for index, expert in enumerate(describe_league(model, portfolio).experts):
        assert expert.territory.rows == model.league.experts[index].rows
        tested = held_out & (nearest == index)
        assert expert.held_out.rows == tested.sum()
        if tested.any():
            assert expert.held_out.accuracy.value == pytest.approx(is_right[tested].mean())
        for leaf in expert.body:
            rows = all_hold(leaf.clauses, columns) & ~held_out & (nearest == index)
            assert leaf.rows == rows.sum()
            assert leaf.observed.value == pytest.approx((outcomes[rows] == "default").mean())


def test_a_formula_gives_its_experts_log_odds(data, loan_book):
    book = loan_book[:600]
    estimator = LoEClassifier(expert="linear", n_experts=1, n_rounds=1, random_state=0)
    model = estimator.fit(book.drop(columns="outcome"), book["outcome"]).model_
    portfolio = read_portfolio(model, data, ReadOptions(), BookSettings())
    formula = describe_league(model, portfolio).experts[0].body
    terms = encode([own.term for own in formula.coefficients], portfolio.columns(model))
    centres, values, influences = np.array(
        [(own.centre, *own.values, own.influence) for own in formula.coefficients]
    ).T
    default, repaid = model.predict_proba(book).T
    assert formula.score_names == ("repaid",)
    assert formula.intercepts + (terms - centres) @ values == pytest.approx(
        np.log(repaid / default)
    )
    sizes = np.abs(values) * terms.std(axis=0)
    assert influences == pytest.approx(np.sort(sizes)[::-1] / sizes.sum())
