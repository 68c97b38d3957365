"""What holds for every trained rule set."""

import numpy as np
import pandas as pd
import pytest

from loe_serve import DataError, RuleLoEClassifier, RuleLoERegressor, load
from loe_serve.model.clauses import all_hold


@pytest.fixture(params=[{}, {"refine": False}], ids=["refined", "published"])
def fit(request):
    def fit(columns, y, sample_weight=None, **settings):
        estimator = RuleLoEClassifier(**{"random_state": 0, **request.param, **settings})
        return estimator.fit(pd.DataFrame(columns), y, sample_weight)

    return fit


def assert_reads_as(estimator, expected):
    """The set is these two rules, of which a refined set writes the second as "otherwise"."""
    model = estimator.model_
    found = {model.rule_text(rule): rule.prediction_text(model.target) for rule in model.rules}
    if estimator.refine:
        (remaining,) = set(expected) - set(found)
        found[remaining] = found.pop("otherwise")
    assert found == expected


@pytest.mark.parametrize(("poor", "rich"), [("bad", "good"), ("good", "bad")])
def test_printed_rules_give_the_served_answer(fit, poor, rich):
    fitted = fit({"income": np.arange(1, 11)}, [poor] * 5 + [rich] * 5)
    assert_reads_as(fitted, {"income <= 5": poor, "income > 5": rich})
    assert fitted.predict(pd.DataFrame({"income": [5, 5.001]})).tolist() == [poor, rich]


@pytest.mark.parametrize("labels", [("repaid", "default"), (2, 1), (True, False), (-1.0, 1.0)])
def test_the_users_labels_come_back(fit, tmp_path, labels):
    frame, y = pd.DataFrame({"x": range(20)}), np.repeat(labels, 10)
    fitted = fit(frame, y)
    fitted.save(tmp_path / "m.loe")
    loaded = load(tmp_path / "m.loe")
    for predicted in (fitted.predict(frame).tolist(), loaded.predict(frame).tolist()):
        assert [(type(label), label) for label in predicted] == [(type(v), v) for v in y.tolist()]
    assert loaded.decide({"x": 0}).prediction == labels[0]


def test_a_category_reads_as_the_user_wrote_it(fit):
    fitted = fit({"housing": ["own", "rent"] * 20}, ["good", "bad"] * 20)
    assert_reads_as(fitted, {"housing is own": "good", "housing is rent": "bad"})


def test_a_rule_says_where_blanks_go(fit):
    fitted = fit({"income": [np.nan] * 5 + list(range(15))}, ["bad"] * 5 + ["good"] * 15)
    assert_reads_as(fitted, {"income is missing": "bad", "income is any ordinary number": "good"})


def test_special_codes_stay_apart_and_out_of_ranges(fit):
    months = np.r_[[-7] * 30, [-9] * 30, np.arange(60)]
    y = np.where((months == -7) | (months >= 30), "good", "bad")
    fitted = fit({"months": months}, y, special_values=[-7, -9])
    assert fitted.score(pd.DataFrame({"months": months}), y) == 1
    assert min(t for rule in fitted.rules_ for c in rule.clauses for t in c.thresholds) >= 0


def test_thresholds_are_exact_where_float32_is_not(fit):
    x = 16777216 + np.arange(40)
    fitted = fit({"x": x}, x > 16777237)
    assert_reads_as(fitted, {"x <= 16777237": "false", "x > 16777237": "true"})


def test_counts_are_those_of_the_training_rows(fit, loan_book):
    frame, y = loan_book.drop(columns="outcome"), loan_book["outcome"].to_numpy()
    weights = np.random.default_rng(0).integers(1, 4, len(y)).astype(float)
    model = fit(frame, y, weights, class_weight={"default": 3}).model_
    learning = weights * np.where(y == "default", 3, 1)
    columns, free = model.read(frame), np.ones(len(y), bool)
    for rule in model.rules:
        matched = free.copy() if rule.is_otherwise else all_hold(rule.clauses, columns)
        for rows, tally in ((matched, rule.matched), (matched & free, rule.decided)):
            assert tally.rows == tuple((y[rows] == c).sum() for c in model.target.classes)
            assert tally.weights == tuple(
                weights[rows & (y == c)].sum() for c in model.target.classes
            )
        right = matched & (y == model.target.classes[rule.label])
        assert rule.precision == pytest.approx(learning[right].sum() / learning[matched].sum())
        assert rule.coverage == pytest.approx(learning[matched].sum() / learning.sum())
        assert rule.decided.total_rows > 0
        free &= ~matched
    assert any(rule.decided != rule.matched for rule in model.rules)


def test_weights_change_what_is_learned(fit):
    frame = pd.DataFrame({"x": [0] * 30 + [1] * 30})
    y = np.array(["bad"] * 10 + ["good"] * 50)
    assert fit(frame, y).predict(frame)[0] == "good"
    assert fit(frame, y, np.where(y == "bad", 5, 1)).predict(frame)[0] == "bad"
    assert fit(frame, y, class_weight="balanced").predict(frame)[0] == "bad"


def test_rows_of_weight_zero_are_not_training_rows(fit, loan_book):
    frame, y = loan_book.drop(columns="outcome").head(600), loan_book["outcome"].head(600)
    halved = fit(frame, y, np.arange(600) < 300)
    assert halved.model_.digest == fit(frame.head(300), y.head(300)).model_.digest


def test_the_same_data_and_seed_give_the_same_file(fit, loan_book):
    frame, y = loan_book.drop(columns="outcome"), loan_book["outcome"]
    first, second = (fit(frame, y, n_jobs=jobs).model_ for jobs in (1, 2))
    assert first.to_bytes() == second.to_bytes()
    assert fit(frame[1:], y[1:]).model_.training.data_fingerprint != first.training.data_fingerprint


def test_size_limits_hold(fit, loan_book):
    frame, y = loan_book.drop(columns="outcome"), loan_book["outcome"]
    fitted = fit(frame, y, max_rules=4, max_clauses=2, min_rows=150)
    assert 1 < len(fitted.rules_) <= 4
    for rule in fitted.rules_:
        assert len(rule.clauses) <= 2
        assert rule.decided.total_rows >= 150


def test_heavy_weights_do_not_stand_in_for_rows(fit):
    x, y = np.arange(203), np.array(["bad"] * 3 + ["good"] * 200)
    fitted = fit({"x": x}, y, np.where(y == "bad", 100, 1), min_rows=50)
    assert min(rule.decided.total_rows for rule in fitted.rules_) >= 50


def test_many_classes(fit):
    x = np.arange(300)
    fitted = fit({"x": x}, x // 50)
    assert fitted.score(pd.DataFrame({"x": x}), x // 50) > 0.95
    assert np.array_equal(
        fitted.predict_proba(pd.DataFrame({"x": x})).argmax(axis=1),
        fitted.predict(pd.DataFrame({"x": x})),
    )


def test_small_separable_samples_train_under_any_seed(fit):
    for seed in range(50):
        x = np.random.default_rng(seed).normal(size=(40, 2))
        frame, y = pd.DataFrame(x, columns=["a", "b"]), x[:, 0] > 0
        assert fit(frame, y, random_state=seed).score(frame, y) >= 0.8


@pytest.mark.parametrize(
    "columns",
    [
        {"flat": [1.0] * 6},
        {"blank": [np.nan] * 6},
        {"flat": ["a"] * 6, "blank": [None] * 6, "x": range(6)},
        {"huge": [1e300, -1e300] * 3, "tiny": [0, 5e-324] * 3},
    ],
)
def test_degenerate_columns_train(fit, tmp_path, columns):
    fit(columns, [0, 1, 0, 1, 1, 1]).save(tmp_path / "m.loe")
    assert set(load(tmp_path / "m.loe").predict(pd.DataFrame(columns))) <= {0, 1}


@pytest.mark.parametrize(
    ("columns", "y", "settings", "message"),
    [
        ({"x": [1, 2]}, ["a", "a"], {}, "only one class"),
        ({"x": [1, 2]}, ["a", None], {}, "missing"),
        ({"x": [1, 2]}, ["a"], {}, "2 rows but y has 1"),
        ({"x": [1, np.inf]}, ["a", "b"], {}, "'x' takes a finite number"),
        ({"x": [1, "n/a"]}, ["a", "b"], {}, "'x' holds numbers and also 'n/a'"),
        ({"x": [*map(str, range(19)), "?"]}, ["a", "b"] * 10, {}, "numbers and also '?'"),
        ({"x": pd.to_datetime(["2020-01-01"] * 2)}, ["a", "b"], {}, "dates"),
        ({"x": [f"k{i}" for i in range(1002)]}, ["a", "b"] * 501, {}, "limit is 1,000"),
        ({"x": [1, 2]}, ["a", "b"], {"max_rules": 0}, "max_rules=0"),
        ({"x": [1, 2]}, ["a", "b"], {"max_rules": 10**20}, "less than"),
        ({"x": [1, 2]}, ["a", "b"], {"n_jobs": 0}, "n_jobs"),
        ({"x": range(1001)}, range(1001), {}, "1,001 classes"),
        ({"x": [1, 2]}, ["a", "b"], {"min_rows": 3}, "min_rows"),
        ({"x": [1, 2]}, ["a", "b"], {"special_values": {"z": [1]}}, "'z'"),
        ({"x": [1, 2]}, ["a", "b"], {"class_weight": {"c": 2}}, "'c'"),
    ],
)
def test_bad_input_names_its_cause(fit, columns, y, settings, message):
    with pytest.raises(DataError, match=message):
        fit(columns, y, **settings)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([f"{n},5" for n in range(20)], ["a", "b"] * 10, "'x' holds numbers as text"),
        ([f"{n},5%" for n in range(20)], ["a", "b"] * 10, "'x' holds percentages"),
        (range(20), ["b", "b "] * 10, "'b' and 'b ' are two classes"),
    ],
)
def test_what_looks_misread_is_warned_of(fit, x, y, message):
    with pytest.warns(UserWarning, match=message):
        fit({"x": x}, y)


def test_bands_from_pandas_cut_are_categories(fit):
    frame = pd.DataFrame({"band": pd.cut(np.arange(1, 41), [0, 20, 40])})
    fitted = fit(frame, np.arange(40) < 20)
    assert_reads_as(fitted, {'band is "(0, 20]"': "true", 'band is "(20, 40]"': "false"})
    assert fitted.score(frame, np.arange(40) < 20) == 1


def test_a_target_too_large_to_square_is_refused():
    with pytest.raises(DataError, match="larger unit"):
        RuleLoERegressor().fit([[1], [2]], [1e300, -1e300])
