import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from loe_serve import DataError, LoEClassifier, LoERegressor
from loe_serve.interpret import EXPLAINERS, EnsembleSelector, combine, interpret
from loe_serve.operations.interpret import Agreement, interpret_file
from loe_serve.tables.options import ReadOptions
from tests.commands import loe

WITHOUT_SHAP = [name for name in EXPLAINERS if name != "shap"]
pytestmark = pytest.mark.filterwarnings("error::loe_serve.UnseenValueWarning")


@pytest.fixture(scope="module")
def book(loan_book):
    return loan_book.drop(columns="outcome"), loan_book["outcome"]


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["noise", "size", "static"])
    X = X.assign(town=rng.choice(list("pqrs"), 300))
    return X, X.town.isin(["p", "r"]) & (X["size"] > -0.7)


def test_a_rule_set_is_ranked_by_every_explainer(loan_model, book):
    X, y = book
    X = X.assign(job=X.job.mask(X.index < 50, "astronaut"))
    found = interpret(loan_model, X, y, explainers=WITHOUT_SHAP)
    assert list(found.lists) == WITHOUT_SHAP
    assert found.ranking == combine(found.lists)
    assert sorted(found.ranking) == sorted(X.columns)
    assert "credit_score" in found.ranking[:2]
    assert 0 < found.disagreement < 0.5


def test_what_does_not_apply_is_left_out_with_a_reason(mixed, monkeypatch):
    monkeypatch.setattr("loe_serve.interpret.ensemble.find_spec", lambda name: None)
    X = mixed[0][["noise", "size"]].to_numpy()
    found = interpret(LinearRegression().fit(X, X @ [1, 5]), X)
    assert found.ranking == ["x1", "x0"]
    assert set(found.skipped) == {"shap", "permutation", "league", "interaction"}
    assert "pip install" in found.skipped["shap"]


def test_a_pipeline_is_ranked_by_its_own_columns(mixed):
    X, y = mixed
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = make_pipeline(encoder, RidgeClassifier()).fit(X, y)
    features = ["noise", "size", "town"]
    found = interpret(model, X, y, explainers=WITHOUT_SHAP, features=features)
    assert found.ranking == ["town", "size", "noise"]


@pytest.mark.parametrize("columns", [["signal"], ["constant", "signal"]])
@pytest.mark.parametrize("kind", ["three classes", "one target", "two targets"])
def test_tiny_tables(columns, kind):
    signal = np.arange(40.0)
    X = pd.DataFrame({"constant": 1, "signal": signal})[columns]
    estimator, y = {
        "three classes": (LoEClassifier, signal // 14),
        "one target": (LoERegressor, signal),
        "two targets": (LoERegressor, np.c_[signal, -1e6 * signal]),
    }[kind]
    found = interpret(estimator(n_rounds=1, random_state=0).fit(X, y), X, y)
    assert {names[0] for names in found.lists.values()} == {"signal"}
    assert found.disagreement == 0


def test_a_table_in_which_nothing_varies(loan_model, book):
    found = interpret(loan_model, book[0][:1], explainers=["lime", "pdp"])
    assert found.ranking == sorted(book[0].columns)


@pytest.mark.parametrize("explainer", ["lime", "shap"])
def test_runs_for_one_row_differ_and_follow_the_seed(explainer):
    pytest.importorskip(explainer)
    X, y = load_wine(return_X_y=True, as_frame=True)
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    first, again = (interpret(model, X, explainers=[explainer], row=0, n_runs=3) for _ in range(2))
    assert first == again
    assert first.ranking == combine(first.runs[explainer])
    splits = model.tree_.feature[model.decision_path(X[:1]).indices[:-1]]
    assert set(first.ranking[:2]) <= set(X.columns[splits])
    assert first.disagreement > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"explainers": ["magic"]}, "no explainer 'magic'"),
        ({"explainers": ["permutation"]}, "permutation needs the true outcomes"),
        ({"explainers": ["pdp"], "row": 0}, "pdp explains a table"),
        ({"features": ["height"]}, "features names 'height'"),
        ({"row": 3000}, "row must be a whole number from 0 to 2999"),
        ({"n_runs": 0}, "n_runs must be"),
        ({"y": ["repaid"]}, "y has shape"),
        ({"y": ["lost"] * 3000}, "an outcome is 'lost'"),
        ({"model": DecisionTreeClassifier()}, "is not fitted"),
        ({"model": "model.loe"}, "expected a Model"),
    ],
)
def test_bad_input_is_refused(loan_model, book, settings, message):
    with pytest.raises(DataError, match=message):
        interpret(**{"model": loan_model, "X": book[0]} | settings)


def test_the_selector_is_a_projection_and_a_pipeline_step(mixed):
    X, y = mixed
    X = X.assign(static=X.static.astype("Float64").mask(X.index < 20))
    X = X.assign(town=X.town.mask(X.index < 5))
    selector = EnsembleSelector(n_features=2, explainers=["ale", "gam", "surrogate"])
    league = LoEClassifier(projection=selector, n_rounds=2, random_state=0).fit(X, y)
    assert league.projection_ == ["size", "town"]
    pipeline = make_pipeline(selector, LoEClassifier(n_rounds=2, random_state=0)).fit(X, y)
    assert list(pipeline[-1].feature_names_in_) == ["size", "town"]
    assert pipeline.score(X, y) > 0.8


def test_the_selector_keeps_half_of_an_array_for_a_regression():
    X = np.random.default_rng(0).normal(size=(100, 4))
    kept = EnsembleSelector(explainers=["gam"]).fit_transform(X, X[:, 1] + X[:, 3])
    assert np.array_equal(kept, X[:, [1, 3]])


def test_rows_of_a_file_that_lack_an_outcome_are_left_out(loan_model, loan_book, book, tmp_path):
    X, y = (part[10:200] for part in book)
    expected = interpret(loan_model, X, y, explainers=["permutation"])
    loan_book[:200].assign(outcome=y).to_csv(data := tmp_path / "d.csv", index=False)
    with pytest.warns(UserWarning, match="no outcome"):
        result = interpret_file(
            loan_model, data, ReadOptions(), explainers=["permutation"], reference=expected.ranking
        )
    assert result.interpretation == expected
    assert result.agreements["combined"] == Agreement(l_score=1, kendall_tau=1)


def test_the_command(loan_model_path, loan_book, tmp_path):
    labelled, bare = tmp_path / "labelled.csv", tmp_path / "bare.csv"
    loan_book[:400].to_csv(labelled, index=False)
    loan_book[:400].drop(columns="outcome").to_csv(bare, index=False)
    chosen = ["--explainer=ale", "--explainer=permutation"]
    result = json.loads(loe("interpret", loan_model_path, labelled, *chosen, "--json").out)
    assert list(result["lists"]) == ["ale", "permutation"]

    reference = [f"--reference={name}" for name in result["lists"]["ale"]]
    compared = json.loads(
        loe("interpret", loan_model_path, bare, *chosen, *reference, "--json").out
    )
    assert compared["l_score"] == compared["kendall_tau"] == {"combined": 1, "ale": 1}
    assert list(compared["skipped"]) == ["permutation"]
    shown = loe("interpret", loan_model_path, bare, *chosen, *reference)
    assert "permutation needs the true outcomes" in shown.err
    assert "L-score" in shown.out
    refused = loe("interpret", loan_model_path, bare, *reference[1:], expect=1)
    assert "--reference is not a permutation" in refused.err

    last = loe("interpret", loan_model_path, bare, "--row=400", "--explainer=lime", "--runs=2")
    assert all(name in last.out for name in ("lime", *result["ranking"]))
    assert "past the end" in loe("interpret", loan_model_path, bare, "--row=401", expect=1).err
