import ast
import doctest
from pathlib import Path

import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import loe_serve
from loe_serve import (
    LoEClassifier,
    LoERegressor,
    RuleLoEClassifier,
    RuleLoERegressor,
    ScoreLoEClassifier,
)


def expected_failures(estimator):
    if isinstance(estimator, ScoreLoEClassifier):
        return {}
    why = "anchors are drawn from the rows, so a repeated row is not a heavier one"
    return {"check_sample_weight_equivalence_on_dense_data": why}


@parametrize_with_checks(
    [
        LoEClassifier(),
        LoERegressor(),
        RuleLoEClassifier(),
        RuleLoERegressor(),
        ScoreLoEClassifier(),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, one check skips itself
    check(estimator)


@pytest.mark.parametrize(
    "kind", [LoEClassifier, LoERegressor, RuleLoEClassifier, RuleLoERegressor, ScoreLoEClassifier]
)
def test_the_example_in_the_docstring_is_right(kind):
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {}, kind.__name__, None, None)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted
    assert not result.failed


def test_no_private_scikit_learn_name_is_imported():
    imported = [
        f"{node.module}.{name.name}"
        for path in Path(loe_serve.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("sklearn")
        for name in node.names
    ]
    assert imported
    assert [name for name in imported if "._" in name] == []


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (LoEClassifier(n_rounds=3, random_state=0), {"loeclassifier__max_depth": [1, 3]}),
        (
            RuleLoEClassifier(league=LoEClassifier(n_rounds=3), random_state=0),
            {"ruleloeclassifier__league__n_experts": [2, 3]},
        ),
    ],
)
def test_grid_search_over_a_pipeline_of_named_columns(loan_book, estimator, grid):
    frame, y = loan_book.drop(columns="outcome"), loan_book["outcome"]
    pipeline = make_pipeline(FunctionTransformer(), clone(estimator))
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc").fit(frame, y)
    assert search.best_score_ > 0.7
    assert list(search.best_estimator_[-1].feature_names_in_) == list(frame.columns)
    assert (search.predict(frame[frame.columns[::-1]]) == search.predict(frame)).all()
